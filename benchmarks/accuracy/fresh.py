"""Designs shaped like applied studies, on which no setting is chosen."""

from functools import cache

import numpy as np
from scipy.special import expit

from benchmarks.accuracy.designs import POPULATION, constant_effect, pack
from benchmarks.data import nhefs


def varying(population, n):
    """A design from a function that gives covariates, scores, and both potential outcomes."""

    @cache
    def truths():
        _, p, without, under = population(np.random.default_rng(0), POPULATION)
        return [np.average(1.0 * under - without, weights=w) for w in (p, None, 1 - p)]

    def draw(rng):
        x, p, without, under = population(rng, n)
        t, (att, ate, atc) = rng.random(n) < p, truths()
        return pack(x, t, 1.0 * np.where(t, under, without), att, ATE=ate, ATC=atc)

    return draw


def guidelines(rng, n=800):
    """Clinical cut-offs on pressure, sugar and age decide much of both treatment and outcome."""
    age, pressure, sugar = rng.uniform(35, 85, n), rng.normal(135, 18, n), rng.gamma(9, 0.7, n)
    x = np.c_[age, pressure, sugar, rng.normal(size=(n, 3)), rng.random((n, 2)) < [0.5, 0.25]]
    high, diabetic, frail = pressure > 140, sugar > 7, (age > 72) & (x[:, 7] == 1)
    logit = -1.6 + 1.1 * high + 0.9 * diabetic + 0.9 * frail + 0.3 * x[:, 3]
    mean = 1.5 * high + diabetic * (1 + high) + 2 * frail + 0.03 * age + 0.5 * x[:, 3]
    return constant_effect(rng, x, logit, mean)


@cache
def _smokers():
    data = nhefs().data
    return data[["age", "sex", "race", "smokeintensity", "smokeyrs", "wt71", "exercise"]].to_numpy()


def smokers(rng, n=700):
    """NHEFS's own covariates, whose cigarette counts pile up at whole packs."""
    x = rng.choice(_smokers(), n)
    age, sex, race, cigarettes, years, weight, _ = x.T
    pack_years, bulk = np.log1p(cigarettes * years / 20), np.log(weight / 70)
    logit = 0.4 + 0.05 * (age - 44) - 0.45 * pack_years + 1.5 * bulk - 0.6 * race
    mean = 1.2 * pack_years - 12 * bulk**2 - np.maximum(age - 50, 0) / 6 + sex * bulk * 3
    return constant_effect(rng, x, logit, mean)


def needles(rng, n=800):
    """Five of sixty correlated covariates matter."""
    x = 0.45 * rng.normal(size=(n, 1)) + 0.9 * rng.normal(size=(n, 60))
    a, b, c, d, e = x[:, [7, 19, 30, 44, 58]].T
    logit = -1.3 + 0.5 * a + 0.5 * np.abs(b) - 0.4 * c + 0.5 * (d > 0.5)
    return constant_effect(rng, x, logit, np.exp(0.6 * a) + 1.5 * np.abs(b) - c + c * e + (d > 0.5))


def triage(rng, n=700):
    """Those who would do worst are treated, by the same curved risk that drives the outcome."""
    x = rng.uniform(-2, 2, (n, 7))
    a, b, c, d = x[:, :4].T
    risk = np.tanh(2 * a) * (1 + 0.5 * b) + np.cos(1.5 * c) + 0.4 * np.maximum(d, 0) ** 2
    return constant_effect(rng, x, 0.9 * risk - 1.1, 1.5 * risk)


def _costs(rng, n):
    x = np.c_[rng.normal(size=(n, 3)), rng.exponential(size=n), rng.random((n, 2)) < 0.35]
    need = x @ [0.4, 0.25, 0, 0.25, 0.4, 0]
    without = np.exp(need) * rng.gamma(3, 1 / 3, n)
    return x, expit(-1.4 + 1.3 * need + 0.3 * x[:, 2]), without, 1.3 * without


