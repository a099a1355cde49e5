"""Processor seconds for one default estimate, after a matching on the propensity score."""

import time
import warnings

import genmatch
from benchmarks.data import cohort, nsw, synthetic

STUDIES = {
    "NSW": (nsw, 1),
    "1,000 rows": (lambda: synthetic(1_000), 1),
    "Cohort": (cohort, 5),
    "1,000,000 rows": (lambda: synthetic(1_000_000), 30),
}


def main():
    warnings.simplefilter("ignore")
    genmatch.estimate(genmatch.match(nsw().sample()), "re78")
    for name, (load, target) in STUDIES.items():
        study = load()
        sample = study.sample(propensity=True)
        for estimand in ("ATT", "ATE"):
            matched = genmatch.match_propensity(sample, estimand=estimand)
            start = time.process_time()
            genmatch.estimate(matched, study.outcome)
            seconds = time.process_time() - start
            print(f"{name}, {estimand}: {seconds:.3f} s, {'met' if seconds < target else 'MISSED'}")


if __name__ == "__main__":
    main()
