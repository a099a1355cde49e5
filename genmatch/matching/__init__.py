"""Nearest-neighbour matching, and the matched sample that it gives."""
