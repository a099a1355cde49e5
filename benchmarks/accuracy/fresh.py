"""Designs that were written after the estimator's settings were fixed."""

from functools import cache

import numpy as np
from scipy.special import expit

from benchmarks.accuracy.designs import POPULATION, constant_effect, pack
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


FRESH = {
    "eligibility rules": eligibility,
    "70 hospitals": hospitals,
    "severity": severity,
    "real covariates": real_covariates,
    "36 irrelevant of 40": irrelevant,
    "Friedman": friedman,
    "skewed risk": skewed_risk,
    "40 clusters": clusters,
}
