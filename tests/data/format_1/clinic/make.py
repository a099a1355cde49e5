"""What wrote this folder's files, under release 0.1: never run it again over them.

With that release's checkout on PYTHONPATH, run it in an empty folder with a neutral name, since
run records of that release hold the data file's absolute path.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import compare
import genmatch

STAGES = ["early", "middle", "late"]
PLAIN = ["age", "score", "site"]
WEIGHTS = {"age": 4.0, "score": 0.5}
SEARCH = {"max_evaluations": 200, "seed": 3}
CHECKPOINTED = {
    "caliper": {"age": 1.5},
    "raw_caliper": {"visit": 400},
    "exact": ["smoker"],
    "max_evaluations": 600,
    "seed": 5,
}
STUDY = {
    "design": "frolich-2-linear",
    "measures": ["smd"],
    "n": 60,
    "seed": 4,
    "n_jobs": 1,
    "max_evaluations": 100,
    "estimate_options": {"bias_adjust": False, "variance_neighbors": 2, "level": 0.9},
}
COMMANDS = {
    "variance_neighbors": "--covariates age,score,site,visit --no-replace --variance-neighbors 2",
    "tie_tolerance": "--covariates age,score,stage --no-replace --tie-tolerance 0.01",
    "constrained": "--covariates age,income,site,visit --missing drop --sample-weights survey "
    "--caliper age=1.5 --raw-caliper visit=400 --exact smoker --common-support --propensity",
    "formula": "--formula treat~age+I(age**2)+income+site --missing indicator --design propensity "
    "--caliper 0.5",
    "full": "--covariates smoker,site --design full",
    "coarsened": "--covariates age,smoker --design coarsened --estimand ATE",
}


def read(path):
    data = pd.read_csv(path, dtype={"person": str}, parse_dates=["visit"]).set_index("person")
    return data.astype({"stage": pd.CategoricalDtype(STAGES, ordered=True)})


def samples(data):
    """A maker of each sample, by name."""

    def of(covariates, **options):
        return lambda: genmatch.Sample(data, "treat", covariates, **options)

    formula = "treat ~ age + I(age^2) + age:score + np.log(survey) + site"
    return {
        "plain": of(PLAIN),
        "kinds": of(["age", "visit", "site", "stage", "smoker"], balance=["score", "age:score"]),
        "dropped": of(["age", "income", "region"], missing="drop"),
        "marked": of(["age", "income", "region"], missing="indicator"),
        "weighted": of(PLAIN, sample_weights="survey"),
        "scored": of(PLAIN, propensity=True),
        "tied": of(["smoker", "site"]),
        "formula": lambda: genmatch.Sample.from_formula(formula, data),
    }


def mean_gaps(pairs):
    return np.average(np.abs(pairs.treated - pairs.controls), axis=0, weights=pairs.weights)


def cases(data):
    """Each case's sample, function and options."""
    treated, controls = (data.index[data["treat"] == level] for level in (1, 0))
    forbidden = [(one, other) for one in treated[:3] for other in controls[:25]]
    calipers = {"caliper": {"age": 0.8}, "raw_caliper": {"visit": 300}, "exact": ["smoker"]}
    match, search = genmatch.match, genmatch.search
    return {
        "nearest": ("kinds", match, {"n_matches": 2}),
        "nearest_constrained": ("kinds", match, calipers),
        "nearest_forbidden": ("plain", match, {"forbidden": forbidden, "common_support": True}),
        "nearest_one_caliper": ("plain", match, {"caliper": 1.0, "estimand": "ATC"}),
        "nearest_cholesky": ("formula", match, {"basis": "cholesky", "metric_weights": {"age": 4}}),
        "nearest_dropped": ("dropped", match, {"replace": False, "seed": 2}),
        "nearest_marked": ("marked", match, {"estimand": "ATE", "exact": ["stage"]}),
        "nearest_weighted": ("weighted", match, {"basis": "standardized", "tie_tolerance": 0.3}),
        "nearest_tied": ("tied", match, {"replace": False, "seed": 7}),
        "nearest_in_order": ("scored", match, {"replace": False, "order": "data"}),
        "genetic": ("scored", search, {"fitness": "ks", "common_support": True, **SEARCH}),
        "genetic_full_matrix": ("kinds", search, {"full_matrix": True, **SEARCH}),
        "genetic_tie_radius": ("weighted", search, {"tie_tolerance": "search", **SEARCH}),
        "genetic_own_fitness": ("formula", search, {"fitness": mean_gaps, **SEARCH}),
        "propensity": ("plain", genmatch.match_propensity, {"caliper": 0.2}),
        "propensity_own_score": ("scored", genmatch.match_propensity, {"raw_caliper": 0.05}),
        "propensity_weighted": ("weighted", genmatch.match_propensity, {"replace": False}),
        "exact": ("tied", genmatch.match_exact, {"estimand": "ATE"}),
        "exact_on": ("weighted", genmatch.match_exact, {"on": ["stage", "smoker"]}),
        "coarsened": ("plain", genmatch.match_coarsened, {"bins": {"age": [40, 55], "score": 2}}),
        "coarsened_sturges": ("marked", genmatch.match_coarsened, {}),
        "coarsened_median": ("plain", genmatch.match_coarsened, {"bins": "median"}),
        "optimal": ("kinds", genmatch.match_optimal, {"exact": ["smoker"]}),
        "optimal_two": (
            "plain",
            genmatch.match_optimal,
            {"n_matches": 2, "metric_weights": WEIGHTS},
        ),
        "full": ("weighted", genmatch.match_full, {"caliper": {"age": 0.5}, "estimand": "ATE"}),
        "full_tied": ("tied", genmatch.match_full, {}),
    }


