"""Processor time and peak memory of every feature, at one size and at ten times that size.

Each runs in a fresh process, after a run on a tiny sample has loaded its kernels. Searches make
640 evaluations. Name words to run only the features that hold one.
"""

import contextlib
import io
import sys
import tempfile
from functools import partial

import numpy as np

import compare
import fitness
import frontier
import genmatch
from benchmarks.data import synthetic
from benchmarks.measuring import isolated, processor_timed, show
from genmatch_cli.app import app

SIZES = (2_000, 20_000)


def largest_gap(pairs):
    return np.abs(np.average(pairs.treated - pairs.controls, axis=0, weights=pairs.weights)).max()


def searching(**options):
    return lambda study: partial(genmatch.search, study.sample(), max_evaluations=640, **options)


def on_sample(function, *arguments, **options):
    return lambda study: partial(function, study.sample(), *arguments, **options)


def on_match(function, *arguments, design=genmatch.match, **options):
    return lambda study: partial(function, design(study.sample()), *arguments, **options)


def at_one_size(measure, **options):
    def prepare(study):
        sample = study.sample()
        return partial(
            frontier.compute, sample, measure, sizes=int(sample.treated.sum()), **options
        )

    return prepare


def effects(study):
    return partial(frontier.compute(study.sample(), "ami").effects, "y")


def command(name, *options):
    def prepare(study):
        study.data.to_csv("data.csv", index=False)
        columns = (
            "--treatment",
            "treat",
            "--covariates",
            ",".join(study.covariates),
            "--outcome",
            "y",
        )
        return partial(
            app,
            [name, "data.csv", *columns, *options, "--out", "out", "--overwrite"],
            standalone_mode=False,
        )

    return prepare


FEATURES = {
    **{f"search, {name}": searching(fitness=name) for name in fitness.MEASURES},
    "search, refitted hellinger": searching(fitness=fitness.Hellinger(bandwidth="refit")),
    "search, own function": searching(fitness=largest_gap),
    **{
        f"search, {basis}": searching(basis=basis)
        for basis in ("mahalanobis", "standardized", "cholesky")
    },
    "search, full matrix": searching(full_matrix=True),
    "search, tie radius": searching(tie_tolerance="search"),
    "search, 4 matches": searching(n_matches=4),
    "search, no replacement": searching(replace=False),
    "search, calipers": searching(caliper=1.0),
    "search, ATE": searching(estimand="ATE"),
    "search, 50 covariates": searching(),
    "search, heavy ties": searching(),
    "match": on_sample(genmatch.match),
    "match, propensity": on_sample(genmatch.match_propensity),
    "match, coarsened": on_sample(genmatch.match_coarsened, 3),
    "match, optimal with calipers": on_sample(genmatch.match_optimal, caliper=1.5),
    "match, full with calipers": on_sample(genmatch.match_full, caliper=1.5),
    "balance table": on_match(genmatch.Match.balance),
    "estimate, Abadie-Imbens": on_match(genmatch.estimate, "y"),
    "estimate, estimated score": on_match(genmatch.estimate, "y", design=genmatch.match_propensity),
    "estimate, clustered": on_match(
        genmatch.estimate, "y", design=partial(genmatch.match, replace=False)
    ),
    "estimate, subsampling": on_match(genmatch.estimate, "y", method="subsampling"),
    "sensitivity": on_match(
        genmatch.sensitivity, "y", design=partial(genmatch.match, replace=False)
    ),
    **{f"frontier, {name}": on_sample(frontier.compute, name) for name in frontier.MEASURES[:5]},
    "frontier, ami SATT at one size": at_one_size("ami", estimand="SATT"),
    "frontier, disjoint pairs at one size": at_one_size("pair_distance", replace=False),
    **{f"frontier, {name} at one size": at_one_size(name) for name in frontier.MEASURES[5:]},
    "frontier, effects": effects,
    **{f"score, {name}": on_match(compare.score, name) for name in frontier.MEASURES},
    "report": on_match(compare.report, "report.html", outcome="y"),
    "command, run": command("run", "--max-evaluations", "640"),
    "command, frontier": command("frontier"),
    "command, compare": command(
        "compare", "--measures", "smd", "--seeds", "1", "--max-evaluations", "640"
    ),
}


def measure(name, n_rows):
    shape = (30, 20) if "50 covariates" in name else (0, 6) if "heavy ties" in name else (6, 4)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            for size in (120, n_rows):
                seconds, _ = processor_timed(FEATURES[name](synthetic(size, *shape, seed=3)))
        return seconds


def main():
    rows = []
    for name in FEATURES:
        if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
            rows.append({"feature": name})
            for n_rows in SIZES:
                rows[-1][f"s, {n_rows:,} rows"], rows[-1][f"MB, {n_rows:,}"] = isolated(
                    measure, name, n_rows
                )
    show("Seconds and peak memory", rows)


if __name__ == "__main__":
    main()
