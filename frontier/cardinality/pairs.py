"""Pairs of the least total distance between two groups of one size."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from frontier.distance.geometry import Geometry
from genmatch.toolkit.distance import pairs_among_all
from genmatch_core.arrays import Floats, Ints

# The exact assignment takes cubic time, so a stratum of more pairs than this is cut into blocks.
MOST_EXACT, BLOCK = 3_000, 1_000
N_PASSES = 3


def pair_up(geometry: Geometry, focal: Ints, others: Ints, strata: Ints) -> Ints:
    """Each focal unit's partner. Every stratum holds as many of one group as of the other."""
    partners = np.empty_like(focal)
    offered = pd.Series(others).groupby(strata[others]).indices
    for stratum, own in pd.Series(focal).groupby(strata[focal]).indices.items():
        pair = _exactly if len(own) <= MOST_EXACT else _in_blocks
        partners[own] = pair(geometry, focal[own], others[offered[stratum]])
    return partners


def _exactly(geometry: Geometry, focal: Ints, others: Ints) -> Ints:
    return others[pairs_among_all(geometry.at(focal), geometry.at(others), 1)[1]]


def _in_blocks(geometry: Geometry, focal: Ints, others: Ints) -> Ints:
    """Exact within blocks of near units, and then again within other blocks of those pairs."""
    partners, own = np.empty_like(focal), geometry.at(focal)
    for number in range(N_PASSES):
        points = geometry.at(others)
        ends = (own, points) if number == 0 else (own + points, own + points)
        blocks = [_blocks(end, np.arange(len(end)), np.random.default_rng(number)) for end in ends]
        for rows, columns in zip(*blocks, strict=True):
            partners[rows] = _exactly(geometry, focal[rows], others[columns])
        others = partners.copy()
    return partners


def _blocks(points: Floats, units: Ints, generator: np.random.Generator) -> Iterator[Ints]:
    """Halve the units along one direction after another."""
    if len(units) <= BLOCK:
        yield units
        return
    along = (points[units] @ generator.standard_normal(points.shape[1])).round(8)
    for half in np.array_split(units[np.argsort(along, kind="stable")], 2):
        yield from _blocks(points, half, generator)
