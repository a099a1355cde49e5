"""Large samples: time, peak memory and the time limit, each in a fresh process."""

import frontier
import genmatch
from benchmarks.data import synthetic
from benchmarks.measuring import Targets, isolated, timed


def warm_up():
    sample = synthetic(500).sample()
    genmatch.estimate(timed(genmatch.search, sample, max_evaluations=100)[1].match, "y")


def default_search():
    warm_up()
    sample = synthetic(100_000, seed=2).sample()
    seconds, result = timed(genmatch.search, sample)
    plain = genmatch.match(sample).balance()["smd"].abs().max()
    return seconds, result.loss[0] / plain


def one_match(study):
    warm_up()
    return timed(lambda: genmatch.estimate(genmatch.match(study.sample()), "y"))[0]


def million_row_match():
    return one_match(synthetic(1_000_000, seed=2))


def massive_ties():
    return one_match(synthetic(100_000, 0, 5))


def million_row_frontier(measure):
    sample = synthetic(1_000_000, seed=2).sample()
    return timed(lambda: frontier.compute(sample, measure).table)[0]


def limited_search(n_rows, limit):
    warm_up()
    sample = synthetic(n_rows, seed=2).sample()
    return timed(genmatch.search, sample, time_limit=limit, max_evaluations=10**9, stall=None)[0]


def main():
    targets = Targets()
    (seconds, share), peak = isolated(default_search)
    targets.at_most("default search, 100,000 rows: seconds", seconds, 300)
    targets.at_most("  peak MB", peak, 2_000)
    targets.at_most("  largest SMD as a share of Mahalanobis matching's", share, 0.5)
    seconds, peak = isolated(million_row_match)
    targets.at_most("match and standard error, 1,000,000 rows: seconds", seconds, 60)
    targets.at_most("  peak MB", peak, 4_000)
    targets.at_most(
        "the same with five binary covariates, 100,000 rows: seconds", isolated(massive_ties)[0], 10
    )
    for measure in ("ami", "l1"):
        seconds, peak = isolated(million_row_frontier, measure)
        targets.at_most(f"{measure} frontier, 1,000,000 rows: seconds", seconds, 120)
        targets.at_most("  peak MB", peak, 2_000)
    for n_rows, limit in ((500, 1), (10_000, 2), (100_000, 5), (1_000_000, 40)):
        seconds, _ = isolated(limited_search, n_rows, limit)
        targets.at_most(
            f"a limit of {limit} s, {n_rows:,} rows: share off", abs(seconds / limit - 1), 0.1
        )
    targets.show()


if __name__ == "__main__":
    main()
