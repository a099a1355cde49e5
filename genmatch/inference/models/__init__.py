"""Models of the outcome, for the flexible bias adjustment."""
