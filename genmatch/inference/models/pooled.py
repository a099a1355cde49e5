"""One model of both groups' outcomes, which knows their shape wherever either group has units."""

import numpy as np

from genmatch.inference.models.inputs import Inputs
from genmatch.inference.models.stack import Stack
from genmatch_core.arrays import Flags, Floats, Ints

# It only gauges a bias, so it need not take as many units as a group's own model.
MOST_UNITS = 5000


class PooledModel:
    """The treatment is one more covariate, so the groups share as much as their outcomes bear out."""

    def __init__(self, inputs: Inputs, outcome: Floats, treated: Flags) -> None:
        self.values, weights = inputs.values, inputs.weights
        known = ~np.isnan(outcome)
        rarer, other = sorted((known & treated, known & ~treated), key=np.count_nonzero)
        # Without its level, neither a constant effect nor the order of the rows changes the fit.
        self.levels = [
            np.average(outcome[group], weights=weights[group])
            for group in (known & ~treated, known & treated)
        ]
        levelled = outcome - np.take(self.levels, treated)
        few = inputs.drawn(rarer, levelled)[: MOST_UNITS // 2]
        is_drawn = np.zeros(len(outcome), dtype=bool)
        is_drawn[few] = is_drawn[inputs.drawn(other, levelled)[: MOST_UNITS - len(few)]] = True
        columns = np.column_stack([self.values, np.where(treated, 1.0, -1.0)])
        self.stack = Stack(inputs, columns, levelled, inputs.drawn(is_drawn, levelled))

    def fitted(self, treated: bool, units: Ints) -> Floats:
        """Some units' predictions as members of one group."""
        columns = np.column_stack([self.values[units], np.full(len(units), 2.0 * treated - 1)])
        return np.asarray(self.levels[treated] + self.stack.predict(columns))
