"""Files that `perfwatch import` reads."""
