"""An arm and its target as a two-group sample, and what its matching says about all arms."""

import re
from collections.abc import Hashable, Mapping
from copy import copy
from typing import Self, cast

import numpy as np
import pandas as pd

from fitness import Covariates
from fitness.toolkit import Estimand
from genmatch.data.sample import Sample
from genmatch.data.units import Units
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import Advice

Scales = dict[str, Floats]


class ArmSample(Sample):
    """The "treated" are units of the target, and the controls are one arm's units."""

    units: Ints  # their positions in the sample of all arms
    _scales: Scales
    _withdrawn_rows: Ints

    def __init__(self, whole: Sample, units: Ints, is_target: Flags, scales: Scales) -> None:
        """Some units of all arms, in their encoding and under their SMD denominators."""
        self._set(**vars(whole), units=units, _scales=scales, _withdrawn_rows=units[:0])
        # Incomplete rows are accounted for once, for all arms.
        own, excluded = whole._units.take(units), whole.excluded[:0]
        kept = Units(own.rows, is_target, own.weights, excluded, "the target", "the arm")
        others = [columns.of_units(units) for columns in whole._others]
        self._assemble(kept, whole.covariates.of_units(units), others, None)

    def withdrawing(self, withdrawn: Flags) -> Self:
        """The same sample, in which these units of the whole seek no match.

        They stay in it, so that no caliper's SD, support, score or metric moves.
        """
        part = copy(self)
        part._set(_withdrawn_rows=self.rows[withdrawn[self.units]])
        return part

    def with_own_target(self, whole: Sample) -> Self:
        """All units as the target, followed by the arm's units again, as its controls."""
        own = np.flatnonzero(~self.treated)
        at = np.append(np.arange(len(self)), own)
        both = type(self)(whole, self.units[at], np.arange(len(at)) < len(self), self._scales)
        both._keep_score(self, at)
        return both

    def to_balance(self, estimand: Estimand = "ATT") -> Covariates:
        covariates = super().to_balance(estimand)
        if estimand == "ATT":
            vars(covariates).update(self._scales)
        return covariates

    @property
    def set_apart(self) -> list[Flags]:
        rows = self._withdrawn_rows
        return [self.treated & np.isin(self.rows, rows)] if len(rows) else []


def part_of(matched: Match) -> ArmSample:
    return cast(ArmSample, matched.sample)


def in_arm(level: Hashable, text: str) -> Advice:
    """A two-group message, with the key to its words."""
    return Advice(f"Arm {level!r} (as controls) against the target (as treated): ", text)


def losses(matches: Mapping[Hashable, Match]) -> pd.Series:
    """By position among all units, why the first arm to drop a unit did so."""
    found = []
    for level, matched in matches.items():
        words = {
            reason: f"arm {level!r}: " + re.sub(r"^(no|too few) control", r"\1 unit", reason)
            for reason in matched.reasons.unique()
        }
        units = part_of(matched).units[matched.reasons.index]
        found.append(matched.reasons.map(words).astype(object).set_axis(units))
    return first_reasons(*found)


def first_reasons(*reasons: pd.Series) -> pd.Series:
    joined = pd.concat(reasons)
    return joined[~joined.index.duplicated()].sort_index()