def _responders(rng, n):
    x = rng.normal(size=(n, 6))
    without = np.sin(x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + x[:, 3] + rng.normal(size=n)
    gain = 2 * expit(3 * x[:, 0]) + 0.5 * np.abs(x[:, 3]) - 0.4 * x[:, 1] ** 2
    return x, expit(-0.6 + x[:, :4] @ [0.8, 0.4, 0.4, -0.4]), without, without + gain


def _complications(rng, n):
    x = np.c_[rng.normal(size=(n, 3)), rng.lognormal(0, 0.9, n), rng.random(n) < 0.2]
    frailty = 0.6 * x[:, 0] + 0.5 * np.log(x[:, 3]) + 0.7 * x[:, 4]
    noise = rng.logistic(size=n)
    return x, expit(frailty - 1 + 0.3 * x[:, 1]), noise < frailty - 4, noise < frailty - 4.4


def register(rng, n=1000):
    """A linear outcome in five numbers and ten indicators, some of them rare."""
    shares = np.geomspace(0.03, 0.5, 10)
    x = np.c_[rng.normal(size=(n, 3)), rng.gamma(2, 1, (n, 2)), rng.random((n, 10)) < shares]
    logit = -2 + x @ [0.6, -0.4, 0, 0.3, 0, *np.tile([0.6, -0.3], 5)]
    return constant_effect(rng, x, logit, x @ [1, -0.5, 0.3, 0.5, 0.2, *np.tile([1, 0], 5)], 1.5)


def survey(rng, n=6000):
    """A linear outcome. High values of it are oversampled up to sixfold, more so among controls."""
    x = rng.normal(size=(n, 5))
    frame, names, att = constant_effect(rng, x, x[:, :3] @ [0.5, 0.5, -0.3] - 0.7, 0.6 * x.sum(1))
    chance = 0.04 + 0.2 * expit(frame["y"] - 1 - frame["t"] * 1.5)
    return frame.assign(w=1 / chance)[rng.random(n) < chance], names, att


def villages(rng, n_clusters=40):
    """Whole villages of 4 to about 60 units are treated, and share half of a linear outcome's noise."""
    village = np.repeat(np.arange(n_clusters), 4 + rng.geometric(1 / 12, n_clusters))
    wealth, remote, shared = rng.normal(size=(3, n_clusters))
    x = np.c_[wealth[village], remote[village], rng.normal(size=(len(village), 4))]
    t = (rng.random(n_clusters) < expit(0.6 * wealth - 0.4 * remote))[village]
    mean = x @ [0.8, -0.4, 1, 0.5, 0.5, 0] + t
    frame, names, att = pack(
        x, t, mean + shared[village] + rng.normal(size=len(t)), 1, ATE=1, ATC=1
    )
    return frame.assign(school=village), names, att


def charges(rng, n=700):
    """Day surgery goes to the fit, and the frailest controls run up very large bills."""
    age, illnesses = rng.uniform(18, 95, n), rng.negative_binomial(1.5, 0.5, n)
    x = np.c_[age, illnesses, rng.gamma(3, 1, n), rng.random((n, 2)) < [0.5, 0.2]]
    frailty = ((age - 18) / 55) ** 2 + 0.25 * illnesses + 0.1 * x[:, 2] + 0.4 * x[:, 4]
    t = rng.random(n) < expit(1.2 - 1.5 * frailty)
    return pack(x, t, np.exp(frailty) * rng.weibull(0.8, n) + t, 1, ATE=1, ATC=1)


FRESH = {
    "guidelines": guidelines,
    "smokers": smokers,
    "55 irrelevant of 60": needles,
    "triage": triage,
    "costs": varying(_costs, 700),
    "charges": charges,
    "responders": varying(_responders, 700),
    "complications": varying(_complications, 1000),
    "register": register,
    "survey": survey,
    "40 villages": villages,
}
