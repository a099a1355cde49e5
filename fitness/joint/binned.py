"""Differences between two multivariate histograms, each given as shares that sum to 1."""

import numpy as np

from genmatch_core.arrays import Floats


def l1(one: Floats, other: Floats) -> float:
    """½ Σ |p − q| (Iacus, King and Porro 2011)."""
    return float(np.abs(one - other).sum() / 2)


def l2(one: Floats, other: Floats) -> float:
    """½ √Σ (p − q)² (King, Lucas and Nielsen 2017)."""
    return float(np.linalg.norm(one - other) / 2)


def binned_hellinger(one: Floats, other: Floats) -> float:
    """½ Σ (√p − √q)², the squared Hellinger distance."""
    return float(((np.sqrt(one) - np.sqrt(other)) ** 2).sum() / 2)
