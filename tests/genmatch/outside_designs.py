"""Designs as a user would add them: one file, and one line of registration each."""

from dataclasses import dataclass

import numpy as np

import genmatch


@dataclass(frozen=True, kw_only=True, eq=False)
class Trimmed(genmatch.Design):
    """Another design's matching, with no match weighing more than `most`."""

    name = "trimmed"
    references = ("Kish, L. (1992). Weighting for unequal Pi. J. Official Statistics 8, 183-200.",)
    inner: genmatch.Design
    most: float = 2.0

    @property
    def columns(self):
        return self.inner.columns

    def apply(self, sample):
        weights = np.minimum(self.inner.apply(sample).unit_weights, self.most)
        weights[~sample.treated] *= weights[sample.treated].sum() / weights[~sample.treated].sum()
        return genmatch.Match.of_units(sample, self, weights)

    def describe(self, matched):
        return f"We capped the weights of {self.inner.name} matching (Kish 1992)."


@dataclass(frozen=True, kw_only=True, eq=False)
class Lottery(genmatch.Design):
    """Disjoint pairs that differ at every call, as those of a solver with a time limit may."""

    name = "lottery"
    replays = False

    def apply(self, sample):
        treated, controls = np.flatnonzero(sample.treated), np.flatnonzero(~sample.treated)
        drawn = DRAWS.choice(controls, len(treated), replace=False)
        return genmatch.Match.of_pairs(sample, self, treated, drawn)

    def describe(self, matched):
        return "We drew the controls by lot."


DRAWS = np.random.default_rng(0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Radius(genmatch.PairingDesign):
    """Every allowed match within a distance."""

    name = "radius"
    radius: float = 1.0

    def choose(self, allowed, sample):
        return allowed[allowed["distance"] <= self.radius]

    def describe(self, matched):
        return f"We took all matches within {self.radius}.{self.describe_rules(matched.sample)}"


class TwoNearest(Radius):
    def choose(self, allowed, sample):
        return allowed.sort_values("distance", kind="stable").groupby("seeker").head(2)
