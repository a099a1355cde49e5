"""Matchings of the least total distance."""
