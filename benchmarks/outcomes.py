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

COVARIATES, N_ROWS, N_IMPUTATIONS = ["a", "b", "sex"], 400, 5
HORIZON, END, SUBGROUP_GAP = 1.0, 2.0, 1.0


def cohort(generator, n_rows):
    """About 27% treated. Hazards vary with the covariates, so the marginal ones are not proportional."""
    a, b, noise = generator.normal(size=(3, n_rows))
    sex, band = generator.integers(2, size=n_rows), generator.integers(3, size=n_rows)
    treat = generator.random(n_rows) < special.expit(-1.25 + 0.5 * a + 0.3 * b + 0.3 * sex)
    untreated = generator.exponential(size=n_rows) / np.exp(-0.5 + 0.6 * a + 0.3 * b + 0.3 * sex)
    latent = untreated * np.where(treat, 1.5, 1)
    leaves = np.minimum(generator.exponential(4, n_rows), END)
    y = a + b + 0.3 * a * a + sex + band / 2 + treat * (1 + SUBGROUP_GAP * sex) + noise
    columns = {"a": a, "b": b, "sex": sex, "band": band, "treat": treat, "y": y}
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
    for design, matched in (("with", reused), ("without", genmatch.match(sample, replace=False))):
        lives = genmatch.survival(matched, time="time", event="event", horizon=HORIZON)
        for name in ("hazard_ratio", "risk_difference", "rmst_difference"):
            yield f"{name}, {design} replacement", getattr(lives, name).ci, truth[name]
    for by, gap in (("sex", SUBGROUP_GAP), ("band", 0.0)):
        row = genmatch.effects(reused, "y", by=by).iloc[1]
        yield f"subgroup difference, by {by}", (row["difference_low"], row["difference_high"]), gap
    yield "joint test of 3 equal subgroups", (0.05, 1), row["p_difference"]
    samples = [genmatch.Sample(one, "treat", COVARIATES) for one in imputed(data, generator)]
    effects = [genmatch.estimate(genmatch.match(one), "y", bias_adjust=True) for one in samples]
    yield "pooled effect", genmatch.pool(effects).ci, truth["effect"]


def coverage(n_replications=400, first_seed=1):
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
    found = {}
    matching = cpu_seconds(lambda: found.update(reused=genmatch.match(sample)))
    disjoint = cpu_seconds(lambda: found.update(disjoint=genmatch.match(sample, replace=False)))
    reused = found["reused"]
    estimating = cpu_seconds(lambda: genmatch.estimate(reused, "y"))
    times = {"time": "time", "event": "event", "horizon": 2}
    jobs = {
        "survival": (matching, 1, lambda: genmatch.survival(reused, **times)),
        "survival, disjoint": (disjoint, 1, lambda: genmatch.survival(found["disjoint"], **times)),
        "2 outcomes, one with gaps": (matching, 2, lambda: genmatch.effects(reused, ["y", "z"])),
        "2 subgroups": (matching, 1, lambda: genmatch.effects(reused, "y", by="x9")),
        "2 imputations": (2 * matching, 2, lambda: genmatch.effects([reused] * 2, "y")),
    }
    rows = []
    for name, (matchings, n_estimates, job) in jobs.items():
        own, plain = matchings + cpu_seconds(job), matchings + n_estimates * estimating
        rows.append({"job": name, "seconds": own, "plain": plain, "ratio": own / plain})
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore", genmatch.MatchingWarning)
    {"coverage": coverage, "speed": speed}[sys.argv[1]](*map(int, sys.argv[2:]))
