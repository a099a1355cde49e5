"""The parts of an adjusted mean's error that its residuals do not show. docs/methods.md has each."""

import numpy as np

from genmatch.data.cells import Cells, number_distinct
from genmatch.data.named import look_up
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.models.stack import OutcomeModel
from genmatch_core.arrays import Floats, Ints
from genmatch_core.options import as_list

# These multiples were chosen on the tuning designs of benchmarks.accuracy.
OF_POOLED_GAP, OF_PRIOR, OF_UNLEARNED, OF_UNRESOLVED, OF_SKEW = 1.5**0.5, 0.5, 10, 0.25, 1.5


def unlearned(model: OutcomeModel, outcome: Floats, weights: Floats, groups: Ints) -> float:
    """The model's own squared error where the weights lie, in so far as the outcome is seen to bend."""
    errors, pulls = (
        np.bincount(groups, weights * (one - model.left_out)) for one in (outcome, model.fitted)
    )
    own_error = max(float(errors @ pulls / (weights @ weights)), 0.0)
    return OF_UNLEARNED * model.curvature**2 * own_error


def unresolved(model: OutcomeModel, unmet: Floats) -> float:
    """With as many columns as units, many small slopes look like noise, and may add up to a bias."""
    crowding = min(model.values.shape[1] / len(model.drawn), 1) ** 6
    gaps = unmet @ model.values
    return OF_UNRESOLVED * crowding * float(model.scale**2) * min(float(gaps @ gaps), 1.0)


def of_weights(matched: MatchedGroups, cells: Cells, weights: Floats, residuals: Floats) -> float:
    """The bias from sample weights that go with the outcome, whose heaviest units are mostly missed.

    It is the jackknife's within the classes where the weights are made to add up, plus the shift
    that the skew of the weighted residuals gives to a t ratio.
    """
    in_classes = [_jackknife(one, weights, residuals) for one in _classes(matched, cells)]
    parts = weights * (residuals - weights @ residuals)
    return max(in_classes, key=abs) - OF_SKEW * float(parts**2 @ parts / (parts @ parts + 1e-300))


def _classes(matched: MatchedGroups, cells: Cells) -> list[Ints]:
    sample, design = matched.sample, matched.design
    if design.has_sets and matched.pairing is not None:
        return [matched.pairing.sets + 1]
    named = (look_up(sample, name) for name in as_list(design.options.exact))
    exact = (column for one in named for column in one.identities())
    return [cells.of_unit, number_distinct(exact, len(sample))]


def _jackknife(classes: Ints, weights: Floats, residuals: Floats) -> float:
    totals, sizes = (np.bincount(classes, one)[classes] for one in (weights, weights > 0))
    shares = weights / np.maximum(totals, 1e-300)
    gaps = residuals - np.bincount(classes, shares * residuals)[classes]
    others = np.maximum(1 - shares, 1e-9) * np.maximum(sizes, 1)
    return -float(weights * gaps @ ((sizes - 1) / others))
