"""A panel: did the castle-doctrine laws, which widen the right to self-defence, change homicide?

Between 2000 and 2010, 21 of the 50 US states adopted one. The causaldata package has the file.
"""

from importlib.resources import files
from pathlib import Path

import pandas as pd

import compare
import genmatch

LEADS = range(-4, 3)


def main(folder=Path(), **search_options):
    states = pd.read_stata(files("causaldata") / "castle" / "castle.dta")
    panel = genmatch.Sample.from_panel(
        states,
        unit="sid",
        time="year",
        treatment="post",
        covariates=["l_homicide", "poverty", "unemployrt"],
        lags=2,
        labels={"post": "the law", "l_homicide": "log homicide rate"},
    )
    matched = genmatch.refine(genmatch.search(panel, **search_options))
    study = genmatch.event_study(matched, "l_homicide", leads=LEADS)
    print(study)
    compare.report(matched, folder / "castle_report.html", outcome="l_homicide", leads=LEADS)
    return study


if __name__ == "__main__":
    main()
