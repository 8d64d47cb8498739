"""Templates, styles and scripts, installed as perfwatch.web."""
