"""What one arm's matching, in which the target is "treated", says about all arms."""

import re
from collections.abc import Hashable, Mapping
from typing import cast

import pandas as pd

from genmatch.data.arm_sample import ArmSample
from genmatch.results.match import Match
from genmatch_core.errors import Advice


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
