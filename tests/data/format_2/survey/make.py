"""What wrote this folder's files, under release 0.2: never run it again over them."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import genmatch

COVARIATES = ["site", "score", "age"]
CHECKPOINTED = {"exact": ["sex"], "replace": False, "max_evaluations": 400, "seed": 5}


@dataclass(frozen=True, kw_only=True, eq=False)
class Wrapped(genmatch.Design):
    name = "wrapped"

    def apply(self, sample):
        pairing = genmatch.match_optimal(sample).pairing
        return genmatch.Match.of_pairs(sample, self, pairing.seekers, pairing.partners)

    def describe(self, matched):
        return "We used optimal pairs."


def samples(path):
    data = pd.read_csv(path, index_col="person")
    return {
        "weighted": genmatch.Sample(data, "treat", COVARIATES, sample_weights="survey"),
        "tied": genmatch.Sample(data.set_axis(data.index * 1.0), "treat", ["site", "sex"]),
        "age": genmatch.Sample(data, "treat", ["age"]),
    }


def cases():
    """Each case's sample, and what matches it."""
    match, refine, exact = genmatch.match, genmatch.refine, {"exact": ["sex"]}
    return {
        "nearest": ("weighted", lambda sample: match(sample, estimand="ATE", **exact)),
        "no_strata": ("weighted", match),
        "refined": ("weighted", lambda sample: refine(match(sample, **exact))),
        "full": ("weighted", lambda sample: genmatch.match_full(sample, **exact)),
        "exact": ("weighted", lambda sample: genmatch.match_exact(sample, ["sex", "age"])),
        "float_labels": ("tied", lambda sample: match(sample, replace=False)),
        "refined_score": ("age", lambda sample: refine(genmatch.match_propensity(sample))),
        "wrapped": ("age", Wrapped().apply),
    }


def write_data(path, n=90):
    random = np.random.default_rng(3)
    columns = {
        "person": random.permutation(500)[:n],
        "treat": (random.random(n) < 0.35) * 1,
        "age": random.integers(25, 45, n),
        "score": random.normal(size=n).round(2),
        "site": random.choice(["north", "south", "west"], n),
        "sex": random.integers(0, 2, n),
        "survey": random.lognormal(0, 0.8, n).round(2),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def summary(matched):
    pairs = matched.pairs[["treated", "control"]].astype(int).to_numpy().tolist()
    return {"pairs": pairs, "weights": matched.weights.round(9).tolist()}


def main():
    write_data("survey.csv")
    made, n_late = samples("survey.csv"), 0
    genmatch.register_design(Wrapped)
    with open("records.jsonl", "w") as lines:
        for name, (sample, function) in cases().items():
            matched = function(made[sample])
            line = {"name": name, "sample": sample, "record": genmatch.record(matched)}
            lines.write(json.dumps(line | summary(matched)) + "\n")

    def stop_half_way(share, *_):
        nonlocal n_late
        n_late += share > 0.35
        if n_late == 1:
            time.sleep(1)  # so that a save falls due
        if n_late == 2:
            raise KeyboardInterrupt

    genmatch.search(made["weighted"], **CHECKPOINTED, checkpoint="half.npz", progress=stop_half_way)
    whole = genmatch.search(made["weighted"], **CHECKPOINTED)
    finished = {"metric_weights": whole.metric_weights.tolist(), **summary(whole.match)}
    Path("finished.json").write_text(json.dumps(finished) + "\n")


if __name__ == "__main__":
    main()
