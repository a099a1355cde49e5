"""Coverage of `survival` under curved confounding, with and without censoring by the covariates.

python -m benchmarks.survival [replications] [rows]
"""

import sys
import warnings
from zlib import crc32

import numpy as np
import pandas as pd
from scipy import optimize, special

import frontier
import genmatch

COVARIATES, HORIZON, END = ["age", "dose", "marker", "sex", "noise"], 2.0, 4.0
ESTIMATES = "hazard_ratio", "risk_difference", "rmst_difference"
MATCHINGS = {
    "default": lambda sample: genmatch.refine(
        genmatch.search(sample, max_evaluations=1000, n_jobs=1)
    ),
    "match": genmatch.match,
    "no replacement": lambda sample: genmatch.match(sample, replace=False),
    "frontier.best": lambda sample: frontier.best(sample, "smd"),
}
# Each design's conditional hazard ratio, and whether censoring follows the covariates.
DESIGNS = {
    "null": (1.0, False),
    "effect": (0.65, False),
    "null, censoring by covariates": (1.0, True),
    "effect, censoring by covariates": (1.5, True),
}


def cohort(generator, n_rows, ratio, is_informative):
    """About 30% treated. A square, a product and a threshold confound, and times are Weibull."""
    age, dose, log_marker, noise = generator.normal(size=(4, n_rows))
    sex, marker = generator.integers(2, size=n_rows), np.exp(0.5 * log_marker)
    curve = 0.45 * (age**2 - 1) + 0.45 * dose * log_marker + 0.4 * (dose > 0.7)
    treat = generator.logistic(size=n_rows) < curve + 0.3 * age + 0.3 * sex - 1.25
    hazard = 0.2 * np.exp(0.8 * curve + 0.25 * age + 0.3 * log_marker + 0.2 * sex)
    untreated = (generator.exponential(size=n_rows) / hazard) ** (1 / 1.3)
    loss = 0.15 * np.exp(is_informative * (0.6 * curve + 0.5 * log_marker + 0.3 * treat))
    leaves = np.minimum(generator.exponential(1 / loss), END)
    treated = untreated / ratio ** (1 / 1.3)
    latent = np.where(treat, treated, untreated)
    columns = dict(zip(COVARIATES, (age, dose, marker, sex, noise), strict=True))
    times = {"treated": treated, "untreated": untreated, "leaves": leaves}
    seen = {"treat": treat, "time": np.minimum(latent, leaves), "event": latent <= leaves}
    return pd.DataFrame(columns | times | seen)


def truths(*design):
    """Among a large cohort's treated. The hazard ratio is Cox's, were their censoring at random."""
    treated = cohort(np.random.default_rng(0), 2_000_000, *design).query("treat")
    grid, both = np.linspace(0, END, 801), treated[["treated", "untreated"]].to_numpy().T
    curves = np.array([1 - np.sort(times).searchsorted(grid) / len(times) for times in both])
    followed = 1 - np.sort(treated["leaves"]).searchsorted(grid[1:]) / len(treated)
    middles, events = (curves[:, 1:] + curves[:, :-1]) / 2, -np.diff(curves) * followed

    def score(log_ratio):
        share = special.expit(log_ratio + np.log(middles[0] / middles[1]))
        return (events[0] - share * events.sum(axis=0)).sum()

    risks, means = (both <= HORIZON).mean(axis=1), np.minimum(both, HORIZON).mean(axis=1)
    return np.exp(optimize.brentq(score, -2, 2)), risks[0] - risks[1], means[0] - means[1]


def main(n_replications=200, n_rows=1000):
    for name, design in DESIGNS.items():
        true, rows = truths(*design), []
        for replication in range(n_replications):
            generator = np.random.default_rng([crc32(name.encode()), replication])
            sample = genmatch.Sample(cohort(generator, n_rows, *design), "treat", COVARIATES)
            for matching, make in MATCHINGS.items():
                matched, row = make(sample), {"matching": matching}
                for adjustment in ("flexible", False):
                    lives = genmatch.survival(
                        matched, time="time", event="event", horizon=HORIZON, bias_adjust=adjustment
                    )
                    for estimate, truth in zip(ESTIMATES, true, strict=True):
                        low, high = getattr(lives, estimate).ci
                        row[estimate if adjustment else f"{estimate}, unadjusted"] = (
                            low < truth < high
                        )
                rows.append(row)
        coverage = 100 * pd.DataFrame(rows).groupby("matching", sort=False).mean()
        print(
            f"\n{name}: percent coverage in {n_replications}\n{coverage.round(1).to_string()}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", genmatch.MatchingWarning)
    main(*map(int, sys.argv[1:]))
