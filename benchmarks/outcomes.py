"""Coverage and speed of `survival`, `effects` by subgroup, and pooling over imputations.

python -m benchmarks.outcomes coverage [replications] [first seed]
python -m benchmarks.outcomes speed [rows]
"""

import sys
import time
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import optimize, special

import genmatch
from benchmarks.data import synthetic
from benchmarks.measuring import show

COVARIATES, N_ROWS, N_SITES, N_IMPUTATIONS = ["a", "b", "sex"], 400, 40, 5
HORIZON, END, SUBGROUP_GAP = 1.0, 2.0, 1.0


def cohort(generator, n_rows, correlation=0.0):
    """About 27% treated. Hazards vary with the covariates, so the marginal ones are not proportional.

    Within a site, both treatment and survival have this correlation, which changes no truth.
    """
    a, b, noise = generator.normal(size=(3, n_rows))
    sex, band = generator.integers(2, size=n_rows), generator.integers(3, size=n_rows)
    site = generator.integers(N_SITES, size=n_rows)
    shared, own = generator.normal(size=(2, N_SITES))[:, site], generator.normal(size=(2, n_rows))
    choice, luck = special.ndtr(np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own)
    treat = choice < special.expit(-1.25 + 0.5 * a + 0.3 * b + 0.3 * sex)
    untreated = -np.log(luck) / np.exp(-0.5 + 0.6 * a + 0.3 * b + 0.3 * sex)
    latent = untreated * np.where(treat, 1.5, 1)
    leaves = np.minimum(generator.exponential(4, n_rows), END)
    y = a + b + 0.3 * a * a + sex + band / 2 + treat * (1 + SUBGROUP_GAP * sex) + noise
    columns = {"a": a, "b": b, "sex": sex, "band": band, "site": site, "treat": treat, "y": y}
    times = {"untreated": untreated, "time": np.minimum(latent, leaves), "event": latent < leaves}
    return pd.DataFrame(columns | times)


def truths():
    """Among 1.1 million treated, each with and without treatment."""
    treated = cohort(np.random.default_rng(0), 4_000_000).query("treat")
    grid = np.linspace(0, END, 2001)
    ordered = np.sort(treated["untreated"])
    curves = np.array([1 - ordered.searchsorted(grid / k) / len(ordered) for k in (1.5, 1)])
    middles, events = (curves[:, 1:] + curves[:, :-1]) / 2, -np.diff(curves) * np.exp(-grid[1:] / 4)

    def score(log_ratio):
        share = special.expit(log_ratio + np.log(middles[0] / middles[1]))
        return (events[0] - share * events.sum(axis=0)).sum()

    gaps = curves[0] - curves[1]
    return {
        "hazard_ratio": np.exp(optimize.brentq(score, -2, 2)),
        "risk_difference": -np.interp(HORIZON, grid, gaps),
        "rmst_difference": (
            np.minimum(1.5 * ordered, HORIZON) - np.minimum(ordered, HORIZON)
        ).mean(),
        "effect": 1 + SUBGROUP_GAP * treated["sex"].mean(),
    }


def imputed(data, generator):
    """`b` goes missing at random, and is drawn from a regression's posterior, as mice's norm does."""
    gaps = (generator.random(len(data)) < special.expit(-1.2 + 0.5 * data["a"])).to_numpy()
    known = data.eval("square = a * a\nboth = treat * sex\none = 1")
    x = known[["one", "a", "square", "sex", "band", "treat", "both", "y"]].to_numpy(float)
    slopes, (squares,), *_ = np.linalg.lstsq(x[~gaps], data["b"][~gaps])
    spread = np.linalg.inv(x[~gaps].T @ x[~gaps])
    for _ in range(N_IMPUTATIONS):
        variance = squares / generator.chisquare((~gaps).sum() - len(slopes))
        drawn = generator.normal(
            x @ generator.multivariate_normal(slopes, variance * spread), variance**0.5
        )
        yield data.assign(b=data["b"].mask(gaps, drawn))


