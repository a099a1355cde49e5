"""Frontiers of distances between units: `ami` and `pair_distance`."""
