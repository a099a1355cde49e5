"""Which estimand another tool's weights are for."""

import numpy as np

from fitness.toolkit import Estimand
from genmatch.data.sample import Sample
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option

# Files round weights, so those that differ by this share are the same.
ROUNDING = 0.01
# Under ATE a unit stands at least for itself, up to noise in its group's total.
LEAST_STOOD_FOR = 0.8
MOST_SHIFT = 0.1


def fitting_estimand(sample: Sample, weights: Floats, claimed: Estimand | None) -> Estimand:
    """The claimed estimand unless the weights contradict it, or else the first that they fit."""
    fits: dict[Estimand, bool] = {
        "ATT": _is_left_alone(sample, weights, sample.treated),
        "ATC": _is_left_alone(sample, weights, ~sample.treated),
        "ATE": claimed == "ATE" or _stand_for_everybody(sample, weights),
    }
    fitting = [estimand for estimand, does in fits.items() if does]
    if not fitting:
        raise DataError(
            "These weights reweight both groups, and not towards the whole sample, as overlap "
            "weights do, so their effect is not the ATT, ATC or ATE. If they include survey "
            "weights, name those in ", Option("sample_weights"), ". If they were made for the whole "
            "sample, pass ", Option("estimand", "ATE"), ", or else ", Option("estimand", "ATO"), ".",
        )  # fmt: skip
    if claimed is not None and claimed not in fitting:
        raise DataError(
            f"These weights reweight the group that the {claimed} is about, and fit the "
            f"{fitting[0]}. Pass ", Option("estimand", fitting[0]), ".",
        )  # fmt: skip
    return claimed or fitting[0]


def _is_left_alone(sample: Sample, weights: Floats, group: Flags) -> bool:
    """Whether a group's kept units weigh the same, with or without their sample weights."""
    kept = group & (weights > 0)
    return any(
        np.ptp(own) <= ROUNDING * own.max()
        for own in (weights[kept], weights[kept] / sample.weights[kept])
    )


def _stand_for_everybody(sample: Sample, weights: Floats) -> bool:
    covariates, treated = sample.to_balance("ATE"), sample.treated
    everybody = sample.weights / sample.weights.sum()
    shares = weights / np.where(treated, weights @ treated, weights @ ~treated)
    shifts = (shares / 2 - everybody) @ covariates.centred / covariates.pooled_sd
    return bool(
        (shares >= LEAST_STOOD_FOR * everybody).all() and np.abs(shifts).max() <= MOST_SHIFT
    )
