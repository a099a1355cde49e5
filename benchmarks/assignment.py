"""Optimal pairs beside SciPy, full matching at scale, and propensity matching beside MatchIt.

MatchIt is timed if `Rscript` is on the path, or named by the environment variable RSCRIPT.
"""

import tempfile
from functools import partial
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import genmatch
from benchmarks.data import poor_overlap, synthetic, with_share
from benchmarks.measuring import RSCRIPT, Targets, isolated, processor_timed, run_r, show, timed

MATCHIT = """
library(MatchIt)
data <- read.csv("{path}")
cat(min(replicate(3, sum(system.time(matchit(treat ~ ., data = data))[1:2]))))
"""


def seconds(function, *arguments, repeats=1, **options):
    """The least CPU time of some calls."""
    return min(processor_timed(function, *arguments, **options)[0] for _ in range(repeats))


def dense(sample):
    values = sample.distance.values
    whitened = values @ np.linalg.cholesky(np.linalg.inv(np.atleast_2d(np.cov(values.T))))
    return linear_sum_assignment(cdist(whitened[sample.treated], whitened[~sample.treated]))


def beside_scipy(targets):
    studies = {
        "800 x 5": synthetic(800, 3, 2, seed=12),
        "2,000 x 8": synthetic(2_000, 5, 3, seed=1),
        "2,600 x 11, 30% treated": with_share(synthetic(2_600, 7, 4, seed=13), 0.3),
        "4,000 x 6, half treated": with_share(synthetic(4_000, 4, 2, seed=2), 0.5),
        "4,000 x 2, half treated": with_share(synthetic(4_000, 2, 0, seed=3), 0.5),
        "10,000 x 3": synthetic(10_000, 3, 0, seed=4),
        "10,000 x 12, 45% treated": with_share(synthetic(10_000, 8, 4, seed=5), 0.45),
        "10,000 x 40": synthetic(10_000, 25, 15, seed=6),
        "12,000 x 7, all binary": synthetic(12_000, 0, 7, seed=7),
        "12,000 x 8, poor overlap": poor_overlap(12_000, seed=8),
        "20,000 x 15": synthetic(20_000, 9, 6, seed=9),
        "10,000 x 1, 30% treated": with_share(synthetic(10_000, 1, 0, seed=14), 0.3),
        "10,000 x 2, 45% treated": with_share(synthetic(10_000, 2, 0, seed=15), 0.45),
    }
    rows = []
    for name, study in studies.items():
        sample = study.sample()
        repeats = 9 if len(sample) < 3_000 else 1
        timed(genmatch.match_optimal, sample)  # Compiles whichever solver this shape needs.
        ours = seconds(genmatch.match_optimal, sample, repeats=repeats)
        theirs = seconds(dense, sample, repeats=repeats)
        rows.append({"data": name, "genmatch": ours, "scipy": theirs})
        least = 2 if len(sample) >= 10_000 else 1 / 1.5
        targets.at_least(f"optimal pairs, {name}: times faster than scipy", theirs / ours, least)
    show("Optimal pairs, CPU seconds", rows)


def at_scale(name, n_columns):
    design = getattr(genmatch, name)
    shape = n_columns - n_columns // 3, n_columns // 3
    timed(design, synthetic(6_000, *shape).sample())
    return seconds(design, synthetic(200_000, *shape, seed=10).sample())


def beside_matchit(targets):
    rows = []
    for n_rows, share in ((20_000, 0.18), (30_000, 0.4), (200_000, 0.18)):
        study = with_share(synthetic(n_rows, 7, 5, seed=11), share)
        match = partial(
            seconds, genmatch.match_propensity, study.sample(), replace=False, repeats=3
        )
        ours = {order: match(order=order) for order in ("closest", "largest")}
        rows.append({"rows": n_rows, "treated": share, **ours, "optimal": match(order="optimal")})
        if RSCRIPT:
            with tempfile.TemporaryDirectory() as folder:
                study.data.drop(columns="y").to_csv(f"{folder}/data.csv", index=False)
                theirs = float(run_r(MATCHIT.format(path=f"{folder}/data.csv")))
            rows[-1]["MatchIt"] = theirs
            for order, taken in ours.items():
                what = f"propensity, {order} first, {n_rows:,}: times faster than MatchIt"
                targets.at_least(what, theirs / taken, 4)
    show("Propensity matching without replacement, logit included, CPU seconds", rows)


def main():
    targets = Targets()
    beside_scipy(targets)
    for name, n_columns in product(("match_optimal", "match_full"), (9, 20)):
        taken, megabytes = isolated(at_scale, name, n_columns)
        targets.at_most(f"{name}, 200,000 x {n_columns}: seconds", taken, 20)
        targets.at_most(f"{name}, 200,000 x {n_columns}: MB", megabytes, 600)
    beside_matchit(targets)
    targets.show()


if __name__ == "__main__":
    main()
