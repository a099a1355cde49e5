"""RMSE and coverage of search, refine and estimate, beside the linear adjustment and three rivals."""

import argparse
import json
import warnings
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import genmatch
from benchmarks.accuracy.designs import HELD_OUT
from benchmarks.accuracy.fresh import FRESH
from benchmarks.accuracy.rivals import RIVALS
from benchmarks.accuracy.tuning import TUNING

SETS = {"held out": HELD_OUT, "fresh": FRESH, "tuning": TUNING}
DESIGNS = {name: (part, draw) for part, designs in SETS.items() for name, draw in designs.items()}
# The outcome without treatment is linear in the covariates as they are given.
LINEAR = {
    "Setoguchi A", "Hainmueller 1", "heterogeneous", "20 treated", "Kang-Schafer, true covariates",
    "Setoguchi G", "t noise", "poor overlap", "25 controls", "informative weights", "40 clusters",
    "30 sites", "35 controls", "strong selection", "skewed line", "25 covariates",
    "weights on a covariate", "register", "survey", "40 villages", "60 covariates on 80 rows",
}  # fmt: skip
RATIOS = ["linear", *RIVALS, "search"]


def replicate(name, estimand, replication, evaluations):
    """A row per method. `default` is refined, `search` is not, and `plain` is `match`."""
    generator = np.random.default_rng([crc32(name.encode()), replication])
    data, covariates, att = DESIGNS[name][1](generator)
    truth = data.attrs.get(estimand, att)
    sampling = {"sample_weights": "w", "cluster": "school"}
    sampling = {option: column for option, column in sampling.items() if column in data}
    rules = {"estimand": estimand, "exact": "site" if "site" in data else None}
    with warnings.catch_warnings(action="ignore"):
        sample = genmatch.Sample(data, "t", covariates, **sampling)
        found = genmatch.search(sample, **rules, max_evaluations=evaluations, n_jobs=1)
        effects = {
            "default": genmatch.estimate(genmatch.refine(found), "y"),
            "plain": genmatch.estimate(genmatch.match(sample, **rules), "y"),
        }
        if estimand == "ATT":
            effects["search"] = genmatch.estimate(found, "y")
            effects["linear"] = genmatch.estimate(found, "y", bias_adjust=True)
    rows = {
        method: {
            "error": effect.estimate - truth,
            "se": effect.se,
            "covers": float(effect.ci[0] <= truth <= effect.ci[1]),
        }
        for method, effect in effects.items()
    }
    if estimand == "ATT":
        x = sample.covariates.values
        if "site" in data:
            x = np.hstack([x, pd.get_dummies(data["site"])])
        arrays = x, sample.treated, data["y"].to_numpy(), sample.weights
        rows |= {method: {"error": rival(*arrays) - truth} for method, rival in RIVALS.items()}
    key = {"design": name, "estimand": estimand, "replication": replication}
    return [{**key, "method": method, **row} for method, row in rows.items()]


def rmse_ratios(results):
    """The default's RMSE over each other method's, with the paired standard error of its log."""
    squares = results.query("estimand == 'ATT'").pivot(
        index=["design", "replication"], columns="method", values="error"
    ).pow(2)  # fmt: skip
    by_design = squares.groupby("design")
    rmse, shares = np.sqrt(by_design.mean()), squares / by_design.transform("mean")
    errors = shares[RATIOS].sub(shares["default"], axis=0).groupby("design").sem() / 2
    return rmse["default"], rmse[RATIOS].rdiv(rmse["default"], axis=0), errors


def report(results):
    rmse, ratios, errors = rmse_ratios(results)
    ours = results[results["method"].isin(["default", "plain"])]
    cells = ours.groupby(["design", "method", "estimand"])
    coverage = 100 * cells["covers"].mean().unstack(["method", "estimand"])
    spread = (cells["se"].mean() / cells["error"].std()).unstack(["method", "estimand"])
    counts = cells.size().xs("default", level="method").unstack()
    for part, designs in SETS.items():
        names = [name for name in designs if name in rmse.index]
        if not names:
            continue
        for title, table in {
            "replications": counts,
            "RMSE, and its ratio to the others' (ATT)": ratios.assign(RMSE=rmse),
            "percent coverage": coverage.round(1),
            "mean standard error over the estimates' SD": spread,
        }.items():
            print(f"\n{part}: {title}\n{table.loc[names].round(3).to_string()}")
    for parts in (["held out", "fresh"], ["tuning"]):
        names = ratios.index[[DESIGNS[name][0] in parts for name in ratios.index]]
        if names.empty:
            continue
        is_linear = names.isin(LINEAR)
        print(f"\n{' and '.join(parts)}: geometric mean RMSE ratios (Monte Carlo error)")
        for kind, own in {
            "all": names,
            "curved": names[~is_linear],
            "linear": names[is_linear],
        }.items():
            means = np.exp(np.log(ratios.loc[own]).mean())
            mcse = means * np.sqrt((errors.loc[own] ** 2).sum()) / max(len(own), 1)
            print(f"{kind:8}", *(f"{one} {means[one]:.3f} ({mcse[one]:.3f}) " for one in RATIOS))
        print(coverage.loc[names].agg(["mean", "min"]).round(1).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--evaluations", type=int, default=2000, help="for each search")
    parser.add_argument("--only", nargs="+", default=DESIGNS, help="names of designs, or of sets")
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--store", type=Path, help="a file to add to, and to resume from")
    arguments = parser.parse_args()
    store = arguments.store
    lines = store.read_text().splitlines() if store and store.exists() else []
    runs = list(map(json.loads, lines))
    done = {(run[0]["design"], run[0]["estimand"], run[0]["replication"]) for run in runs}
    tasks = (
        delayed(replicate)(name, estimand, replication, arguments.evaluations)
        for replication in range(arguments.replications)
        for name, (part, _) in DESIGNS.items()
        for estimand in ("ATT", "ATC", "ATE")
        if {name, part} & set(arguments.only) and (name, estimand, replication) not in done
    )
    for run in Parallel(n_jobs=arguments.n_jobs, return_as="generator")(tasks):
        runs.append(run)
        if store:
            with store.open("a") as stream:
                print(json.dumps(run), file=stream)
    report(pd.DataFrame([row for run in runs for row in run]))


if __name__ == "__main__":
    main()
