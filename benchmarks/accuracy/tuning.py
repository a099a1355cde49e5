"""The designs on which the estimator's settings were chosen: half of the standard ones, and these."""

from functools import cache, partial

import numpy as np
from scipy.special import expit

from benchmarks.accuracy.designs import (
    FIRST_HALF,
    POPULATION,
    constant_effect,
    fixed_groups,
    informative_weights,
    pack,
)
from benchmarks.data import nsw


def eligibility(rng, n=700):
    """Rules on age, income and a test score move both treatment and outcome in steps."""
    age, income, score = rng.uniform(20, 80, n), rng.lognormal(3, 0.6, n), rng.normal(size=n)
    x = np.c_[age, income, score, rng.normal(size=(n, 2)), rng.random(n) < 0.4]
    old, poor, passed = age >= 62, (income < 17) & (x[:, 5] == 0), score > -0.4
    logit = -1 + 1.3 * old + 1.1 * poor - 0.8 * passed + 0.3 * x[:, 3]
    return constant_effect(
        rng, x, logit, 1.5 * old + 2.5 * poor - 1.5 * passed + 0.02 * age + x[:, 3]
    )


def hospitals(rng, n=500, n_sites=70):
    """Sites of very unequal size, with their own mix of cases, and a curved outcome."""
    site = rng.choice(n_sites, n, p=rng.dirichlet(np.full(n_sites, 1.5)))
    quality, mix = rng.normal(size=(2, n_sites))[:, site]
    x = rng.normal(size=(n, 3)) + np.outer(mix + 0.5 * quality, [0.6, 0.3, 0])
    mean = 2 * quality + x @ [1, -0.5, 0.5] + 0.3 * x[:, 1] ** 2
    frame, names, att = constant_effect(rng, x, -0.7 + 0.8 * quality + 0.4 * x[:, 0], mean)
    frame["site"] = site
    return frame, names, att


def severity(rng, n=400):
    """The sickest are nearly all treated, and the outcome is cubic in how sick they are."""
    x = rng.normal(size=(n, 4))
    sickness = 0.8 * x[:, 0] + 0.6 * x[:, 1]
    mean = sickness + 0.25 * np.maximum(sickness + 0.5, 0) ** 3 + 0.5 * x[:, 2]
    return constant_effect(rng, x, 2 * sickness - 0.8, mean)


@cache
def _workers():
    study = nsw(cps=True, zero_indicators=False)
    return study.data[study.covariates].to_numpy()


def real_covariates(rng, n=600):
    """Workers from the Current Population Survey, whose earnings pile up at 0 and at a top code."""
    x = rng.choice(_workers(), n, replace=False)
    age, educ, black, _, married, _, re74, re75 = x.T
    logit = 0.8 - 0.17 * np.log1p(re75) - 0.03 * (age - 30) - 0.5 * married + black
    mean = 0.25 * np.log1p(re75) + np.sqrt(re74) / 80 - ((age - 40) / 15) ** 2 + 0.1 * educ
    return constant_effect(rng, x, logit, mean)


def irrelevant(rng, n=600):
    """Four of forty covariates matter, through a product, a square and a sine."""
    x = rng.normal(size=(n, 40))
    a, b, c, d = x[:, [3, 11, 22, 37]].T
    logit = -1.1 + 0.5 * a + 0.4 * b + 0.3 * c**2 + 0.3 * a * b - 0.3 * d
    return constant_effect(rng, x, logit, a + a * b + 0.7 * c**2 + np.sin(2 * d))


def friedman(rng, n=600):
    """Friedman's (1991) surface on ten uniform covariates."""
    x = rng.random((n, 10))
    a, b, c, d, e = x[:, :5].T
    mean = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return constant_effect(rng, x, -3 + 3 * a * b + 3 * np.abs(c - 0.5) + 1.5 * d, mean)


def _skewed(rng, n):
    x = np.c_[rng.lognormal(0, 1.5, n), rng.normal(size=(n, 2))]
    index = np.log(x[:, 0]) / 1.5
    linear = -1 + index + 0.5 * x[:, 1]
    return x, expit(-1 + 0.9 * index + 0.3 * x[:, 2]), expit(linear), expit(linear + 0.5)


@cache
def _skewed_truths():
    _, p, without, under = _skewed(np.random.default_rng(0), POPULATION)
    return [np.average(under - without, weights=w) for w in (p, None, 1 - p)]


def skewed_risk(rng, n=400):
    """A binary outcome whose log-odds follow the logarithm of a lognormal covariate."""
    x, p, without, under = _skewed(rng, n)
    t, (att, ate, atc) = rng.random(n) < p, _skewed_truths()
    return pack(x, t, 1.0 * (rng.random(n) < np.where(t, under, without)), att, ATE=ate, ATC=atc)


def clusters(rng, n_clusters=40):
    """Whole clusters of 5 to 25 units are treated, and a third of the noise is shared within them."""
    school = np.repeat(np.arange(n_clusters), rng.integers(5, 26, n_clusters))
    size, shared = rng.normal(size=(2, n_clusters))
    x = np.c_[size[school], rng.normal(size=(len(school), 3)) + 0.4 * size[school, None]]
    t = (rng.random(n_clusters) < expit(-0.4 + 0.5 * size))[school]
    mean = x @ [0.5, 1, -0.5, 0.5] + t
    y = mean + 0.7 * shared[school] + rng.normal(size=len(school))
    frame, names, att = pack(x, t, y, 1, mean, ATE=1, ATC=1)
    frame["school"] = school
    return frame, names, att


def normal(n, p, logit, mean, noise=1.0):
    """Independent normal covariates. `logit` and `mean` take a row for each covariate."""

    def draw(rng):
        x = rng.normal(size=(n, p))
        return constant_effect(rng, x, logit(x.T), mean(x.T), noise)

    return draw


