"""From a raw Stata file to a report: quitting smoking, weight gain and death in NHEFS.

The NHANES I Epidemiologic Follow-up Study saw 1,629 smokers in 1971 and again in 1982, and
recorded their deaths from 1983 to 1992. The causaldata package has its file.
"""

from importlib.resources import files
from pathlib import Path

import pandas as pd

import compare
import genmatch

LABELS = {
    "sex": "Sex",
    "race": "Race",
    "age": "Age in 1971",
    "education": "Education",
    "smokeintensity": "Cigarettes a day",
    "smokeyrs": "Years of smoking",
    "exercise": "Exercise",
    "active": "Daily activity",
    "wt71": "Weight in 1971, kg",
}
START, END = pd.Timestamp("1983-01-01"), pd.Timestamp("1993-01-01")
FOLLOW_UP = {"time": "years", "event": "death", "horizon": 9}
OUTCOMES = {"weight gain, kg": "wt82 - wt71"}


def read():
    data = pd.read_stata(files("causaldata") / "nhefs" / "nhefs.dta").set_index("seqn")
    parts = {"year": 1900 + data["yrdth"], "month": data["modth"], "day": data["dadth"]}
    left = pd.to_datetime(pd.DataFrame(parts).dropna()).reindex(data.index).fillna(END)
    data["years"] = (left - START) / pd.Timedelta(days=365.25)
    data["sex"] = data["sex"].astype(int).map({0: "men", 1: "women"})
    return data.astype(dict.fromkeys(["race", "education", "exercise", "active"], "category"))


def main(folder=Path(), **search_options):
    # With interactions, the search and the refinement balance each sex by itself.
    within = [f"sex:{name}" for name in LABELS if name != "sex"]
    sample = genmatch.Sample(read(), "qsmk", list(LABELS), balance=within, labels=LABELS)
    matched = genmatch.refine(genmatch.search(sample, exact=["sex"], **search_options))

    lives = genmatch.survival(matched, **FOLLOW_UP)
    gains = genmatch.effects(matched, OUTCOMES, by="sex")
    print(matched.table_one(), lives, gains.T, sep="\n\n")
    compare.report(matched, folder / "nhefs_report.html", outcome=OUTCOMES, by="sex", **FOLLOW_UP)
    return lives, gains


if __name__ == "__main__":
    main()
