"""Coverage of three-arm contrasts, and their time beside the matchings that they are made of.

python -m benchmarks.arms coverage [replications] [rows]
python -m benchmarks.arms speed [rows]
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import genmatch
from benchmarks.measuring import Targets, show

NAMES = ["a", "b", "c", "d"]
PAIRS = [(1, 0), (2, 0), (2, 1)]


def draw(generator, n):
    """Three confounded arms. The truth is each row's mean outcome, and risk, under each arm."""
    a, b, c = generator.normal(size=(3, n))
    d = generator.integers(2, size=n)
    pull = np.column_stack(
        [np.zeros(n), 0.5 * a - 0.3 * b - 0.2, 0.3 * a + 0.5 * c + 0.4 * d - 0.6]
    )
    arm = (pull + generator.gumbel(size=(n, 3))).argmax(axis=1)
    base = a + 0.5 * b**2 + np.sin(2 * c) + d
    means = np.column_stack([base, base + 1 + 0.5 * a, base + 2 + c * d])
    truth = {"y": means, "event": special.expit(0.6 * means - 1.5)}
    rows = np.arange(n)
    data = pd.DataFrame({"arm": arm, "a": a, "b": b, "c": c, "d": d})
    data["y"] = means[rows, arm] + generator.normal(size=n) * (1 + 0.25 * arm)
    data["event"] = (generator.random(n) < truth["event"][rows, arm]) * 1
    return data, truth


def coverage(replications=500, n=400):
    population, truth = draw(np.random.default_rng(10**6), 2_000_000)
    rows, targets = [], Targets()
    for focal in (None, 2):
        in_target = slice(None) if focal is None else population["arm"].to_numpy() == focal
        means = {outcome: own[in_target].mean(axis=0) for outcome, own in truth.items()}
        found = []
        for seed in range(replications):
            data, _ = draw(np.random.default_rng(seed), n)
            plain = genmatch.Arms(data, "arm", NAMES, focal=focal).match()
            for design, matched, outcome in (
                ("match", plain, "y"),
                ("match", plain, "event"),
                ("refine", plain.refine(), "y"),
            ):
                true = [means[outcome][arm] - means[outcome][versus] for arm, versus in PAIRS]
                table = matched.estimate(outcome).table
                table["covers"] = (table["low"] <= true) & (table["high"] >= true)
                found.append(table.assign(design=design, outcome=outcome))
        target = "everybody" if focal is None else f"arm {focal}"
        for key, own in pd.concat(found).groupby(["design", "outcome", "arm", "versus"]):
            share, what = own["covers"].mean(), "{}, {}, {} versus {}".format(*key)
            rows.append(
                {
                    "target": target,
                    "": what,
                    "covered": own["covers"].sum(),
                    "share": share,
                    "Monte Carlo error": np.sqrt(share * (1 - share) / len(own)),
                    "se / spread": own["se"].mean() / own["estimate"].std(),
                }
            )
            targets.at_least(f"{target}: {what}", share, 0.92)
    show(f"95% intervals in {replications} studies of {n} rows", rows)
    targets.show()


def in_arms(data, focal):
    genmatch.Arms(data, "arm", NAMES, focal=focal).match().estimate("y")


def one_by_one(data, focal):
    for level in {0, 1, 2} - {focal}:
        rows = data if focal is None else data[data["arm"].isin([level, focal])]
        sample = genmatch.Sample(rows.assign(arm=rows["arm"] != level), "arm", NAMES)
        genmatch.estimate(genmatch.match(sample), "y")


def cpu_seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def speed(n=100_000):
    in_arms(draw(np.random.default_rng(0), 5_000)[0], None)  # Loads the kernels.
    data, _ = draw(np.random.default_rng(0), n)
    rows, targets = [], Targets()
    for focal in (None, 2):
        ours, parts = (cpu_seconds(partial(way, data, focal)) for way in (in_arms, one_by_one))
        target = "everybody" if focal is None else f"arm {focal}"
        rows.append({"target": target, "Arms": ours, "its parts": parts})
        targets.at_most(f"{target}: time against its parts", ours / parts, 2)
    show(f"CPU seconds to match and estimate {n:,} rows", rows)
    targets.show()


if __name__ == "__main__":
    warnings.simplefilter("ignore", genmatch.MatchingWarning)
    {"coverage": coverage, "speed": speed}[sys.argv[1]](*map(int, sys.argv[2:]))