def write_data(path, n=96):
    random = np.random.default_rng(11)
    age, score = random.integers(25, 70, n), random.normal(size=n).round(2)
    treat = np.zeros(n, dtype=int)
    treat[np.argsort(age / 30 + score / 3 + random.logistic(size=n))[-30:]] = 1
    columns = {
        "person": [f"{number:04d}" for number in random.permutation(500)[:n]],
        "treat": treat,
        "age": age,
        "score": score,
        "income": np.where(random.random(n) < 0.1, np.nan, random.integers(10, 90, n) * 500),
        "visit": pd.Timestamp("2019-03-01") + pd.to_timedelta(random.integers(0, 900, n), "D"),
        "site": random.choice(["north", "south", "west"], n),
        "region": random.choice(["rural", "urban", ""], n, p=[0.45, 0.45, 0.1]),
        "stage": random.choice(STAGES, n),
        "smoker": random.integers(0, 2, n),
        "survey": random.choice([0.5, 1, 1.5, 3], n),
        "y": (2 * treat + age / 10 + score + random.normal(size=n)).round(2),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def summary(matched):
    effect = genmatch.estimate(matched, "y", bias_adjust=True)
    return {
        "weights": matched.weights.round(9).tolist(),
        "dropped": sorted(matched.dropped.index),
        "estimate": effect.estimate,
        "se": effect.se,
    }


def write_checkpoint(sample):
    n_late = 0

    def stop_half_way(share, *_):
        nonlocal n_late
        n_late += share > 0.35
        if n_late == 1:
            time.sleep(1)  # so that a save falls due
        if n_late == 2:
            raise KeyboardInterrupt

    genmatch.search(sample, **CHECKPOINTED, checkpoint="half.npz", progress=stop_half_way)
    whole = genmatch.search(sample, **CHECKPOINTED)
    return {
        "loss": whole.loss,
        "metric_weights": whole.metric_weights.tolist(),
        "n_evaluations": whole.n_evaluations,
        **summary(whole.match),
    }


def main():
    write_data("clinic.csv")
    data = read("clinic.csv")
    with open("records.jsonl", "w") as lines:
        for name, (sample, function, options) in cases(data).items():
            result = function(samples(data)[sample](), **options)
            facts = summary(getattr(result, "match", result))
            line = {"name": name, "sample": sample, "record": genmatch.record(result), **facts}
            lines.write(json.dumps(line) + "\n")
    for name, flags in COMMANDS.items():
        named = "" if "--formula" in flags else "--treatment treat"
        budget = "" if "--design" in flags else "--max-evaluations 200"
        words = f"run clinic.csv {named} --id person --outcome y {flags} {budget} --json".split()
        printed = subprocess.check_output([sys.executable, "-m", "genmatch_cli", *words])
        Path(f"run_{name}.json").write_text(json.dumps(json.loads(printed)) + "\n")
    compare.simulate(**STUDY, replications=2, checkpoint="half.jsonl")
    finished = {
        "search": write_checkpoint(samples(data)["kinds"]()),
        "study": compare.simulate(**STUDY, replications=3)
        .replications[["estimate", "se"]]
        .to_dict("list"),
    }
    Path("finished.json").write_text(json.dumps(finished) + "\n")


if __name__ == "__main__":
    main()
