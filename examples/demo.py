"""The classic test: does matching to a survey find what the experiment found?

`make demo` runs `genmatch run --example lalonde-cps --out demo`, and then this.
"""

import json
from pathlib import Path

import genmatch


def raw_difference(data):
    return data.groupby("treat")["re78"].mean().diff().iloc[-1]


def main(folder=Path("demo")):
    record = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    answers = {
        "Raw difference from the survey's men": raw_difference(genmatch.datasets.lalonde_cps()),
        "genmatch, with the survey's men": record["effect"]["estimate"],
        "The randomised experiment": raw_difference(genmatch.datasets.lalonde()),
    }
    print("\nThe effect of job training on earnings in 1978, in dollars")
    for label, dollars in answers.items():
        print(f"  {label:<38}{dollars:>7,.0f}")
    print(f"The report is {folder / 'report.html'}.")
    return list(answers.values())


if __name__ == "__main__":
    main()
