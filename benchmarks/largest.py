"""The largest balanced sample, beside its proven bound: `python -m benchmarks.largest`."""

import warnings
from time import perf_counter

import numpy as np

import frontier
from benchmarks.data import Study, cohort, nhefs, nhefs_wide, nsw, poor_overlap, synthetic


def half_treated(n_rows: int) -> Study:
    study = synthetic(n_rows)
    risk = study.data[study.covariates].mean(axis=1)
    odds = 0.8 * risk / risk.std() + np.random.default_rng(1).logistic(size=n_rows)
    return study._replace(data=study.data.assign(treat=(odds > odds.median()) * 1))


STUDIES = {
    "NSW": nsw,
    "NHEFS": nhefs,
    "NSW+CPS": lambda: nsw(cps=True),
    "NHEFS wide": nhefs_wide,
    "Cohort": cohort,
    "Poor overlap": poor_overlap,
    "20,000 rows, half treated": lambda: half_treated(20_000),
}


def main() -> None:
    warnings.simplefilter("ignore")
    frontier.largest(nsw().sample())
    print("| Data | Pairs | Bound | Seconds |\n|---|--:|--:|--:|")
    for name, study in STUDIES.items():
        sample = study().sample()
        start = perf_counter()
        matched = frontier.largest(sample, "smd", at_most=0.05)
        seconds = perf_counter() - start
        print(f"| {name} | {matched.n_treated:,} | {matched.design.bound:,} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
