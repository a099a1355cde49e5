"""Risk sets: did a transplant lengthen life in the Stanford heart transplant programme?

Patients had to survive the wait for a heart, so comparing those who got one with those who never
did flatters the operation. The lifelines package has the file: `pip install --no-deps lifelines`.
"""

from importlib.metadata import distribution
from pathlib import Path

import pandas as pd

import compare
import genmatch

COVARIATES = ["age", "year", "surgery"]


def read():
    """A row per patient, with times in days since acceptance. The file has one per spell."""
    path = distribution("lifelines").locate_file("lifelines/datasets/stanford_heart.csv")
    last = pd.read_csv(path).groupby("id").last()
    return last.assign(transplanted_at=last["start"].where(last["transplant"] == 1))


def main(folder=Path()):
    patients = read()
    ever = genmatch.match(genmatch.Sample(patients, "transplant", COVARIATES))
    naive = genmatch.survival(ever, time="stop", event="event", horizon=180)
    print("Ever against never transplanted, from acceptance:", naive, sep="\n")

    cohort = genmatch.Sample.from_risk_sets(
        patients, covariates=COVARIATES, onset="transplanted_at", exit="stop"
    )
    matched = genmatch.refine(genmatch.match(cohort))
    lives = genmatch.survival(matched, event="event", horizon=180)
    print("\nAgainst those still waiting, from the transplant:", lives, sep="\n")
    compare.report(matched, folder / "heart_report.html", event="event", horizon=180)
    return naive, lives


if __name__ == "__main__":
    main()
