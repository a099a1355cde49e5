"""The job-training figure of King, Lucas and Nielsen (2017).

The 185 trained men of the National Supported Work experiment (LaLonde 1986; Dehejia and Wahba
1999) meet 16,252 controls: the experiment's own, and the Current Population Survey.
"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import frontier
import genmatch


def main(folder=Path()):
    experiment = genmatch.datasets.lalonde()
    experimental = experiment.groupby("treat")["re78"].mean().diff().iloc[-1]
    survey = genmatch.datasets.lalonde_cps().query("treat == 0")
    data = pd.concat([experiment, survey], ignore_index=True)
    sample = genmatch.Sample(data, "treat", genmatch.datasets.LALONDE_COVARIATES)
    curve = frontier.compute(sample, "l1", estimand="SATT")

    # The paper's frontier ends where pruning stops helping.
    end = curve.table["upper"].idxmin()
    sizes = [end, *(size for size in curve.spread_sizes() if size > end)]
    effects = curve.effects("re78", sizes)
    print(effects[["estimate", "ci_lower", "ci_upper", "model_lower", "model_upper"]].round())
    print(f"The experiment's estimate is {experimental:,.0f}.")

    figure = Figure(figsize=(11, 7), layout="constrained")
    axes = figure.subplot_mosaic("ab;cd")
    curve.plot(axes["a"]).set_xlim(right=end)
    curve.plot_means(axes["b"], sizes=sizes)
    for panel, shown in (("c", sizes), ("d", range(end, 1_000, 20))):
        curve.plot_effects("re78", axes[panel], shown).axhline(experimental, color="black", ls="--")
    axes["d"].set_xscale("linear")
    figure.savefig(folder / "job_training.png")
    return effects


if __name__ == "__main__":
    main()