def index(x, k):
    return x[:k].sum(axis=0) / np.sqrt(k)


def skewed_line(rng, n=500):
    x = np.c_[rng.lognormal(0, 0.8, (n, 3)), rng.normal(size=(n, 3)), rng.random((n, 2)) < 0.3]
    logit = -1.8 + x @ [0.4, 0.3, 0, 0.5, 0, 0.2, 0.5, 0]
    return constant_effect(rng, x, logit, x @ [1, 0.5, 0.5, 1, 0, 0.3, 1, -1])


def logarithms(rng, n=800):
    z = rng.normal(size=(n, 5))
    x = np.c_[np.exp(1.2 * z[:, :3]), z[:, 3:]]
    mean = 2 * z[:, 0] + np.sqrt(x[:, 1]) + z[:, 0] * z[:, 2] + z[:, 3]
    return constant_effect(rng, x, -1 + z @ [0.7, -0.5, 0.3, 0.3, 0], mean)


def heavy_weights(rng, levels=False):
    """A control's weight is about exp(−noise), so the heaviest are mostly missed."""
    x, noise = rng.normal(size=(4000, 3)), rng.normal(size=4000)
    t = rng.random(4000) < expit(0.5 * x.sum(axis=1) - 0.7)
    x = x.clip(-1, 1).round() if levels else x
    chance = expit(-2.2 + noise * ~t + 0.3 * x[:, 0])
    frame, names, att = pack(x, t, x[:, 0] + 0.5 * x[:, 1] ** 2 + t + noise, 1, ATE=1, ATC=1)
    return frame.assign(w=1 / chance)[rng.random(4000) < chance], names, att


def remote_costs(rng, n=500):
    """Lognormal costs, of which the largest are those of controls unlike any treated unit."""
    x = rng.normal(size=(n, 4))
    t = rng.random(n) < expit(x @ [-1.2, -0.6, 0, 0] - 0.8)
    return pack(x, t, np.exp(x @ [0.9, 0.4, 0, 0] + rng.normal(size=n)) + t, 1, ATE=1, ATC=1)


def ripple(x):
    return np.abs(x[0] - x[1]) + np.sin(2 * x[2]) * x[3] + np.maximum(x[4], x[5])


def bump(x):
    return np.exp(-((x[:3] - 0.4) ** 2).sum(axis=0) / 2)


radius = partial(np.linalg.norm, axis=0)

TUNING = FIRST_HALF | {
    "eligibility rules": eligibility,
    "70 hospitals": hospitals,
    "severity": severity,
    "real covariates": real_covariates,
    "36 irrelevant of 40": irrelevant,
    "Friedman": friedman,
    "skewed risk": skewed_risk,
    "40 clusters": clusters,
    "35 controls": partial(fixed_groups, n_treated=150, n_controls=35, strength=1.3),
    "strong selection": normal(
        400, 5, lambda x: [1.6, -1.2, 0.9, 0, 0] @ x - 0.8, lambda x: [1, 1, -0.5, 0.5, 0] @ x
    ),
    "skewed line": skewed_line,
    "25 covariates": normal(600, 25, lambda x: index(x, 8) - 1, lambda x: 1.7 * index(x, 8)),
    "weights on a covariate": partial(informative_weights, n=350, on_outcome=False),
    "heavy weights": heavy_weights,
    "heavy weights, categories": partial(heavy_weights, levels=True),
    "remote costs": remote_costs,
    "60 covariates on 80 rows": normal(
        80, 60, lambda x: index(x, 60) - 0.3, lambda x: 2 * index(x, 60)
    ),
    "parabola": normal(
        500,
        5,
        lambda x: 1.5 * index(x, 3) - 0.7,
        lambda x: index(x, 3) + index(x, 3) ** 2 / 2 + x[3],
    ),
    "slight parabola": normal(
        400, 8, lambda x: 1.4 * index(x, 5) - 0.7, lambda x: index(x, 5) + index(x, 5) ** 2 / 5
    ),
    "ripple": normal(600, 6, lambda x: ripple(x) - 2.2, lambda x: 1.5 * ripple(x), 0.5),
    "radius": normal(600, 8, lambda x: 1.5 * (radius(x) - 3.2), lambda x: 2 * radius(x)),
    "sine and products": normal(
        800,
        6,
        lambda x: -1.4 + 0.6 * x[0] + 0.35 * x[1] ** 2 + 0.5 * x[2] * x[3] + 0.4 * x[4],
        lambda x: 2 * np.sin(1.5 * x[0]) + 0.7 * x[1] ** 2 + x[2] * x[3] + np.abs(x[4]) * x[0],
    ),
    "log link": normal(800, 10, lambda x: index(x, 6) - 1, lambda x: 2 * np.exp(0.7 * index(x, 6))),
    "logarithms": logarithms,
    "three-way products": normal(
        800,
        6,
        lambda x: [0.6, 0.6, 0.5] @ x[:3] - 1,
        lambda x: x[0] * (1 + 0.6 * x[1] * x[2] + 2 * (x[3] > 0) * (x[1] > 0)),
    ),
    "bump": normal(600, 5, lambda x: 2.5 * bump(x) - 1.6, lambda x: 5 * bump(x) + x[3]),
    "soft hinge": normal(
        600, 6, lambda x: x[1] + x[2] - 0.5, lambda x: 2 * np.logaddexp(0, x[:3].sum(axis=0))
    ),
    "maxima": normal(
        600,
        6,
        lambda x: 0.6 * (x[0] + x[1]) + 0.4 * x[3] - 1,
        lambda x: 2 * np.maximum(x[0] + x[1], x[2]).clip(0) + 1.5 * (x[3] + x[4]).clip(0),
        0.5,
    ),
}
