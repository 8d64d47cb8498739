"""A continuous performance regression tracker for GPU inference."""

# Import nothing here: this file is also loaded in the measured project's interpreter.
__version__ = "0.1.0"
