"""A score in words: what the two directions cost, and what to do."""

from typing import TYPE_CHECKING

import numpy as np

from compare.methods import first_loss
from fitness import SMD, Measure
from frontier.toolkit import StandardisedDifferences
from genmatch import Match, refine
from genmatch.toolkit.designs import POOR_SMD, in_words
from genmatch_core.errors import Advice, Option, OptionError

if TYPE_CHECKING:
    from compare.scoring import Score

# A difference of less than this share of the matching's value is too small to judge by.
SLIGHT = 0.1
RULES = {
    "caliper": "the calipers",
    "raw_caliper": "the calipers",
    "forbidden": "the forbidden pairs",
    "differ": "the rule that pairs differ",
    "at_most": "the tolerance",
    "sample_weights": "the sample weights",
}


def can_refine(matched: Match) -> bool:
    design = matched.design
    if matched.sample.windows or (design.supplied and design.supplied.given is None):
        return False
    return matched.pairing is not None and not design.has_sets and not design.refined_from


def try_refining(matched: Match, fitness: str | Measure) -> Match | None:
    """The swaps, which keep the size, unless they are refused, as for breaking a tolerance."""
    try:
        return refine(matched, fitness, spread=False)
    except OptionError:
        return None


def is_slight(score: "Score", difference: float) -> bool:
    return difference <= max(SLIGHT * score.value, score.problem.family.negligible)


def is_near_best(score: "Score") -> bool:
    """Whether too little balance is left to gain for any advice to be worth following."""
    problem, most_gain = score.problem, score.value - score.lower
    if is_slight(score, most_gain):
        return True
    # Refining leaves a little on purpose, and a bound that ignores the rules may never be reached.
    is_refined = score.matched.design.refined_from is not None
    return (
        (is_refined or (bool(problem.pair_rules) and is_slight(score, score.gap)))
        and isinstance(problem.measure, StandardisedDifferences)
        and most_gain <= SLIGHT * POOR_SMD
    )


def gap_in_words(score: "Score") -> str:
    """The gap, which is a range unless the best possible is known."""
    if score.exact:
        return f"{score.gap:.4g}"
    ends = f"{score.gap:.4g}", f"{score.value - score.lower:.4g}"
    reach = " to ".join(dict.fromkeys(ends))
    return reach if score.verified else f"{reach}, not verified"


def confinement(score: "Score") -> str:
    """A clause on the constraints that the frontier shares with the matching."""
    scope = score.problem.family.scope
    if scope.within is None:
        return ""
    return f" within the same {'support' if scope.strata is None else 'strata'}"


def _rules(score: "Score") -> str:
    return in_words(dict.fromkeys(RULES.get(name, name) for name in score.problem.pair_rules))


def trade_off(score: "Score") -> str:
    """The size that is possible at this balance, and what either direction costs in closeness."""
    near = score.closeness
    distances = [f"{near['matching']:.3g} here", f"{near['best']:.3g} in the best-balanced sample"]
    if score.problem.pair_rules:
        size = f"Under {_rules(score)}, the size possible at this balance is not known."
    elif score.larger_size <= score.size:
        size = f"No larger sample{confinement(score)} was found at this balance."
    else:
        size = (
            f"A size of {round(score.larger_size, 1):,g} is possible at this balance "
            f"(size efficiency {score.size_efficiency:.0%})."
        )
        distances.append(f"{near['larger']:.3g} in the larger one")
    return f"{size} The mean distance to the other group is {in_words(distances)}."


def advice(score: "Score") -> str:
    """One sentence on what to do."""
    problem, within = score.problem, confinement(score)
    if (column := _beyond_reach(score)) is not None:
        return f"No sample can balance {column!r}, so narrow the study to units that have counterparts."
    if isinstance(problem.measure, StandardisedDifferences) and score.lower > POOR_SMD:
        name = score.measure.replace("smd", "SMD")
        strata = "" if problem.family.scope.strata is None else "choose other strata, "
        return (
            f"No sample of this size{within} has a {name} below {score.lower:.3g}, so {strata}give "
            "up some size, or narrow the study to units that have counterparts."
        )
    if is_near_best(score):
        if _has_poor_means(score):
            return (
                f"Little or nothing is left to gain on this measure at its size{within}, but an SMD "
                f"is over {POOR_SMD}, so score it on smd before keeping it."
            )
        return (
            f"Keep this matching: little or no balance is left to gain at its size{within}, and a "
            "larger sample may gain precision only by taking less similar units."
        )
    matched, fitness = score.matched, problem.measure.fitness
    if (
        fitness is not None
        and can_refine(matched)
        and score.gap > 0
        and (matched.design.origin.tolerance is None or try_refining(matched, fitness.name))
    ):
        return (
            f"Refine this matching on {fitness.name} (genmatch.refine, or genmatch run --refine), "
            "which improves its balance while keeping its constraints and close pairs."
        )
    if not is_slight(score, score.gap):
        return (
            "A better-balanced sample of this size exists, so check that the effect is about the "
            "same in it, bearing in mind that its units may be less similar."
        )
    if problem.pair_rules == ("sample_weights",):
        unreached = "The frontier ignores the sample weights, so its best may be out of reach"
        if matched.design.solves_for_balance:
            return f"{unreached}; keep these weights if their balance is good enough."
        return Advice(
            f"{unreached}; to see whether the imbalance matters, estimate the effect again with "
            "balancing weights (", Option("design", "weights", python="frontier.best"), ").",
        )  # fmt: skip
    if problem.pair_rules:
        return (
            f"The bound ignores {_rules(score)}, so score an unconstrained matching to see what "
            "that costs."
        )
    return (
        "No much better sample was found, but none is ruled out, so score it with a longer time "
        "limit before calling it the best."
    )


def _has_poor_means(score: "Score") -> bool:
    """Whether the best on another measure is still poor by the usual rule."""
    matched, problem = score.matched, score.problem
    # An arm's own matching leaves out the part of the target that is in the arm.
    is_whole = matched.sample.ids.equals(problem.family.scope.sample.ids)
    if isinstance(problem.measure, StandardisedDifferences) or not is_whole:
        return False
    return first_loss(matched, SMD()) > POOR_SMD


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
