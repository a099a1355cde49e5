"""Whole curves, and the share of scores that are verified. Name parts or data sets to run fewer."""

import sys
from itertools import product

import numpy as np

import compare
import frontier
import genmatch
from benchmarks.data import STUDIES, claims, cohort, nsw
from benchmarks.measuring import Targets, processor_timed, show

MEASURES = ("smd", "ks", "hellinger", "energy")
DATA = STUDIES | {"Cohort": cohort, "Claims": claims}
MOST_SECONDS = {"smd": 0.3, "ks": 3}
RULES = {"none": {}, "caliper": {"caliper": {"propensity_logit": 0.2}}}


def weighted(names, targets):
    for name, measure in product(filter(STUDIES.get, names), MEASURES):
        seconds, curve = processor_timed(
            frontier.compute, DATA[name]().sample(), measure, weighted=True
        )
        lower, upper = curve.table[["lower", "upper"]].to_numpy().T
        step = (upper[1:] - lower[:-1]).max() / np.ptp(upper)
        targets.at_most(
            f"{name}, {measure} weights: seconds", seconds, MOST_SECONDS.get(measure, 15)
        )
        targets.at_most("  largest step, with its bracket, over the range", step, 0.05)


def subsets(names, targets):
    for name, measure in product(filter(STUDIES.get, names), MEASURES):
        sample = DATA[name]().sample()
        seconds, curve = processor_timed(frontier.compute, sample, measure)
        targets.at_most(f"{name}, {measure} subsets: seconds", seconds, 15)
        if measure == "energy":
            tiny = frontier.compute(sample, measure, sizes=[3, 10, 20])
            for sizes, table in (("default sizes", curve.table), ("3, 10 and 20", tiny.table)):
                ratio = (table["upper"] / table["lower"]).max()
                targets.at_most(f"  upper over lower at {sizes}", ratio, 1.5)


def scores(names, targets):
    """Of plain matchings, refined on the measure. Those for `energy` are refined on `smd`."""
    rows = []
    for name, estimand, rule in product(names, ("ATT", "ATE"), RULES):
        _, start = processor_timed(
            genmatch.match, DATA[name]().sample(), estimand=estimand, **RULES[rule]
        )
        for measure in MEASURES:
            refined = genmatch.refine(start, "smd" if measure == "energy" else measure)
            seconds, score = processor_timed(compare.score, refined, measure)
            facts = {fact: getattr(score, fact) for fact in ("value", "lower", "upper", "verified")}
            case = {"data": name, "estimand": estimand, "rule": rule, "measure": measure}
            rows.append({**case, "seconds": seconds, **facts})
        show(name, rows[-len(MEASURES) :])
    targets.at_least("share of scores verified", np.mean([row["verified"] for row in rows]), 0.95)


def main(words):
    targets, parts = Targets(), (weighted, subsets, scores)
    for measure in MEASURES:  # Loads the kernels.
        frontier.compute(nsw().sample(), measure, weighted=True, sizes=250)
    for part in [part for part in parts if part.__name__ in words] or parts:
        part([name for name in DATA if name in words] or list(DATA), targets)
    targets.show()


if __name__ == "__main__":
    main(sys.argv[1:])
