"""Nearest neighbours under many metrics at once."""
