"""The built-in balance measures, a module each."""
