"""Traced curves, flows along allowed pairs and softened energies, against SLSQP and enumeration."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.spatial.distance import cdist

import compare
import frontier
import genmatch
from benchmarks.data import synthetic

pytestmark = pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")

N_TREATED, N_UNITS = 6, 18
T = np.arange(N_UNITS) < N_TREATED
GENERATOR = np.random.default_rng(3)
X = GENERATOR.normal(size=(N_UNITS, 2)) + 0.7 * T[:, None]
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(
    t=T, site=np.arange(N_UNITS) % 3, w=GENERATOR.uniform(1, 3, N_UNITS), y=X.sum(axis=1)
)
SAMPLE = genmatch.Sample(FRAME, "t", ["a", "b"])
DISTANCES = cdist(*[X / X.std(axis=0, ddof=1)] * 2)
A, SITE = X[:, 0], FRAME["site"].to_numpy()
FORBIDDEN = [(i, j) for i in range(N_TREATED) for j in range(N_TREATED, N_UNITS) if (i + j) % 4]
# Each rule, and whether it lets a row's unit seek a column's.
RULES = {
    "caliper": ({"raw_caliper": {"a": 0.8}}, np.abs(A - A[:, None]) <= 0.8),
    "window": ({"raw_caliper": {"a": (-1.5, 0.1)}}, np.abs(A - A[:, None] + 0.7) <= 0.8),
    "differ": ({"differ": ["site"]}, np.not_equal.outer(SITE, SITE)),
    "forbidden": ({"forbidden": FORBIDDEN}, np.add.outer(*[range(N_UNITS)] * 2) % 4 == 0),
}


def terms(name, signed):
    """Convex functions of the target's weights less the matches', whose largest is the measure."""
    if name == "energy":
        return np.array([-signed @ DISTANCES @ signed])
    rows = np.vstack([x <= x[:, None] for x in X.T])
    gaps = (rows if name == "ks" else (X / X[T].std(axis=0, ddof=1)).T) @ signed
    return np.append(gaps, -gaps)


def least(name, target, allowed, size):
    """The least measure of the flows from the target's units along the allowed pairs."""
    seekers, partners = np.nonzero(allowed & (target > 0)[:, None] & ~T)

    def loads(x):
        return np.bincount(partners, x[1:], N_UNITS)

    rules = [
        {
            "type": "eq",
            "fun": lambda x: (np.bincount(seekers, x[1:], N_UNITS) - target)[target > 0],
        },
        {"type": "ineq", "fun": lambda x: x[0] - terms(name, target - loads(x))},
        {"type": "ineq", "fun": lambda x: 1 - size * loads(x) @ loads(x)},
    ]
    start = np.append(1, target[seekers] / np.bincount(seekers)[seekers])
    return optimize.minimize(
        lambda x: x[0], start, bounds=optimize.Bounds(0, 9), constraints=rules, tol=1e-11
    ).fun


@pytest.mark.parametrize("name", ["smd", "ks", "energy"])
def test_a_traced_curve_is_dense_and_brackets_the_truth_between_its_knots(name):
    curve = frontier.compute(SAMPLE, name, weighted=True)
    table = curve.table
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()
    assert (upper[1:] - lower[:-1]).max() <= 0.05 * np.ptp(upper)
    for size in table.index[5:-1:16]:
        truth = optimize.minimize(
            lambda x: x[0],
            np.append(1, np.full(12, 1 / 12)),
            bounds=optimize.Bounds(0, 9),
            constraints=[
                {"type": "eq", "fun": lambda x: x[1:].sum() - 1},
                {"type": "ineq", "fun": lambda x: x[0] - terms(name, np.append(T[T] / 6, -x[1:]))},
                {"type": "ineq", "fun": lambda x, size=size: 1 - size * x[1:] @ x[1:]},
            ],
            tol=1e-11,
        ).fun
        assert table["lower"][size] - 1e-6 <= truth <= table["upper"][size] + 1e-6
        weights = curve.match_at(size).unit_weights / 6
        assert terms(name, np.where(T, weights, -weights)).max() == pytest.approx(
            table["upper"][size], abs=1e-9
        )
        assert weights[~T] @ weights[~T] <= 1 / size + 1e-9


