"""Coverage by simulation: of the ATO's intervals, and of the bounds under a planted confounder.

Run `python -m benchmarks.hidden_bias [overlap|confounder] [replications]`.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import genmatch

NAMES, N_UNITS = list("abcd"), 1000


def overlap(n_replications: int) -> pd.DataFrame:
    """The effect varies along the score, so the ATO is far from the ATE and the ATT."""

    def draw(n: int, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(n, 4)), columns=NAMES)
        data = data.eval("effect = 1 + 3 * a + b**2").assign(
            score=expit(data.eval("1.2 * a - 0.8 * b + 0.4 * c - 1"))
        )
        data["t"] = rng.random(n) < data["score"]
        data["y"] = data.eval("2 * a + b + sin(2 * c) + t * effect") + rng.normal(size=n)
        return data

    everybody = draw(4_000_000, 0).eval("tilt = score * (1 - score)")
    truth, rows = np.average(everybody["effect"], weights=everybody["tilt"]), []
    for seed in range(1, n_replications + 1):
        own = genmatch.weight_overlap(sample := genmatch.Sample(draw(N_UNITS, seed), "t", NAMES))
        rescaled = own.weights * np.where(sample.treated, 7, 1)
        imported = genmatch.Match.from_weights(sample, rescaled, estimand="ATO")
        for name, matched in {"design": own, "imported": imported}.items():
            for adjustment in ("flexible", "linear", False):
                effect = genmatch.estimate(matched, "y", bias_adjust=adjustment)
                covers = effect.ci[0] <= truth <= effect.ci[1]
                rows.append((name, str(adjustment), effect.estimate - truth, effect.se, covers))
    table = pd.DataFrame(rows, columns=["weights", "adjustment", "error", "se", "covers"])
    return table.groupby(["weights", "adjustment"]).agg(
        bias=("error", "mean"), sd=("error", "std"), se=("se", "mean"), coverage=("covers", "mean")
    )


def confounder(n_replications: int) -> pd.DataFrame:
    """The hidden `u` acts as the measured `a` does. The effect is 1, and both shares are known."""

    def draw(n: int, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(n, 5)), columns=[*NAMES, "u"])
        data["index"] = data.eval("0.5 * a + 0.3 * b - 0.7")
        data["t"] = rng.random(n) < expit(data["index"] + 0.5 * data["u"])
        data["y"] = data.eval("0.5 * a + 0.5 * u + b + t") + rng.normal(size=n)
        return data

    # The true shares, by integrating `u` out.
    everybody, (nodes, masses) = draw(400_000, 0), np.polynomial.hermite_e.hermegauss(20)
    t, u, index = (everybody[name].to_numpy() for name in ("t", "u", "index"))
    at_nodes, masses = expit(index[:, None] + 0.5 * nodes), masses / masses.sum()
    long, short = expit(index + 0.5 * u), at_nodes @ masses
    of_treated = at_nodes @ (masses * nodes)
    unseen = np.var(0.5 * (u - np.where(t, of_treated / short, -of_treated / (1 - short))))
    squares = {
        "ATT": lambda e: np.mean(e / (1 - e)),
        "ATE": lambda e: np.mean(1 / (e * (1 - e))),
        "ATO": lambda e: np.mean((short * (1 - short)) ** 2 / (e * (1 - e))),
    }
    shares = {
        name: (unseen / (1 + unseen), 1 - square(short) / square(long))
        for name, square in squares.items()
    }
    designs = {
        "spread": lambda sample: genmatch.refine(genmatch.match(sample)),
        "nearest": genmatch.match,
        "full": genmatch.match_full,
        "subclass": lambda sample: genmatch.match_subclass(sample, estimand="ATE"),
        "overlap": genmatch.weight_overlap,
    }
    rows = []
    for seed in range(1, n_replications + 1):
        sample = genmatch.Sample(draw(N_UNITS, seed), "t", NAMES)
        for name, design in designs.items():
            bias = genmatch.sensitivity(design(sample), "y")
            effect, true = bias.effect, shares[bias.effect.estimand[-3:]]
            bounds = bias.bounds(*true)
            rows.append({
                "design": name,
                "bias": effect.estimate - 1,
                "bound": effect.estimate - bounds["estimate_lower"],
                "plain covers": effect.ci[0] <= 1 <= effect.ci[1],
                "bound covers": bounds["low"] <= 1 <= bounds["high"],
                "benchmark covers": bias.benchmarks.loc["a", "low"] <= 1,
            })  # fmt: skip
    return pd.DataFrame(rows).groupby("design", sort=False).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore", genmatch.MatchingWarning)
    study = {"overlap": overlap, "confounder": confounder}[sys.argv[1]]
    print(study(int(sys.argv[2]) if sys.argv[2:] else 500).round(3).to_string())
