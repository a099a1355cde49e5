"""Coverage and speed for panels, risk sets, competing events and delayed entry.

python -m benchmarks.over_time panel|risk_sets|cases|competing [replications] [units]
python -m benchmarks.over_time speed
"""

import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import optimize, special

import genmatch
from benchmarks.measuring import Targets, isolated, processor_timed, show, timed

MATCHINGS = {
    "match": genmatch.match,
    "refined": lambda sample: genmatch.refine(genmatch.match(sample)),
    "no replacement": lambda sample: genmatch.match(sample, replace=False),
}
WITH_REPLACEMENT = "match", "refined"
N_PERIODS, LEADS = 10, range(-4, 4)
COVARIATES = ["age", "marker", "sex"]
HORIZON = 2.0


def staggered(generator, n_units):
    """Trends follow the covariates, as does adoption. At lead k the effect is 1 + k / 2."""
    size, skill = generator.normal(size=(2, n_units, 1))
    year, noise = np.arange(N_PERIODS), generator.normal(size=(2, n_units, N_PERIODS))
    demand = skill + noise[0]
    trend = 0.3 * size + 0.15 * size**2 + 0.2 * skill
    adopts = generator.random(demand.shape) < special.expit(-3.3 + 0.7 * size + 0.4 * skill)
    periods_on = np.maximum.accumulate(adopts & (year >= 2), axis=1).cumsum(axis=1)
    level = generator.normal(size=(n_units, 1)) + size + np.sin(year)
    wage = level + trend * year + 0.5 * demand + noise[1] + (periods_on + 1) / 2 * (periods_on > 0)
    columns = {
        "firm": np.arange(n_units)[:, None], "year": year, "union": 1 * (periods_on > 0),
        "size": size, "skill": skill, "demand": demand, "wage": wage,
    }  # fmt: skip
    return pd.DataFrame(
        {name: np.broadcast_to(v, wage.shape).ravel() for name, v in columns.items()}
    )


def panel_of(data):
    return genmatch.Sample.from_panel(
        data, unit="firm", time="year", treatment="union", lags=2,
        covariates=["size", "skill", "demand", "wage"],
    )  # fmt: skip


def people(generator, n_people):
    age, marker = generator.normal(size=(2, n_people))
    return pd.DataFrame({"age": age, "marker": marker, "sex": generator.integers(2, size=n_people)})


def waiting(generator, n_people):
    """Treatment does nothing, but only those who live long enough get it. The hazard falls."""
    data = people(generator, n_people)
    risk = np.exp(data.eval("0.5 * age + 0.3 * marker + 0.2 * marker**2 + 0.2 * sex"))
    death = (generator.exponential(size=n_people) / (0.25 * risk)) ** (1 / 0.8)
    onset = generator.exponential(size=n_people) / (
        0.06 * np.exp(data.eval("0.4 * age - 0.3 * sex"))
    )
    left = np.minimum(death, generator.uniform(3, 8, n_people))
    return data.assign(treated_at=onset.where(onset < left), left_at=left, died=death == left)


def risk_sets_of(data):
    return genmatch.Sample.from_risk_sets(
        data, covariates=COVARIATES, onset="treated_at", exit="left_at"
    )


def row(effect, truth):
    low, high = effect.ci
    error = effect.difference - (np.log(truth) if effect.is_ratio else truth)
    return {"bias": error, "se": effect.se, "coverage": 100.0 * (low <= truth <= high)}


def lives_rows(lives, truths):
    effects = lives.hazard_ratio, lives.risk_difference, lives.rmst_difference
    return {one.contrast: row(one, truth) for one, truth in zip(effects, truths, strict=True)}


def panel(generator, n_units=1000):
    sample = panel_of(staggered(generator, n_units))
    for name in WITH_REPLACEMENT:
        study = genmatch.event_study(MATCHINGS[name](sample), "wage", leads=LEADS)
        rows = {
            f"lead {lead}": row(effect, (lead >= 0) * (1 + lead / 2))
            for lead, effect in study.effects.items()
        }
        yield name, rows | {"placebo test": {"coverage": 100.0 * (study.pretrend_p > 0.05)}}


def risk_sets(generator, n_people=2000):
    data = waiting(generator, n_people)
    sample = risk_sets_of(data)
    for name, match in MATCHINGS.items():
        lives = genmatch.survival(match(sample), event="died", horizon=HORIZON)
        yield name, lives_rows(lives, (1, 0, 0))
    lives = genmatch.survival(
        genmatch.match(sample), event="died", horizon=HORIZON, bias_adjust=False
    )
    yield "unadjusted", lives_rows(lives, (1, 0, 0))
    ever = genmatch.match(genmatch.Sample(data.eval("ever = treated_at > 0"), "ever", COVARIATES))
    lives = genmatch.survival(
        ever, time="left_at", event="died", horizon=HORIZON, bias_adjust=False
    )
    yield "ever against never treated", lives_rows(lives, (1, 0, 0))


