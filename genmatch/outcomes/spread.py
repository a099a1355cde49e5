"""An outcome compared by its standard deviation."""

import numpy as np

from genmatch.inference.adjustment import weighted_means
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.outcome import Linearised
from genmatch.outcomes.column import Column


class Spread(Column):
    is_mean = False

    def linearised(self, groups: MatchedGroups) -> Linearised:
        squares = (self.measured - weighted_means(groups.shares, self.measured)[groups.codes]) ** 2
        sds = np.sqrt(weighted_means(groups.shares, squares))
        of_unit = sds[groups.codes]
        return Linearised((squares - of_unit**2) / np.where(of_unit > 0, 2 * of_unit, np.inf), sds)
