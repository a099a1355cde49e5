"""A score in words: what the two directions cost, and what to do."""

import warnings
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from compare.methods import first_loss
from compare.planting import WORTH_CHANGING
from fitness import SMD, Fitness
from fitness.toolkit import Unstored
from frontier.toolkit import FrontierProblem, StandardisedDifferences
from genmatch import Match, refine
from genmatch.toolkit.designs import POOR_SMD, in_words
from genmatch.toolkit.presentation import tables
from genmatch_core.errors import DataError, OptionError

if TYPE_CHECKING:
    from compare.scoring import Score

RULES = {
    "caliper": "the calipers",
    "raw_caliper": "the calipers",
    "forbidden": "the forbidden pairs",
    "differ": "the rule that pairs differ",
    "at_most": "the tolerance",
    "sample_weights": "the sample weights",
    "distance": "the limits that your own distance sets",
    "onset": "the rule that pairs share a risk set",
}
ACTIONS = {
    "refined": "Refine this matching (genmatch.refine, or genmatch run --refine), which keeps its "
    "constraints and close pairs",
    "swapped": "Refine by spreading, not by swaps (genmatch.refine with spread=True, or genmatch run "
    "--spread), which keeps the constraints but gives a unit several matches",
    "best": "Take the best-balanced sample of this size (score.best), whose units may be less similar",
    "larger": "Take the larger sample (score.larger), whose units may be less similar",
}


def try_refining(
    matched: Match, fitness: Fitness | None = None, spread: bool | None = None
) -> Match | None:
    """The refinement, unless it is done already or refused, as for breaking a tolerance.

    A matching that was refined by swaps can still be spread, where its options allow that.
    """
    design = matched.design
    if design.refined_from:
        if spread is False or getattr(design, "spread", True):
            return None
        spread = True
    if isinstance(design.optimised, Unstored):
        fitness = fitness or SMD()
    lacks_distance = design.supplied and design.supplied.given is None
    if not (matched.sample.windows or lacks_distance):
        with suppress(DataError, OptionError), warnings.catch_warnings(action="ignore"):
            return refine(matched, fitness, spread=spread)
    return None


def chosen(errors: pd.DataFrame) -> str:
    """The offer that is worth changing to, if any. Refining comes first, as it keeps close pairs."""
    worthy = errors["rmse"][errors["rmse"] <= WORTH_CHANGING * errors["rmse"]["matching"]]
    return "refined" if "refined" in worthy else str(worthy.idxmin()) if len(worthy) else "matching"


def in_figures(score: "Score") -> dict[str, str]:
    """A score's numbers, which share their decimals and have none that nobody would act on."""
    family, lower = score.problem.family, score.upper if score.exact else score.lower
    finest = tables.places(family.negligible or 1e-4 * family.scale, 1)
    decimals = min(finest, tables.places(score.value, 4 if family.negligible else 3))

    def span(low: float, high: float) -> str:
        if round(high, decimals) in (0, round(low, decimals)):
            return imbalance(high, decimals, family.scale)
        return f"{tables.fixed(low, decimals)} to {tables.fixed(high, decimals)}"

    return {
        "This matching": span(score.value, score.value),
        "Best possible": span(lower, score.upper),
        "Gap": span(score.gap, score.value - lower) + ", not verified" * (not score.verified),
        "Size": f"{round(score.size, 1):,g}",
    }


def imbalance(value: float, decimals: int = 3, scale: float = 1.0) -> str:
    """An SMD, or another measure. Under a millionth of the scale is a solver's rounding."""
    if round(value, decimals):
        return tables.fixed(value, decimals)
    return "0" if value < 1e-6 * scale else f"under {tables.fixed(10**-decimals, decimals)}"


def confinement(score: "Score") -> str:
    """A clause on the constraints that the frontier shares with the matching."""
    scope = score.problem.family.scope
    if scope.within is None:
        return ""
    return f" within the same {'support' if scope.strata is None else 'strata'}"


def rules_of(problem: FrontierProblem) -> str:
    return in_words(dict.fromkeys(RULES.get(name, name) for name in problem.pair_rules))


def trade_off(score: "Score") -> str:
    """The size that is possible at this balance, and what either direction costs in closeness."""
    near = score.closeness.map(tables.rounding([score.closeness.max()]))
    distances = [f"{near['matching']} here", f"{near['best']} in the best-balanced sample"]
    if score.problem.pair_rules:
        size = f"Under {rules_of(score.problem)}, the size possible at this balance is not known."
    elif score.larger_size <= score.size:
        size = f"No larger sample{confinement(score)} was found at this balance."
    else:
        size = (
            f"A size of {round(score.larger_size, 1):,g} is possible at this balance "
            f"(size efficiency {score.size_efficiency:.0%}). If the effect were constant and all "
            f"outcomes equally noisy, its interval would be {score.interval_ratio:.2f} times as "
            "long; real intervals usually shrink less."
        )
        distances.append(f"{near['larger']} in the larger one")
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
    errors = score.expected_error
    bias, se, rmse = errors.loc["matching"]
    if (offer := chosen(errors)) != "matching":
        action = "swapped" if offer == "refined" and score.matched.design.refined_from else offer
        gain = 1 - errors["rmse"][offer] / rmse
        return f"{ACTIONS[action]}: its expected error is {gain:.0%} less."
    if not problem.family.tells_apart:
        return "These bins tell no samples apart, so they verify nothing: score it on smd or ks."
    no_gain = f"no sample found{within} would lower the expected error by {1 - WORTH_CHANGING:.0%}"
    hidden = f"could hide a bias of {bias / se:.2f} standard errors"
    if (is_poor := first_loss(score.matched, SMD()) > POOR_SMD) or bias > se:
        fault = f"An SMD is over {POOR_SMD}" if is_poor else f"The imbalance {hidden}"
        other = "ks" if problem.measure.name == "smd" else "smd"
        return f"{fault}, but {no_gain}, so keep the bias adjustment, and check {other} too."
    # Where even no bias at all would not be worth a change, a wide bracket does not matter.
    if score.verified or se > WORTH_CHANGING * rmse:
        return f"Keep this matching: its imbalance {hidden}, and {no_gain}."
    step = "score it with a longer time limit"
    if problem.pair_rules:
        step = f"the bound ignores {rules_of(problem)}; score a matching without, to see the cost"
    return f"Its imbalance {hidden} and {no_gain}, but none is ruled out: {step}."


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
