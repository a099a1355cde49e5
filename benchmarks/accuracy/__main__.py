"""RMSE, interval length and coverage of search, refine and estimate, on simulated designs."""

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
from benchmarks.accuracy.tuning import TUNING

SETS = {"held out": HELD_OUT | FRESH, "tuning": TUNING}
DESIGNS = {name: (part, draw) for part, designs in SETS.items() for name, draw in designs.items()}
MATCHINGS = {
    "default": lambda sample, rules: genmatch.refine(
        genmatch.search(sample, **rules, max_evaluations=1000, n_jobs=1)
    ),
    "no search": lambda sample, rules: genmatch.refine(genmatch.match(sample, **rules)),
    "match": lambda sample, rules: genmatch.match(sample, **rules),
}
KEY = ["design", "estimand", "replication"]


def replicate(name, estimand, replication, methods):
    """A row per method. `linear` is the default's matching under the linear adjustment."""
    generator = np.random.default_rng([crc32(name.encode()), replication])
    data, covariates, att = DESIGNS[name][1](generator)
    truth, rows = data.attrs.get(estimand, att), {}
    sampling = {"sample_weights": "w", "cluster": "school"}
    sampling = {option: column for option, column in sampling.items() if column in data}
    rules = {"estimand": estimand, "exact": "site" if "site" in data else None}
    with warnings.catch_warnings(action="ignore"):
        sample = genmatch.Sample(data, "t", covariates, **sampling)
        for method in MATCHINGS.keys() & methods:
            effect = genmatch.estimate(MATCHINGS[method](sample, rules), "y")
            low, high = effect.ci
            covers = float(low <= truth <= high)
            rows[method] = {
                "error": effect.estimate - truth,
                "length": high - low,
                "covers": covers,
            }
            if method == "default":
                rows["linear"] = {"error": effect.linear - truth}
    if "rivals" in methods and estimand == "ATT":
        from benchmarks.accuracy.rivals import RIVALS

        x = sample.covariates.values
        if "site" in data:
            x = np.hstack([x, pd.get_dummies(data["site"])])
        arrays = x, sample.treated, data["y"].to_numpy(), sample.weights
        rows |= {method: {"error": rival(*arrays) - truth} for method, rival in RIVALS.items()}
    key = dict(zip(KEY, (name, estimand, replication), strict=True))
    return [{**key, "method": method, **row} for method, row in rows.items()]


def ratios(results, column, power):
    """By design, the default's root mean power over each method's, and the paired error of its log."""
    values = results.pivot(index=KEY, columns="method", values=column).abs() ** power
    found = {}
    others = values.dropna(axis=1, how="all").columns.difference(["default"])
    for method in others if "default" in values else ():
        both = values[["default", method]].dropna()
        means, shares = (
            both.groupby("design").mean(),
            both / both.groupby("design").transform("mean"),
        )
        found[method, "ratio"] = (means["default"] / means[method]) ** (1 / power)
        found[method, "error"] = (shares["default"] - shares[method]).groupby(
            "design"
        ).sem() / power
    return pd.DataFrame(found)


def report(results):
    for estimand, rows in results.groupby("estimand"):
        print(f"\n{estimand}, {rows['replication'].nunique()} replications")
        coverage = 100 * rows.groupby(["design", "method"])["covers"].mean().unstack().dropna(
            axis=1
        )
        tables = {"coverage": coverage.round(1)}
        for title, column, power in (("RMSE over", "error", 2), ("length over", "length", 1)):
            if (table := ratios(rows, column, power)).empty:
                continue
            tables[title], errors = (table.xs(part, axis=1, level=1) for part in ("ratio", "error"))
            means = np.exp(np.log(tables[title]).mean())
            errors = means * np.sqrt((errors**2).sum()) / len(table)
            print(
                title, *(f"{name}: {means[name]:.3f} ({errors[name]:.3f})" for name in means.index)
            )
        print(pd.concat(tables, axis=1).round(2).to_string())
        print(coverage.agg(["mean", "min"]).round(1).to_string())


def stored(path):
    return list(map(json.loads, path.read_text().splitlines())) if path and path.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--only", nargs="+", default=["held out"], help="designs, or sets of them")
    parser.add_argument("--estimands", nargs="+", default=["ATT", "ATC", "ATE"])
    parser.add_argument("--methods", nargs="+", default=[*MATCHINGS], help="or rivals too")
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--store", type=Path, help="a file to add to, and to resume from")
    parser.add_argument("--beside", type=Path, help="another version's store, to compare with")
    arguments = parser.parse_args()
    runs = stored(arguments.store)
    done = {tuple(run[0][name] for name in KEY) for run in runs}
    tasks = (
        delayed(replicate)(name, estimand, replication, arguments.methods)
        for replication in range(arguments.replications)
        for name, (part, _) in DESIGNS.items()
        for estimand in arguments.estimands
        if {name, part} & set(arguments.only) and (name, estimand, replication) not in done
    )
    for run in Parallel(n_jobs=arguments.n_jobs, return_as="generator")(tasks):
        runs.append(run)
        if arguments.store:
            with arguments.store.open("a") as stream:
                print(json.dumps(run), file=stream)
    others = (row for run in stored(arguments.beside) for row in run if row["method"] == "default")
    rows = [*(row for run in runs for row in run), *(row | {"method": "beside"} for row in others)]
    report(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
