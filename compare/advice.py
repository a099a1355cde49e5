"""A score in words: what the two directions cost, and what to do."""

from typing import TYPE_CHECKING

import numpy as np

from fitness import Measure
from frontier.toolkit import Cardinality, StandardisedDifferences
from genmatch import Match, refine
from genmatch.toolkit import Refined, in_words
from genmatch_core.errors import OptionError

if TYPE_CHECKING:
    from compare.scoring import Score

# A difference of less than this share of the matching's value is too small to judge by.
SLIGHT = 0.1
POOR_SMD = 0.1


def can_refine(matched: Match) -> bool:
    design = matched.design
    return matched.pairing is not None and not design.has_sets and not isinstance(design, Refined)


def with_tolerance(matched: Match) -> Cardinality | None:
    """The design that set a tolerance on the matching's balance, if one did."""
    design = matched.design
    while isinstance(design, Refined):
        design = design.base
    return design if isinstance(design, Cardinality) else None


def try_refining(matched: Match, fitness: str | Measure) -> Match | None:
    """The refinement, unless it is refused, as one that would break a tolerance is."""
    try:
        return refine(matched, fitness)
    except OptionError:
        return None


def is_slight(score: "Score", difference: float) -> bool:
    return difference <= max(SLIGHT * score.value, score.problem.family.negligible)


def gap_in_words(score: "Score") -> str:
    """The gap, which is a range unless the best possible is known."""
    if score.exact:
        return f"{score.gap:.4g}"
    ends = f"{score.gap:.4g}", f"{score.value - score.lower:.4g}"
    reach = " to ".join(dict.fromkeys(ends))
    return reach if score.verified else f"{reach}, not verified"


def trade_off(score: "Score") -> str:
    """The size that is possible at this balance, and what either direction costs in closeness."""
    near = score.closeness
    size = (
        f"A size of {round(score.larger_size, 1):,g} is possible at this balance "
        f"(size efficiency {score.size_efficiency:.0%})."
    )
    if score.larger_size <= score.size:
        size = "No larger sample was found at this balance."
    if score.problem.pair_rules:
        rules = in_words(score.problem.pair_rules)
        size = f"Under {rules}, the size possible at this balance is not known."
    return (
        f"{size} The mean distance to the other group is {near['matching']:.3g} here, "
        f"{near['best']:.3g} in the best-balanced sample and {near['larger']:.3g} in the larger one."
    )


def advice(score: "Score") -> str:
    """One sentence on what to do."""
    problem = score.problem
    if (column := _beyond_reach(score)) is not None:
        return f"No sample can balance {column!r}, so narrow the study to units that have counterparts."
    if isinstance(problem.measure, StandardisedDifferences) and score.lower > POOR_SMD:
        name = score.measure.replace("smd", "SMD")
        return (
            f"No sample of this size has a {name} below {score.lower:.3g}, so give up some "
            "size, or narrow the study to units that have counterparts."
        )
    if is_slight(score, score.value - score.lower):
        return (
            "Keep this matching: little or no balance is left to gain at its size, and a larger "
            "sample may gain precision only at the cost of closeness."
        )
    matched, fitness = score.matched, problem.measure.fitness
    if (
        fitness is not None
        and can_refine(matched)
        and score.gap > 0
        and (with_tolerance(matched) is None or try_refining(matched, fitness.name))
    ):
        return (
            f"Refine this matching on {fitness.name} (genmatch.refine), which improves its balance "
            "while keeping its constraints, its size and close pairs."
        )
    if not is_slight(score, score.gap):
        return (
            "A better-balanced sample of this size exists, so check that the effect is about the "
            "same in it, bearing in mind that its units may be less close."
        )
    if problem.pair_rules == ("sample_weights",):
        return (
            "No much better sample was found that counts the sample weights, which the bound "
            "ignores, so check that the effect is about the same with frontier.best."
        )
    if problem.pair_rules:
        return (
            f"The bound ignores {in_words(problem.pair_rules)}, so score a matching without that "
            "constraint to see what it costs."
        )
    return (
        "No much better sample was found, but none is ruled out, so score it with a longer time "
        "limit before calling it the best."
    )


def _beyond_reach(score: "Score") -> str | None:
    """A column whose mean among the focal units lies well outside a group's range."""
    measure, scope = score.problem.measure, score.problem.family.scope
    if measure.fitness is None:
        return None
    covariates = scope.covariates
    target = scope.focal_shares @ covariates.values[scope.focal]
    for group in (covariates.treated, ~covariates.treated):
        if len(values := covariates.values[scope.available & group]):
            reached = target.clip(values.min(axis=0), values.max(axis=0))
            gaps = np.abs(target - reached) / covariates.focal_sd
            if gaps.max() > POOR_SMD:
                return covariates.names[gaps.argmax()]
    return None
