"""A design's constraints, as far as a feasible set can hold them."""

from dataclasses import fields

from frontier.design import OnFrontier
from genmatch import Design, Sample
from genmatch.toolkit import PairRules, Stratified, exact_columns, number_distinct, on_support
from genmatch_core.arrays import Flags, Ints
from genmatch_core.options import as_list

NOT_OF_SINGLE_PAIRS = ("estimand", "seed", "exact", "common_support")


def confining(design: Design | None) -> Design | None:
    """The design whose strata and common support this one keeps, if it has any."""
    if design is None or isinstance(design, Stratified):
        return design
    if isinstance(design, OnFrontier):
        return design.within
    return design if as_list(design.options.exact) or design.options.common_support else None


def strata_and_support(sample: Sample, design: Design) -> tuple[Ints, Flags]:
    """Each unit's stratum, and whether it lies on the common support."""
    columns = list(exact_columns(sample, as_list(design.options.exact)))
    own = [design.strata(sample)] if isinstance(design, Stratified) else []
    return number_distinct([*columns, *own], len(sample)), on_support(sample, design.options)


def pair_rules(design: Design) -> tuple[str, ...]:
    """The options that rule out single pairs, which weights and subsets know nothing of."""
    names = (field.name for field in fields(PairRules) if field.name not in NOT_OF_SINGLE_PAIRS)
    return tuple(name for name in names if getattr(design.options, name) is not None)
