"""The code that the suite measures. Each side of a comparison brings its own."""
