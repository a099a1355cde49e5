"""The default `genmatch run` on claims, from a CSV file to the report, in seconds on the clock.

python -m benchmarks.whole [targets] [fresh] [first] [level]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import genmatch
from benchmarks.data import claims
from benchmarks.measuring import Targets, show, timed

# Rows, whether there are 60 covariates, and the share treated; then the most seconds and MB.
TARGETS = {
    (20_000, True, 0.2): (15, None),
    (200_000, True, 0.2): (60, 2_000),
    (2_000_000, False, 0.2): (120, 4_000),
}
FRESH = (35_000, False, 0.45), (90_000, True, 0.07), (600_000, False, 0.1)


def command(study, folder, cache=None):
    """Seconds and peak MB."""
    study.data.round(3).to_csv(path := folder / "claims.csv", index=False)
    words = ["run", path, "--treatment", "treat", "--covariates", ",".join(study.covariates)]
    words += ["--outcome", "y", "--out", folder / "out", "--overwrite"]
    environment = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    started = time.perf_counter()
    run = subprocess.Popen(
        [sys.executable, "-m", "genmatch_cli", *words], env=environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(run.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def product_seconds(study):
    """Of treated by controls in float32, scaled up from at most 2,000 treated units."""
    values = pd.get_dummies(study.data[study.covariates]).to_numpy(np.float32)
    treated, controls = (values[study.data["treat"] == level] for level in (1, 0))
    some, starts = treated[:2_000], range(0, len(controls), 4_000)
    seconds, _ = timed(lambda: [(some @ controls[at : at + 4_000].T).shape for at in starts])
    return seconds * len(treated) / len(some)


def shapes(cases, folder, targets):
    command(claims(12_000, wide=True), folder)  # It compiles the kernels.
    for n_rows, wide, share in cases:
        study = claims(n_rows, 7, wide, share)
        (seconds, peak), product = command(study, folder), product_seconds(study)
        record = json.loads((folder / "out" / "run.json").read_text())
        name = f"{n_rows:,} x {len(study.covariates)}, {share:.0%} treated"
        smd = max(abs(term["smd"]) for term in record["balance"].values())
        row = {"seconds": seconds, "peak MB": peak, "over a product": seconds / product}
        show(name, [row | {"largest SMD": smd, "error": record["effect"]["estimate"] - 1}])
        limits = TARGETS.get((n_rows, wide, share), (None, None))
        for what, most in zip(("seconds", "peak MB"), limits, strict=True):
            if most:
                targets.at_most(f"{name}: {what}", row[what], most)


def first_runs(folder, targets):
    for n_rows, wide in ((500, False), (20_000, True)):
        study, cache = claims(n_rows, 7, wide), folder / f"kernels{n_rows}"
        first, later = (command(study, folder, cache)[0] for _ in range(2))
        show(f"{n_rows:,} rows", [{"first run": first, "later": later}])
        targets.at_most(f"{n_rows:,} rows: a first run over a later one", first / later, 2)


def level(n_rows=10_000, n_replications=20):
    """A search on a fifth of the rows beside one on all, both refined."""
    rows = []
    for seed in range(n_replications):
        study = claims(n_rows, 100 + seed)
        curve = "y = y + 0.002 * (bmi - 27) ** 2 + 0.5 * diabetes * smoker + 0.4 * visits**0.5"
        sample = study._replace(data=study.data.eval(curve)).sample()
        for n_searched in (n_rows // 5, n_rows):
            found = genmatch.search(sample, search_rows=n_searched, max_evaluations=500)
            refined = genmatch.refine(found)
            error = genmatch.estimate(refined, "y").estimate - 1
            worst = refined.balance()[["smd", "ks"]].abs().max()
            size = refined.effective_sizes[1]
            rows.append({"rows": n_searched, **worst, "size": size, "RMSE": error**2})
    table = pd.DataFrame(rows).groupby("rows").mean().eval("RMSE = RMSE**0.5")
    show(f"Means of {n_replications} samples of {n_rows:,}", table.reset_index())


def main(parts):
    targets = Targets()
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        steps = {
            "targets": lambda: shapes(TARGETS, Path(name), targets),
            "fresh": lambda: shapes(FRESH, Path(name), targets),
            "first": lambda: first_runs(Path(name), targets),
            "level": level,
        }
        for part in parts or steps:
            steps[part]()
    targets.show()


if __name__ == "__main__":
    main(sys.argv[1:])
