"""The default `genmatch run` on wide data, and dear searches beside another copy of genmatch.

With no argument, times the command. With the folder of release 0.1.0, compares one thread's CPU time
for the same searches. Name `columns`, `matrix` or `scarce` after the folder to run only those.
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.data import cohort, nhefs_wide, synthetic
from benchmarks.measuring import Targets, timed

SEARCH = """
import json, sys, time, warnings, genmatch, pandas
warnings.simplefilter("ignore")
data, options = pandas.read_parquet(sys.argv[1]), json.loads(sys.argv[2])
genmatch.search(genmatch.Sample(data[:3000], "treat", list(data)[1:]), max_evaluations=4, **options)
sample = genmatch.Sample(data, "treat", list(data)[1:])
started = time.process_time()
genmatch.search(sample, max_evaluations=320, n_jobs=1, **options)
print(time.process_time() - started)
"""


def scarce(n_rows):
    """Nine treated units for every ten controls."""
    study = synthetic(n_rows, seed=3)
    risk = study.data[study.covariates].mean(axis=1)
    odds = 0.8 * risk / risk.std() + np.random.default_rng(3).logistic(size=n_rows)
    return study._replace(data=study.data.assign(treat=(odds > odds.quantile(10 / 19)) * 1))


def beside_release(targets, folder, release, names):
    searches = {
        "columns": (synthetic(20_000, 30, 20, seed=3), {}),
        "matrix": (synthetic(20_000, seed=3), {"full_matrix": True}),
        "scarce": (scarce(5_000), {"replace": False}),
    }
    for name, divisor in product(names or searches, (1, 5)):
        study, options = searches[name]
        study = study._replace(data=study.data[: len(study.data) // divisor])
        study.data[["treat", *study.covariates]].to_parquet(path := folder / "data.parquet")
        command = [sys.executable, "-c", SEARCH, path, json.dumps(options)]
        environment = {**os.environ, "PYTHONPATH": ".", "OPENBLAS_NUM_THREADS": "1"}
        theirs, ours = (
            float(subprocess.check_output(command, cwd=source, env=environment))
            for source in (release, Path(__file__).parents[1])
        )
        what = f"times the release's speed, {name}, {len(study.data):,} rows"
        targets.at_least(what, theirs / ours, 4)


def default_runs(targets, folder):
    for name, study in (("Cohort", cohort()), ("NHEFS wide", nhefs_wide())):
        study.data.to_parquet(path := folder / "data.parquet")
        categories = study.data.select_dtypes("category")
        command = [
            sys.executable, "-m", "genmatch_cli", "run", path, "--treatment", "treat",
            "--covariates", ",".join(study.covariates), "--categorical", ",".join(categories),
            "--outcome", study.outcome, "--missing", study.missing,
            "--out", folder / name, "--json",
        ]  # fmt: skip
        seconds, done = timed(subprocess.run, command, check=True, capture_output=True)
        score = next(one for one in json.loads(done.stdout)["scores"] if "smd" in one["measure"])
        targets.at_most(f"seconds, {name}", seconds, 30)
        targets.at_most(
            f"largest SMD above the bound, {name}", score["value"] - score["lower"], 0.01
        )


def main():
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        if len(sys.argv) > 1:
            beside_release(targets, Path(folder), sys.argv[1], sys.argv[2:])
        else:
            default_runs(targets, Path(folder))
    targets.show()


if __name__ == "__main__":
    main()