def cases(generator, n_people=3000):
    """An exposure that follows the covariates doubles the rate of a disease."""
    data = people(generator, n_people)
    data["exposed"] = generator.random(n_people) < special.expit(data.eval("age + sex / 2 - 1"))
    rate = 0.01 * np.exp(data.eval("0.6 * age + 0.3 * marker")) * (1 + data["exposed"])
    onset, left = generator.exponential(1 / rate), generator.uniform(2, 8, n_people)
    data = data.assign(
        treated_at=np.where(onset < left, onset, np.nan), left_at=np.minimum(onset, left)
    )
    sample = risk_sets_of(data)
    for name, match in MATCHINGS.items():
        effect = genmatch.estimate(match(sample), "exposed", contrast="odds_ratio")
        yield name, {effect.contrast: row(effect, 2)}


def two_causes(generator, n_people):
    """The data, and each person's rates of both causes without treatment and with it."""
    data = people(generator, n_people)
    data["treat"] = generator.random(n_people) < special.expit(
        data.eval("0.6 * age + 0.3 * marker - 1")
    )
    event = 0.15 * np.exp(data.eval("0.5 * age + 0.2 * marker**2").to_numpy())
    other = 0.15 * np.exp(data.eval("0.7 * age - 0.4 * marker").to_numpy())
    return data, np.array([[event, other], [0.6 * event, 1.5 * other]])


@cache
def competing_truths(end=4.0):
    """For the treated, by integration. The hazard ratio is the limit of Cox's, with no censoring."""
    data, rates = two_causes(np.random.default_rng(0), 400_000)
    rates, times = rates[..., data["treat"]], np.linspace(0, end, 200, endpoint=False) + end / 400
    free, density = np.zeros((2, 2, len(times)))
    for at, time in enumerate(times):
        alive = np.exp(-time * rates.sum(axis=1))
        free[:, at], density[:, at] = alive.mean(axis=1), (alive * rates[:, 0]).mean(axis=1)

    def score(ratio):
        return np.sum(
            density[1] - density.sum(axis=0) * ratio * free[1] / (free[0] + ratio * free[1])
        )

    steps = (density[1] - density[0]) * (times < HORIZON) * end / 200
    return optimize.brentq(score, 0.1, 10), steps.sum(), -steps @ (HORIZON - times)


def competing(generator, n_people=1500):
    data, rates = two_causes(generator, n_people)
    ends = generator.exponential(1 / np.where(data["treat"], rates[1], rates[0]))
    lost = np.minimum(generator.exponential(8 / np.exp(0.5 * data["age"])), 4)
    data["time"] = np.minimum(ends.min(axis=0), lost)
    data["died"], data["other"] = ends == data["time"].to_numpy()
    sample = genmatch.Sample(data, "treat", COVARIATES)
    for name in WITH_REPLACEMENT:
        lives = genmatch.survival(
            MATCHINGS[name](sample), time="time", event="died", competing="other", horizon=HORIZON
        )
        yield name, lives_rows(lives, competing_truths())


def coverage(study, n_replications=150, *size):
    rows = [
        {"matching": name, "estimate": estimate, **facts}
        for replication in range(n_replications)
        for name, found in study(np.random.default_rng([25, replication]), *size)
        for estimate, facts in found.items()
    ]
    by_estimate = pd.DataFrame(rows).groupby(["matching", "estimate"], sort=False)
    table = by_estimate.mean().assign(sd=by_estimate["bias"].std())
    show(f"{study.__name__}, {n_replications} replications", table.reset_index())
    targets = Targets()
    least = table.drop(["unadjusted", "ever against never treated"], errors="ignore")[
        "coverage"
    ].min()
    targets.at_least("least coverage, %", least, 92)
    targets.show()


def large_panel(n_units, name):
    data = staggered(np.random.default_rng(0), n_units)
    return lambda: genmatch.event_study(MATCHINGS[name](panel_of(data)), "wage", leads=LEADS)


def large_cohort(n_people, name):
    data = waiting(np.random.default_rng(0), n_people)
    return lambda: genmatch.survival(
        MATCHINGS[name](risk_sets_of(data)), event="died", horizon=HORIZON
    )


def seconds_for(study, size, name):
    processor_timed(study(1000, name))  # It loads the kernels.
    on_clock, (seconds, _) = timed(processor_timed, study(size, name))
    return seconds, on_clock


def speed():
    targets = Targets()
    for study, size in ((large_panel, 100_000), (large_cohort, 500_000)):
        for name in WITH_REPLACEMENT:
            (seconds, on_clock), megabytes = isolated(seconds_for, study, size, name)
            print(f"{study.__name__}, {name}: {on_clock:.1f} s on the clock", flush=True)
            targets.at_most(f"{study.__name__}, {name}, CPU seconds", seconds, 30)
            targets.at_most(f"{study.__name__}, {name}, MB", megabytes, 2048)
    targets.show()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "speed":
        speed()
    else:
        studies = {study.__name__: study for study in (panel, risk_sets, cases, competing)}
        coverage(studies[sys.argv[1]], *map(int, sys.argv[2:]))
