import json
from dataclasses import dataclass

import numpy as np
import pytest

import compare
import fitness
import genmatch
from compare.methods import first_loss
from tests.samples import lalonde, on_line, pair_set


class Plain(fitness.Measure):
    def statistic(self, covariates):
        first = covariates.values[:, :1]
        return lambda all: fitness.means(first, all.treated) - fitness.means(first, all.controls)


@dataclass(frozen=True)
class Decorated(Plain):
    name = "smd"
    power: int = 1


class Initialised(Plain):
    def __init__(self):
        self.anything = object()


class NotPValues(fitness.PValues):
    statistic = Plain.statistic


class NotKS(fitness.KS):
    statistic = Plain.statistic


@pytest.mark.parametrize("kind", [Plain, Decorated, Initialised, NotPValues, NotKS])
def test_a_subclass_is_searched_recorded_and_simulated_as_itself(kind):
    sample = lalonde()
    result = genmatch.search(sample, kind(), max_evaluations=30)
    gap = abs(result.match.balance()["mean_difference"].iloc[0])
    assert [result.loss[0], first_loss(result.match, kind())] == pytest.approx([gap, gap])
    stored = json.loads(json.dumps(genmatch.record(result), allow_nan=False))
    assert stored["optimised"]["own"]
    assert pair_set(genmatch.rebuild(stored, sample)) == pair_set(result.match)
    study = compare.simulate("frolich-1-linear", [kind()], replications=1, n_jobs=1)
    assert study.table["n_fitted"].tolist() == [1, 1]


def test_the_first_loss_is_finite_where_p_underflows():
    sample = on_line(np.arange(2000.0) + 5000, np.arange(2000.0))
    # The KS statistic is 1, so p is 2 exp(−2 × 2000 / 2).
    assert first_loss(genmatch.match(sample), fitness.KSPValue()) == pytest.approx(2000 - np.log(2))
