"""The simulation of Oyenubi and Wittenberg (2021): seven measures on twelve designs, after Frölich.

With one covariate no weight changes who is nearest, so what the search varies is the tie radius.
The study runs twice: as the library measures balance, and with every pair counted once whatever
its weight, as R's KS and eQQ statistics do. A killed run resumes.
"""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import compare
import fitness
import genmatch

MEASURES = ["pvalues", "mean_difference", "t_pvalue", "smd", "ks", "ks_pvalue", "hellinger"]
# The paper's least RMSE in each design, and each measure's percentage above it: Tables 1 and B3.
PAPER = {
    "linear": (
        [0.049, 0.064, 0.160, 0.215, 0.264, 0.292],
        [
            [3.33, 7.09, 18.68, 17.14, 17.36, 14.16],
            [2.09, 3.58, 9.18, 5.51, 3.01, 0.79],
            [86.33, 41.39, 22.75, 17.67, 17.09, 13.87],
            [2.40, 3.21, 10.25, 7.05, 5.79, 3.87],
            [2.06, 2.67, 5.56, 3.28, 3.01, 2.83],
            [10.80, 11.66, 22.76, 17.68, 17.36, 14.16],
            [0, 0, 0, 0, 0, 0],
        ],
    ),
    "nonlinear": (
        [0.050, 0.064, 0.163, 0.315, 0.295, 0.248],
        [
            [3.06, 6.41, 21.61, 10.57, 18.56, 23.42],
            [1.95, 3.36, 11.94, 4.14, 4.42, 2.36],
            [33.04, 20.34, 26.14, 10.94, 18.24, 22.77],
            [2.22, 3.00, 13.06, 5.09, 7.36, 7.61],
            [1.97, 2.51, 6.87, 2.56, 3.69, 5.27],
            [10.15, 10.54, 26.19, 10.90, 18.56, 23.42],
            [0, 0, 0, 0, 0, 0],
        ],
    ),
}
# The same for absolute bias: Tables 1 and B2.
PAPER_BIAS = {
    "linear": (
        [6e-6, 0.001, 0.060, 0.111, 0.151, 0.203],
        [
            [1520.36, 191.28, 1.96, 0.37, 0.68, 0.41],
            [15064.89, 2.02, 3.79, 6.27, 4.53, 0],
            [907548.68, 2595.88, 0.12, 0.52, 0, 0.25],
            [14990.22, 0, 3.02, 4.88, 3.50, 0.38],
            [3980.80, 70.83, 10.23, 8.84, 2.66, 0.50],
            [14484.66, 177.41, 0, 0, 0.68, 0.41],
            [0, 145.66, 14.44, 10.69, 4.77, 1.07],
        ],
    ),
    "nonlinear": (
        [0.001, 0.004, 0.001, 0.261, 0.204, 0.139],
        [
            [0, 0, 3709.88, 1.46, 8.04, 14.57],
            [58.46, 43.42, 2942.43, 1.32, 3.96, 1.99],
            [1734.61, 178.28, 4313.87, 1.66, 7.36, 13.34],
            [61.72, 42.59, 3164.11, 1.35, 5.24, 6.41],
            [28.32, 34.55, 1562.09, 1.06, 1.88, 4.10],
            [25.50, 5.92, 4324.99, 1.52, 8.04, 14.57],
            [12.98, 21.28, 0, 0, 0, 0],
        ],
    ),
}


@dataclass(frozen=True)
class Unweighted:
    """A custom fitness on the batch path: a built-in measure that ignores the pairs' weights."""

    name: str

    def bind(self, covariates):
        loss = fitness.MEASURES[self.name].bind(covariates)

        def of_rows(matchings):
            starts, treated, weights = matchings.treated
            return loss(
                fitness.Matchings.from_pairs(
                    starts, treated, matchings.controls.rows, np.ones_like(weights)
                )
            )

        return of_rows


def beside_the_paper(tables, statistic, surface):
    """A row per measure and a column per design, each cell as paper / weighted / unweighted."""
    least, excess = (PAPER if statistic == "rmse" else PAPER_BIAS)[surface]
    designs = [f"frolich-{number}-{surface}" for number in range(1, 7)]
    ours = [
        table[f"{statistic}_unadjusted"].unstack(0).loc[MEASURES, designs].abs()
        for table in tables.values()
    ]
    cells = np.stack([least * (1 + np.array(excess) / 100), *ours], axis=2)
    text = [
        [" / ".join(f"{value:.3f}".lstrip("0") for value in cell) for cell in row] for row in cells
    ]
    return pd.DataFrame(text, pd.Index(MEASURES, name="measure"), range(1, 7))


def main(folder=Path(), replications=500, n_jobs=-1):
    tables = {}
    for label, measures in (("weighted", MEASURES), ("unweighted", map(Unweighted, MEASURES))):
        started = time.perf_counter()
        tables[label] = compare.simulate(
            "frolich",
            list(measures),
            replications=replications,
            baselines=[],
            basis="standardized",
            tie_tolerance="search",
            max_evaluations=66,
            estimate_options={"bias_adjust": False},
            checkpoint=folder / f"balance_study_{label}.jsonl",
            n_jobs=n_jobs,
        ).table
        errors = tables[label][["rmse_mcse", "bias_mcse"]].max().round(4).to_dict()
        seconds, n_failed = time.perf_counter() - started, tables[label]["n_failed"].sum()
        print(f"{label}: {seconds:.0f} s, {n_failed} failed, largest errors {errors}")
    for statistic in ("rmse", "bias"):
        for surface in PAPER:
            print(f"\n{statistic}, {surface} outcome: paper / weighted / unweighted\n")
            print(genmatch.to_markdown(beside_the_paper(tables, statistic, surface)))
    return tables


if __name__ == "__main__":
    main()
