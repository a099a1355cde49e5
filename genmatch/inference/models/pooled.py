"""One model of all groups' outcomes, which knows their shape wherever any group has units."""

import numpy as np

from genmatch.inference.models.inputs import Inputs
from genmatch.inference.models.stack import Stack
from genmatch_core.arrays import Floats, Ints

# It only gauges a bias, so it need not take as many units as a group's own model.
MOST_UNITS = 5000


class PooledModel:
    """The treatment is one more covariate, so the groups share as much as their outcomes bear out."""

    def __init__(self, inputs: Inputs, outcome: Floats, codes: Ints) -> None:
        self.values, weights = inputs.values, inputs.weights
        groups = [~np.isnan(outcome) & (codes == code) for code in range(codes.max() + 1)]
        # Without its level, neither a constant effect nor the order of the rows changes the fit.
        self.levels = [np.average(outcome[group], weights=weights[group]) for group in groups]
        levelled = outcome - np.take(self.levels, codes)
        is_drawn = np.zeros(len(outcome), dtype=bool)
        for n_done, group in enumerate(sorted(groups, key=np.count_nonzero)):
            quota = (MOST_UNITS - is_drawn.sum()) // (len(groups) - n_done)
            is_drawn[inputs.drawn(group, levelled)[:quota]] = True
        # A column for each group, of which two groups need only one.
        self.indicators = (2 * np.eye(len(groups)) - 1)[:, int(len(groups) == 2) :]
        columns = np.hstack([self.values, self.indicators[codes]])
        self.stack = Stack(inputs, columns, levelled, inputs.drawn(is_drawn, levelled))

    def fitted(self, code: int, units: Ints) -> Floats:
        """Some units' predictions as members of one group."""
        columns = np.hstack([self.values[units], self.indicators[np.full(len(units), code)]])
        return np.asarray(self.levels[code] + self.stack.predict(columns))
