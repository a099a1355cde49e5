"""Frontiers of multivariate histograms: `l1`, `l2` and `binned_hellinger`."""
