"""Does following a score's advice lower the error, and is nothing a tenth better where it says keep?

Run `python -m benchmarks.verdict`. A case is one way of matching one data set, scored on `smd`.
Its outcomes are not those that the advice plants: they are sparse, with squares, products and
waves, and the covariates explain from a tenth to four fifths of them. The effect is 0. The table
has ratios of RMSE to the matching's own, with Monte Carlo errors, for the plain difference in means
and for the default estimator. It fails if the advice raises the RMSE, or a kept case has a ratio
under 0.9.
"""

import argparse
import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd

import compare
import genmatch
from benchmarks.data import STUDIES, poor_overlap, synthetic
from compare.advice import chosen

DATA = {**STUDIES, "synthetic": lambda: synthetic(1_000), "poor overlap": poor_overlap}
WAYS = {
    "nearest": genmatch.match,
    "propensity": genmatch.match_propensity,
    "swapped": lambda sample: genmatch.refine(genmatch.match(sample), spread=False),
    "default": lambda sample: genmatch.refine(genmatch.search(sample, max_evaluations=2_000)),
}
N_PLAIN = 2_000


def outcome(sample, generator):
    """Its variance among the treated is 1."""
    values, treated = sample.balance.values, sample.treated
    z = ((values - values[treated].mean(axis=0)) / values[treated].std(axis=0)).clip(-4, 4)
    a, b, c, d = z.T[generator.integers(z.shape[1], size=4)]
    linear = z @ (generator.standard_normal(z.shape[1]) * generator.random(z.shape[1]) ** 2)
    curved = generator.standard_normal(3) @ np.array([a**2 / 2, b * c, np.sin(2 * d)])
    bend, explained = generator.choice([0, 0.5, 1]), generator.uniform(0.1, 0.8)
    surface = linear / linear[treated].std() + bend * curved / curved[treated].std()
    noise = np.sqrt(1 - explained) * generator.standard_normal(len(z))
    return np.sqrt(explained) * surface / surface[treated].std() + noise


def ratio(errors, own):
    """Of two RMSEs on the same outcomes, with its Monte Carlo error by the delta method."""
    top, bottom = errors**2, own**2
    found = np.sqrt(top.mean() / bottom.mean())
    return found, found / 2 * (top / top.mean() - bottom / bottom.mean()).std() / len(top) ** 0.5


def cases(sample, generator, n_adjusted):
    outcomes = np.array([outcome(sample, generator) for _ in range(N_PLAIN)])
    columns = [
        pd.Series(one, sample.ids, name=f"y{at}") for at, one in enumerate(outcomes[:n_adjusted])
    ]

    @cache
    def errors(matched):
        one, other = (matched.unit_weights * own for own in (sample.treated, ~sample.treated))
        adjusted = genmatch.effects(matched, columns)["estimate"].to_numpy()
        return {"plain": outcomes @ (one / one.sum() - other / other.sum()), "adjusted": adjusted}

    for way, match in WAYS.items():
        score = compare.score(match(sample))
        advised = chosen(score.expected_error)
        keeps = score.advice.startswith("Keep")
        others = {name: one for name, one in score.offers.items() if one is not score.matched}
        for offer, matched in others.items():
            if keeps or offer == advised:
                row = {"way": way, "advice": "keep" if keeps else "change", "offer": offer}
                for estimator, own in errors(score.matched).items():
                    found = ratio(errors(matched)[estimator], own)
                    row |= dict(zip((estimator, f"{estimator} error"), found, strict=True))
                yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outcomes", type=int, default=30, help="for the default estimator")
    parser.add_argument("--seed", type=int, default=0)
    args, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for position, (name, study) in enumerate(DATA.items()):
        generator = np.random.default_rng([args.seed, position])
        rows += [{"data": name, **row} for row in cases(study().sample(), generator, args.outcomes)]
    table = pd.DataFrame(rows).sort_values("advice", kind="stable")
    summary = table.groupby("advice")[["plain", "adjusted"]].agg(["mean", "min", "max"])
    print(table.round(2).to_string(index=False), summary.round(2), sep="\n\n")
    means, least = (summary.xs(fact, axis=1, level=1) for fact in ("mean", "min"))
    sys.exit(int(means.loc["change"].max() >= 1 or least.loc["keep"].min() < 0.9))


if __name__ == "__main__":
    main()
