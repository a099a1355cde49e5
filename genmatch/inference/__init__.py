"""Effect estimates and their standard errors."""
