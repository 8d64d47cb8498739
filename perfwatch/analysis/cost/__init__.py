"""From time, energy and prices to dollars."""
