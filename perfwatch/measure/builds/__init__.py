"""Makes a revision into a side: its tree, its interpreter, and its build, wheel or image."""
