"""The conditional odds ratio of an exposure, between cases and the controls from their risk sets.

A set whose controls weigh alike is one stratum of a conditional logistic regression. Any other is a
mixture of such strata: the case with its heaviest control, with its two heaviest, and so on. Each has
an unbiased score, and the mixture gives every control its weight. Sets from different dates have
uncorrelated scores, even if they share people, so a set's influence is put on its case.
"""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from genmatch.data.timing import LAST
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import Linearised, Outcome
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, Option

MOST_STEPS = 50
# Above this share of the pairs, controls that serve several cases of one date are a concern.
MOST_SHARED = 0.2


class ConditionalOdds(Outcome):
    label, is_mean, is_influence = "conditional odds ratio", False, True

    def __init__(
        self, groups: MatchedGroups, name: Hashable, values: Floats, options: EstimateOptions
    ) -> None:
        self.name, self.exposure, self.known = name, values, ~np.isnan(values)
        self.adjusts = options.adjustment != "none"

    def linearised(self, groups: MatchedGroups) -> Linearised:
        covariates = [groups.sample.balance.values] * self.adjusts
        return self._fit(groups, np.column_stack([self.exposure, *covariates]))

    def unadjusted(self, groups: MatchedGroups) -> Linearised | None:
        return self._fit(groups, self.exposure[:, None]) if self.adjusts else None

    def concerns(self, groups: MatchedGroups) -> Iterator[str]:
        assert groups.pairing is not None
        cases, controls, _ = groups.pairing.unit_pairs()
        uses = groups.sample.rows[controls], groups.sample.column(LAST).to_numpy()[cases]
        if pd.MultiIndex.from_arrays(uses).duplicated().mean() > MOST_SHARED:
            yield (
                "Many controls serve several cases of one date, so the interval may be too narrow. "
                "Match without replacement."
            )

    def _fit(self, groups: MatchedGroups, values: Floats) -> Linearised:
        assert groups.pairing is not None
        pairs = groups.pairing.between_units()
        pairs = pairs.take(np.lexsort([-pairs.partner_weights, pairs.seekers]))
        cases, weights = pairs.seekers, pairs.partner_weights

        def so_far(terms: Floats, step: int = 1) -> Floats:
            """Running sums within sets, from the heaviest control or backwards from the lightest."""
            sums = pd.DataFrame(terms[::step]).groupby(cases[::step]).cumsum()
            return np.asarray(sums.to_numpy()[::step].reshape(terms.shape))

        # Each pair stands for the stratum that ends with it.
        next_weights = np.append(weights[1:] * (cases[1:] == cases[:-1]), 0)
        mixture = (weights - next_weights) * (1 + so_far(np.ones(len(cases))))
        mixture *= groups.target[cases] / np.bincount(cases, mixture)[cases]
        design = values[pairs.partners] - values[cases]
        design /= (scales := np.sqrt(np.mean(design**2, axis=0)).clip(1e-300))
        slopes = np.zeros(len(scales))
        for _ in range(MOST_STEPS):
            odds = np.exp((design @ slopes).clip(max=300))
            totals = 1 + so_far(odds)
            means = so_far(design * odds[:, None]) / totals[:, None]
            expected = odds * so_far(mixture / totals, -1)
            information = design.T * expected @ design - means.T * mixture @ means
            inverse = np.linalg.pinv(information, 1e-12)
            slopes += (step := -inverse @ (mixture @ means)) / max(np.abs(step).max(), 1)
            # The slope of a covariate in which few sets differ may be infinite, at no cost to ours.
            is_settled = max(abs(step[0]), -step @ (mixture @ means)) < 1e-10
            if is_settled and inverse[0, 0] * information[0, 0] > 0.5:
                influence = -np.bincount(cases, mixture * (means @ inverse[0]), len(values))
                estimates = np.array([0, slopes[0] / scales[0]])
                return Linearised.of_influence(groups, estimates, influence / scales[0])
        raise DataError(
            f"The odds ratio of {self.name!r} is not finite: too few sets differ in it, in one "
            "direction or in both.", *(" Try ", Option("bias_adjust", False), ".") * self.adjusts,
        )  # fmt: skip