@pytest.mark.parametrize(
    ("rule", "name"),
    [("caliper", "ks"), ("window", "smd"), ("differ", "energy"), ("forbidden", "energy")],
)
@pytest.mark.parametrize("most_listed", [100, 1])
def test_a_score_under_rules_brackets_the_best_flows(rule, name, most_listed, monkeypatch):
    # With one link listed for each unit, the bound must still allow for the other pairs.
    monkeypatch.setattr("frontier.optimised.allowed.MOST_LISTED", most_listed)
    options, allowed = RULES[rule]
    matched = genmatch.match(SAMPLE, **options)
    score = compare.scoring.score_within(matched, name, work=0.05)
    target = matched.unit_weights * T / matched.unit_weights[T].sum()
    truth = least(name, target, allowed, score.size)
    assert score.lower - 1e-6 <= truth <= score.upper + 1e-6
    if most_listed > 1:
        assert score.upper - score.lower <= 0.02 * score.value
    for found in (score.best, score.larger):
        pairs = found.pairs
        assert allowed[pairs["treated"], pairs["control"]].all()
        by_end = [np.bincount(pairs[end], pairs["weight"], N_UNITS) for end in pairs.columns[:2]]
        assert sum(by_end) == pytest.approx(found.unit_weights)
        assert found.effective_sizes[1] >= score.size - 1e-9
        assert terms(name, target - by_end[1] / by_end[1].sum()).max() <= score.value + 1e-8


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("estimand", ["ATC", "ATE"])
def test_the_best_pairs_are_a_matching_that_keeps_its_rules_in_a_record(estimand, weights):
    sample = genmatch.Sample(FRAME, "t", ["a", "b"], sample_weights=weights)
    matched = genmatch.match(sample, estimand=estimand, raw_caliper={"a": 1.0})
    score = compare.scoring.score_within(matched, "ks", work=0.02)
    best = score.best
    assert score.upper < score.value
    assert np.abs(A[best.pairs["treated"]] - A[best.pairs["control"]]).max() <= 1
    assert best.pairing.as_seeker == pytest.approx(matched.pairing.as_seeker)
    assert best.pairing.unit_weights == pytest.approx(best.unit_weights)
    rebuilt = genmatch.rebuild(genmatch.record(best), sample)
    assert rebuilt.design.options.raw_caliper == {"a": 1.0}
    assert genmatch.estimate(rebuilt, "y").estimate == pytest.approx(
        genmatch.estimate(best, "y").estimate
    )


def test_a_scores_samples_stand_for_the_population():
    """Half of the sampled controls are frail, but only a fifth of the population's are."""
    generator = np.random.default_rng(0)
    t, frail = np.arange(1_200) < 300, np.arange(1_200) % 2 == 0
    frame = pd.DataFrame(generator.normal(size=(1_200, 2)) + 0.3 * t[:, None], columns=["a", "b"])
    frame = frame.assign(t=t, w=np.where(frail & ~t, 1, 4))
    matched = genmatch.match(genmatch.Sample(frame, "t", ["a", "b"], sample_weights="w"))
    score = compare.score(matched, "smd")
    assert score.exact
    assert score.larger_size > 2 * score.size
    assert np.average(frail, weights=score.larger.unit_weights * ~t) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("most_stored", [0, 100])
def test_the_energy_bound_for_whole_controls_holds_and_is_tight(size, most_stored, monkeypatch):
    monkeypatch.setattr("frontier.optimised.subsets.MOST_TO_ENUMERATE", 0)
    monkeypatch.setattr("frontier.optimised.energy.MOST_STORED", most_stored)
    monkeypatch.setattr("frontier.problem.WORK_PER_SIZE", 0.1)
    truth = min(
        terms("energy", T / N_TREATED - np.isin(range(N_UNITS), chosen) / size)[0]
        for chosen in combinations(range(N_TREATED, N_UNITS), size)
    )
    lower = frontier.compute(SAMPLE, "energy", sizes=size).table["lower"][size]
    fractional = frontier.compute(SAMPLE, "energy", sizes=size, weighted=True).table["upper"][size]
    assert max(1.01 * fractional, truth / 1.5) < lower <= truth + 1e-9


def test_an_energy_curve_among_too_many_controls_to_store_is_still_a_line(monkeypatch):
    """The budget would pay for one round of steps that measure every distance."""
    sample = synthetic(1_500).sample()
    exact = frontier.compute(sample, "energy", weighted=True, sizes=900).table
    for limit, value in {"MOST_STORED": 100, "MOST_ROUNDED": 100, "N_LANDMARKS": 12}.items():
        monkeypatch.setattr(f"frontier.optimised.energy.{limit}", value)
    monkeypatch.setattr("frontier.curve.CURVE_WORK", 0.15)
    table = frontier.compute(sample, "energy", weighted=True).table
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()
    assert (upper[1:] - lower[:-1]).max() <= 0.05 * np.ptp(upper)
    assert table["lower"].loc[:900].max() <= exact["upper"][900]
