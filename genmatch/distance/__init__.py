"""Distances between units, and the search for the nearest allowed ones."""
