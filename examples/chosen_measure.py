"""Optimise balance for a measure of your choice, built in or your own."""

import numpy as np

import fitness
import genmatch


def variance_gaps(pairs):
    """A custom measure: each covariate's absolute log variance ratio, worst first."""
    treated, controls = (
        np.cov(side.T, aweights=pairs.weights).diagonal()
        for side in (pairs.treated, pairs.controls)
    )
    return np.sort(np.abs(np.log(treated / controls)))[::-1]


def main(max_evaluations=10_000):
    data = genmatch.datasets.lalonde()
    sample = genmatch.Sample(data, treatment="treat", covariates=["age", "educ", "re74", "re75"])
    tables = {}
    for measure in ("smd", fitness.Hellinger(aggregate="mean"), variance_gaps):
        result = genmatch.search(sample, measure, max_evaluations=max_evaluations, seed=1)
        tables[result.fitness_name] = result.match.balance()[["smd", "hellinger", "variance_ratio"]]
        print(
            result,
            tables[result.fitness_name],
            genmatch.estimate(result.match, "re78"),
            "",
            sep="\n",
        )
    return tables


if __name__ == "__main__":
    main()
