"""Writes this folder's files. Run it here, with release 0.2.0 installed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

RUNS = {
    "precedence": ["--formula=t ~ age + I(age >= 40 | a) + I(a & b == 0)"],
    "power": ["--formula=t ~ (age)^2 + I((k - 2)^2) + np.around(y) + k.isin({1, 2})",
              "--metric-weights=age=2"],
    "level": ["--formula=t ~ age + site + site:k", "--missing=indicator"],
    "arms": ["--formula=arm ~ age + site", "--missing=indicator", "--arms"],
    "outcomes": ["--formula=t ~ age", "--outcome=y,k.cumsum(),k.map({1:2}).fillna(0),np.log(k.values)"],
    "refused": ["--formula=t ~ age + as.numeric(factor(k))"],
}  # fmt: skip

if __name__ == "__main__":
    rng, n = np.random.default_rng(0), 60
    data = pd.DataFrame({name: rng.integers(0, 2, n) for name in "tab"}).assign(
        arm=rng.choice(list("pqr"), n),
        age=rng.integers(20, 60, n),
        k=rng.integers(1, 5, n),
        site=rng.choice(["north", "missing", ""], n),
        y=rng.normal(size=n).round(2),
    )
    data.to_csv("rows.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "genmatch_cli",
        "run",
        "rows.csv",
        "--design=nearest",
        "--json",
    ]
    for name, flags in RUNS.items():
        run = subprocess.run([*command, *flags], capture_output=True, check=True)
        Path(f"{name}.json").write_text(json.dumps(json.loads(run.stdout)) + "\n")
