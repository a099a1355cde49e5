"""Writes the files beside it. Run from this folder, with release 0.2.0 installed."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyreadstat

DATA = pd.DataFrame({"treat": [1, 0, 0] * 4, "x": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]})
DAYS = DATA["x"].to_numpy()[::-1] + 21_940.0
RDS = "../../r_files/declared.rds"
RUNS = {
    "stacked": "stacked.csv --covariates x --exact _mj --design nearest",
    "stata": "days.dta --covariates shown,day --design coarsened --bins shown=1,day=2020-01-30",
    "codes": f"{RDS} --covariates pay --design nearest",
    "zone": f"{RDS} --covariates seen --design coarsened --bins seen=2020-02-01",
}

if __name__ == "__main__":
    DATA.assign(_mj=[1] * 6 + [2] * 6).to_csv("stacked.csv", index=False)
    formats = {"shown": "%tdDD/NN/CCYY", "day": "%td"}
    pyreadstat.write_dta(DATA.assign(shown=DAYS, day=DAYS), "days.dta", variable_format=formats)
    for name, words in RUNS.items():
        command = [sys.executable, "-m", "genmatch_cli", "run", "--treatment", "treat", "--json"]
        Path(f"{name}.json").write_bytes(subprocess.check_output([*command, *words.split()]))
