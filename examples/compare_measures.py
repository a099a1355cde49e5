"""Does the conclusion depend on the balance measure? Ask the data, and then a simulation."""

from pathlib import Path

from matplotlib.figure import Figure

import compare
import genmatch


def main(folder=Path(), measures=None, seeds=3, replications=200, **search_options):
    data = genmatch.datasets.lalonde()
    sample = genmatch.Sample(data, "treat", genmatch.datasets.LALONDE_COVARIATES)
    comparison = compare.measures(sample, measures, outcome="re78", seeds=seeds, **search_options)
    print(comparison)

    figure = Figure(figsize=(9, 13), layout="constrained")
    top, middle, bottom = figure.subplots(3)
    comparison.plot_frontier("ks", top)
    comparison.plot_heatmap(middle)
    comparison.plot_estimates(bottom)
    figure.savefig(folder / "compare_measures.png")

    # The same covariates with an effect that is known, to see which measure suits this study.
    planted = compare.Planted(sample, effect=1_000, outcome="re78")
    simulation = compare.simulate(planted, measures, replications=replications, **search_options)
    print(simulation.table[["bias", "bias_mcse", "rmse", "rmse_mcse", "coverage"]])
    return comparison, simulation


if __name__ == "__main__":
    main()
