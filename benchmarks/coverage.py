"""Coverage and width of every default 95% interval, in simulations with a known effect."""

import argparse
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import frontier
import genmatch

TARGET = 0.93
N_UNITS = 600


def potential_outcomes(generator, n, k, unequal=False, varying=True):
    """Correlated normal covariates, about 30% treated, and a mildly curved outcome."""
    x = np.sqrt(0.2) * generator.standard_normal((n, 1)) + np.sqrt(0.8) * generator.standard_normal(
        (n, k)
    )
    index = x.sum(axis=1) / np.sqrt(0.2 * k * k + 0.8 * k)
    treat = generator.random(n) < special.expit(-0.9 + 0.7 * index)
    spread = np.exp(0.5 * index) if unequal else np.ones(n)
    untreated = index + 0.5 * x[:, 0] + 0.1 * x[:, 1] ** 2 + spread * generator.standard_normal(n)
    treated = untreated + 1 + varying * 0.5 * x[:, 0]
    treated += unequal * varying * generator.standard_normal(n)
    return x, treat, untreated, treated


@cache
def truth(k, unequal, varying, estimand, contrast):
    _, treat, untreated, treated = potential_outcomes(
        np.random.default_rng(0), 3_000_000, k, unequal, varying
    )
    focal = {"ATT": treat, "ATC": ~treat, "ATE": treat | True}[estimand]
    untreated, treated = untreated[focal], treated[focal]
    return {
        "difference": treated.mean() - untreated.mean(),
        "risk difference": (treated > 1.5).mean() - (untreated > 1.5).mean(),
        "ratio": (treated > 1.5).mean() / (untreated > 1.5).mean(),
        "odds_ratio": np.exp(
            special.logit([(treated > 1.5).mean(), (untreated > 1.5).mean()]) @ [1, -1]
        ),
        "quantile": np.median(treated) - np.median(untreated),
        "sd": treated.std() - untreated.std(),
    }[contrast]


def pruned(sample):
    return frontier.compute(sample, "ami", sizes=[N_UNITS // 2]).match_at(N_UNITS // 2)


def scenarios():
    """Each is (label, design, settings). Designs that drop treated units get a constant effect."""
    plain = {
        "nearest": genmatch.match,
        "nearest, 3 matches": partial(genmatch.match, n_matches=3),
        "nearest, ATE": partial(genmatch.match, estimand="ATE"),
        "no replacement": partial(genmatch.match, replace=False),
        "optimal 1:1": genmatch.match_optimal,
        "full": genmatch.match_full,
        "propensity": genmatch.match_propensity,
        "propensity, ATE": partial(genmatch.match_propensity, estimand="ATE"),
    }
    for label, design in plain.items():
        for k, unequal in ((2, False), (10, True)):
            yield label, design, {"k": k, "unequal": unequal}
    narrow, wide = {"k": 2, "varying": False}, {"k": 10, "unequal": True, "varying": False}
    yield "caliper", partial(genmatch.match, caliper=0.08), narrow
    yield "caliper", partial(genmatch.match, caliper=1.0), wide
    yield "caliper, no replacement", partial(genmatch.match, caliper=0.09, replace=False), narrow
    yield "coarsened", genmatch.match_coarsened, narrow
    yield "frontier sample", pruned, narrow
    yield "frontier sample", pruned, wide
    for settings in ({"k": 2}, {"k": 10, "unequal": True}):
        yield "sample weights", genmatch.match, {**settings, "weighted": True}
        for contrast in ("risk difference", "ratio", "odds_ratio", "quantile", "sd"):
            yield f"nearest, {contrast}", genmatch.match, {**settings, "contrast": contrast}


def replicate(seed, design, k, unequal=False, varying=True, weighted=False, contrast="difference"):
    generator = np.random.default_rng([1, seed])
    x, treat, untreated, treated = potential_outcomes(generator, N_UNITS, k, unequal, varying)
    outcome = np.where(treat, treated, untreated)
    outcome = outcome > 1.5 if contrast in ("risk difference", "ratio", "odds_ratio") else outcome
    data = pd.DataFrame(x).assign(treat=treat, y=outcome)
    weights = generator.lognormal(0, 0.6, N_UNITS) if weighted else None
    with warnings.catch_warnings(action="ignore"):
        matched = design(genmatch.Sample(data, "treat", range(k), sample_weights=weights))
        effect = genmatch.estimate(matched, "y", contrast=contrast.removeprefix("risk "))
    return effect.estimate, *effect.ci, matched.n_lost / treat.sum(), matched.requested_estimand


def study(label, design, settings, replications, parallel):
    runs = parallel(delayed(replicate)(seed, design, **settings) for seed in range(replications))
    estimate, low, high, dropped = np.array([run[:4] for run in runs]).T
    options = settings["k"], settings.get("unequal", False), settings.get("varying", True)
    effect = truth(*options, runs[0][4], settings.get("contrast", "difference"))
    return {
        "design": label,
        "covariates": settings["k"],
        "variances": "unequal" if options[1] else "equal",
        "dropped": dropped.mean(),
        "bias": estimate.mean() - effect,
        "sd": estimate.std(),
        "width": (high - low).mean(),
        "coverage": np.mean((low <= effect) & (effect <= high)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the designs whose label holds this")
    parser.add_argument("--n-jobs", type=int, default=-1)
    arguments = parser.parse_args()
    with Parallel(n_jobs=arguments.n_jobs) as parallel:
        table = pd.DataFrame(
            study(label, design, settings, arguments.replications, parallel)
            for label, design, settings in scenarios()
            if arguments.only in label
        )
    table["target"] = np.where(table["coverage"] >= TARGET, "met", "MISSED")
    print(table.to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
