"""Writes this folder's files. Run it here, with release 0.2.0 installed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

import genmatch

TERMS = (
    "I(age^2) + I((age > 35) & (sex == 1)) + poly(y, 2):sex + factor(arm) + I(death.fillna(0)) "
    "+ log(last, 2) + bs(age, df=4) + scale(last) + ifelse(died, last, 0)"
)
RUNS = {
    "drug": "--treatment drug --outcome y",
    "arm": "--treatment arm --time ifelse(died,death,last) --event sex --missing drop",
}

if __name__ == "__main__":
    rng, n = np.random.default_rng(0), 80
    data = pd.DataFrame({name: rng.integers(0, 2, n) for name in ("drug", "arm", "sex", "died")})
    data["age"], data["last"] = rng.integers(20, 50, n), rng.integers(1, 90, n)
    data["death"] = data["last"].where(data["died"] == 1)
    data["y"] = (rng.normal(size=n) + 2 * (data["drug"] == 0)).round(2)
    labels = {"drug": {0: "Drug", 1: "Placebo"}, "arm": {0: "Treated", 1: "Control"}}
    pyreadstat.write_sav(data, "trial.sav", variable_value_labels=labels)
    for name, flags in RUNS.items():
        command = f"-m genmatch_cli run trial.sav --covariates age --design nearest --json {flags}"
        run = subprocess.run([sys.executable, *command.split()], capture_output=True, check=True)
        Path(f"{name}.json").write_text(json.dumps(json.loads(run.stdout)) + "\n")
    data = pyreadstat.read_sav("trial.sav")[0]
    terms = genmatch.Sample.from_formula(f"drug ~ {TERMS}", data, missing="indicator")
    cut = genmatch.match_coarsened(genmatch.Sample(data, "drug", ["age", "sex"]), [30, 40])
    records = {"formula": TERMS, "terms": genmatch.record(genmatch.match(terms))}
    Path("records.json").write_text(json.dumps(records | {"cut": genmatch.record(cut)}) + "\n")