def trial(seed, truth):
    """Each interval, with the value that it should cover."""
    generator = np.random.default_rng(seed)
    data = cohort(generator, N_ROWS)
    sample = genmatch.Sample(data, "treat", COVARIATES)
    reused = genmatch.match(sample)
    disjoint = genmatch.match(sample, replace=False)
    sites = genmatch.Sample(cohort(generator, N_ROWS, 0.4), "treat", COVARIATES, cluster="site")
    matchings = [
        genmatch.match(genmatch.Sample(one, "treat", COVARIATES))
        for one in imputed(data, generator)
    ]
    designs = {
        "with replacement": reused,
        "without replacement": disjoint,
        "in clusters": genmatch.match(sites),
        "pooled": matchings,
    }
    for design, matched in designs.items():
        lives = genmatch.survival(matched, time="time", event="event", horizon=HORIZON)
        for name in ("hazard_ratio", "risk_difference", "rmst_difference"):
            yield f"{name}, {design}", getattr(lives, name).ci, truth[name]
    for design, matched in (("with", reused), ("without", disjoint)):
        row = genmatch.effects(matched, "y", by="sex").iloc[1]
        interval = row["difference_low"], row["difference_high"]
        yield f"subgroup difference, {design} replacement", interval, SUBGROUP_GAP
    row = genmatch.effects(reused, "y", by="band").iloc[1]
    yield "subgroup difference, not matched on", (row["difference_low"], row["difference_high"]), 0
    yield "joint test of 3 equal subgroups", (0.05, 1), row["p_difference"]
    pooled = genmatch.pool([genmatch.estimate(one, "y") for one in matchings])
    yield "effect, pooled", pooled.ci, truth["effect"]


def coverage(n_replications=600, first_seed=1):
    truth, covered = truths(), defaultdict(list)
    for seed in range(first_seed, first_seed + n_replications):
        for name, (low, high), value in trial(seed, truth):
            covered[name].append(low <= value <= high)
    rows = [
        {
            "interval": name,
            "covered": f"{sum(hits)} of {len(hits)}",
            "coverage": f"{np.mean(hits):.1%}",
            "Monte Carlo error": f"{np.std(hits) / np.sqrt(len(hits)):.1%}",
        }
        for name, hits in covered.items()
    ]
    show("95% intervals; the target is 92%", rows)


def cpu_seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def speed(n_rows=100_000):
    for size in (2_000, n_rows):  # The first pass loads the kernels and the libraries.
        study, generator = synthetic(size), np.random.default_rng(1)
        data = study.data.assign(
            time=np.exp(study.data["y"] / 2), event=generator.random(size) < 0.7
        )
        data["z"] = data["y"].mask(generator.random(size) < 0.1)
        rows = _timings(genmatch.Sample(data, "treat", study.covariates))
    show(f"CPU seconds at {n_rows:,} rows, matching included; the target is a ratio of 2", rows)


def _timings(sample):
    """Survival makes three estimates, and is set beside as many."""

    def job(function, *arguments, n_matchings=1, **options):
        def run():
            found = [genmatch.match(sample) for _ in range(n_matchings)]
            function(found if n_matchings > 1 else found[0], *arguments, **options)

        return min(cpu_seconds(run) for _ in range(2))

    times = {"time": "time", "event": "event", "horizon": 2}
    plain, matching = job(genmatch.estimate, "y"), job(lambda _: None)
    seconds = {
        "survival": (job(genmatch.survival, **times), 3 * plain - 2 * matching),
        "2 outcomes, one with gaps": (job(genmatch.effects, ["y", "z"]), 2 * plain - matching),
        "2 subgroups": (job(genmatch.effects, "y", by="x9"), plain),
        "2 imputations": (job(genmatch.effects, "y", n_matchings=2), 2 * plain),
    }
    return [
        {"job": name, "seconds": own, "plain": usual, "ratio": own / usual}
        for name, (own, usual) in seconds.items()
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", genmatch.MatchingWarning)
    {"coverage": coverage, "speed": speed}[sys.argv[1]](*map(int, sys.argv[2:]))
