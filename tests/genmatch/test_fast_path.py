"""The tree, its float32 screen and the merged cells against a plain numpy matcher."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pytest

import genmatch
from genmatch.data.cells import Cells
from genmatch.distance.matcher import Matcher
from genmatch.distance.neighbours import shortlists
from genmatch.distance.neighbours.index import Index, Points
from genmatch.distance.neighbours.lists import STEP, cheapest_points
from genmatch.distance.neighbours.metrics import Metrics, euclidean
from genmatch.distance.problem import Problem, tie_ranks
from genmatch.distance.space import Space, basis_transform
from genmatch.evolution.evaluation import MetricEvaluator
from genmatch.evolution.workers import Workers
from tests import plain, plain_weights
from tests.samples import covariates_of, random_frame


@dataclass
class Scenario:
    """Random data with a random choice of every option."""

    seed: int
    replace: bool
    is_wide: bool = False

    def __post_init__(self):
        self.generator = generator = np.random.default_rng(self.seed)
        n, self.k = generator.integers(20, 90), generator.integers(1, 5)
        if self.is_wide:
            n, self.k = n + 150, self.k * 5 + 4
        self.frame = frame = random_frame(generator, n, self.k, tied=self.seed % 3 > 0)
        weighted = generator.random() < 0.4
        self.u = (frame["u"] / frame["u"].mean()).to_numpy() if weighted else np.ones(n)
        self.sample = genmatch.Sample(
            frame, "t", covariates_of(frame), sample_weights="u" if weighted else None
        )
        self.x, self.treated = frame[covariates_of(frame)].to_numpy(), frame["t"].to_numpy()
        self.basis = str(generator.choice(["mahalanobis", "standardized", "cholesky"]))
        self.options = {
            "estimand": str(generator.choice(["ATT", "ATC", "ATE"])),
            "n_matches": int(generator.choice([1, 1, 2, 3])),
            "replace": self.replace,
            "order": "closest" if self.replace else str(generator.choice(["closest", "data"])),
        }
        self.allowed = np.ones((n, n), dtype=bool)
        if generator.random() < 0.4:
            self.options["exact"] = ["g"]
            self.allowed &= frame["g"].to_numpy()[:, None] == frame["g"].to_numpy()
        if generator.random() < 0.4:
            self.options["raw_caliper"] = {"u": 1.2}
            self.allowed &= np.abs(frame["u"].to_numpy()[:, None] - frame["u"].to_numpy()) <= 1.2
        if generator.random() < 0.4:
            self.options["caliper"] = {"x0": 1.13}
            sd = np.sqrt(np.cov(self.x[:, 0], aweights=self.u, ddof=0))
            self.allowed &= np.abs(self.x[:, :1] - self.x[:, 0]) <= 1.13 * sd
        if generator.random() < 0.4:
            banned = generator.integers(0, n, (3 * n, 2))
            self.options["forbidden"] = banned.tolist()
            self.allowed[*banned.T] = self.allowed[*banned.T[::-1]] = False

    def weights(self, full):
        """Weights that span eight orders of magnitude, at any overall scale."""
        weights = 10 ** self.generator.uniform(-4, 4, self.k)
        if self.generator.random() < 0.3:
            weights = np.ones(self.k)
        weights *= 10.0 ** self.generator.choice([-9, 0, 0, 30])
        if not full:
            return weights
        return np.tril(self.generator.uniform(0.3, 1, (self.k, self.k))) * np.sqrt(weights)

    def distances(self, weights):
        matrix = weights @ weights.T if weights.ndim == 2 else weights
        return plain.squared_distances(self.x, self.basis, matrix / matrix.max(), self.u)

    def expected(self, weights, radius):
        common = (
            self.treated,
            self.options["estimand"],
            self.options["n_matches"],
            self.allowed,
            self.u,
        )
        if self.replace:
            return plain.match_with_replacement(self.distances(weights), *common, radius)
        ranks, order = tie_ranks(self.sample), self.options["order"]
        return plain.match_without_replacement(self.distances(weights), *common, ranks, order)

    def match(self, weights, radius):
        matrix = weights @ weights.T if weights.ndim == 2 else weights
        return genmatch.match(
            self.sample,
            basis=self.basis,
            metric_weights=matrix,
            tie_tolerance=radius * matrix.max(),
            **self.options,
        )


def choose_paths(monkeypatch, *, sweeps, scans):
    """Make small data take the paths of large data."""
    monkeypatch.setattr(shortlists, "LEAST_WORK", 1 if sweeps else np.inf)
    monkeypatch.setattr(shortlists, "LEAST_WORK_FOR_THREADS", 3_000)
    monkeypatch.setattr("genmatch.distance.neighbours.index.sweep_cost", lambda *_: 0)
    monkeypatch.setattr("genmatch.distance.matcher.MOST_SCANNED", 600 if scans else 0)
    monkeypatch.setattr("genmatch.distance.matcher.FEWEST_WIDE_TERMS", np.inf)


@pytest.mark.parametrize("sweeps", [True, False])
@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("seed", range(70))
def test_match_equals_the_plain_matcher(seed, replace, sweeps, monkeypatch):
    choose_paths(monkeypatch, sweeps=sweeps, scans=seed % 8 < 4)
    scenario = Scenario(seed, replace, is_wide=sweeps and seed % 7 == 0)
    weights, radius = scenario.weights(full=seed % 4 == 0), 0.05 * (seed % 5 == 0)
    expected = scenario.expected(weights, radius)
    if not expected.any():
        with pytest.raises(genmatch.DataError, match="No unit can be matched"):
            scenario.match(weights, radius)
        return
    matched = scenario.match(weights, radius)
    np.testing.assert_allclose(
        plain.matrix_of(matched), plain.by_treated(expected, scenario.treated), atol=1e-12
    )
    strata = scenario.frame["g"].to_numpy() if "exact" in scenario.options else None
    given = plain_weights.given(expected, scenario.x, scenario.treated, scenario.u, strata)
    np.testing.assert_allclose(matched.weights, given.sum(0) + expected.sum(1), atol=1e-12)
    focal = plain.focal_rows(scenario.treated, scenario.options["estimand"])
    assert matched.dropped.index.tolist() == [i for i in focal if not expected[i].any()]


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("seed", range(200, 230))
def test_every_lane_of_a_generation_equals_the_plain_matcher(seed, replace, monkeypatch):
    choose_paths(monkeypatch, sweeps=seed % 2, scans=seed % 4 < 2)
    scenario, seen = Scenario(seed, replace), []
    sample, n = scenario.sample, len(scenario.sample)
    n_candidates = 70 if replace else 8
    weights = np.array([scenario.weights(full=seed % 3 == 0) for _ in range(n_candidates)])
    radii = scenario.generator.choice([0, 0, 0.02 * replace], n_candidates)
    largest = [(w @ w.T if w.ndim == 2 else w).max() for w in weights]

    def record(matchings):
        for index in range(len(matchings)):
            (treated, pair_weights), (controls, _) = (
                group.of(index) for group in (matchings.treated, matchings.controls)
            )
            if matchings.pair_weights is not None:
                pair_weights = matchings.pair_weights[slice(*matchings.treated.starts[index:][:2])]
            seen.append(np.zeros((n, n)))
            np.add.at(seen[-1], (treated, controls), pair_weights)
        return np.zeros(len(matchings))

    problem = Problem(sample, genmatch.MatchOptions(**scenario.options), [np.arange(n)])
    transform = basis_transform(sample.distance.values, sample.weights, scenario.basis)
    evaluate = MetricEvaluator(
        Matcher(problem, Space.of(problem.cell_values, transform)), record, Workers(3, None), False
    )
    evaluate(Metrics(weights, radii * largest))
    for found, one, radius in zip(seen, weights, radii, strict=True):
        expected = plain.by_treated(scenario.expected(one, radius), scenario.treated)
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(300, 360))
def test_estimates_equal_the_plain_version(seed):
    scenario = Scenario(seed, replace=seed % 4 > 0)
    weights = 10 ** scenario.generator.uniform(-1, 1, scenario.k)
    matched, pairs = scenario.match(weights, 0.0), scenario.expected(weights, 0.0)
    used = pairs.sum(axis=0)
    identified = all(
        np.linalg.matrix_rank(np.c_[scenario.x, np.ones(len(used))][group & (used > 0)])
        == scenario.k + 1
        for group in (scenario.treated, ~scenario.treated)
        if used[group].any()
    )
    for neighbours, population in ((0, True), (0, False), (1, False), (3, True)):
        effect = genmatch.estimate(
            matched,
            "y",
            bias_adjust=identified,
            variance_neighbors=neighbours,
            method="abadie_imbens",
            target="population" if population else "sample",
        )
        expected = plain.abadie_imbens(
            pairs, scenario.treated, scenario.x, scenario.frame["y"].to_numpy(), scenario.u,
            scenario.distances(weights), adjust=identified, neighbours=neighbours,
            population=population, radius=0.0,
        )  # fmt: skip
        assert (effect.estimate, effect.se) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_optimal_order_equals_enumeration(seed):
    generator = np.random.default_rng(seed)
    frame = random_frame(generator, 9, 2, tied=seed % 2 == 0).assign(t=np.arange(9) < 3)
    n_matches, limit = (2, np.inf) if seed % 3 == 0 else (1, generator.uniform(0.2, 1.5))
    roots = np.sqrt(plain.squared_distances(frame[["x0", "x1"]]))
    allowed = np.abs(frame["u"].to_numpy()[:, None] - frame["u"].to_numpy()) <= limit
    seekers = np.repeat(range(3), n_matches)
    best = min(
        (-allowed[seekers, partners].sum(), (roots * allowed)[seekers, partners].sum())
        for partners in permutations(range(3, 9), len(seekers))
    )
    pairs = genmatch.match(
        genmatch.Sample(frame, "t", ["x0", "x1"]),
        replace=False,
        order="optimal",
        n_matches=n_matches,
        raw_caliper={"u": limit},
    ).pairs
    assert pairs["control"].is_unique
    assert (-len(pairs), roots[pairs["treated"], pairs["control"]].sum()) == pytest.approx(best)


def test_distances_that_float32_cannot_tell_apart_do_not_tie():
    frame = random_frame(np.random.default_rng(0), 30, 1, tied=False)
    frame.loc[:2, "x0"], frame.loc[:2, "t"] = [20.0, 19.0, 21.0 + 1e-10], [True, False, False]
    pairs = genmatch.match(genmatch.Sample(frame, "t", ["x0"])).pairs
    assert pairs.loc[pairs["treated"] == 0, "control"].tolist() == [1]


def test_a_deep_tree_equals_the_plain_matcher():
    generator = np.random.default_rng(1)
    frame = random_frame(generator, 1200, 3, tied=False)
    frame["x2"] = np.exp(4 * frame["x2"])
    x, treated = frame[covariates_of(frame)].to_numpy(), frame["t"].to_numpy()
    matched = genmatch.match(genmatch.Sample(frame, "t", covariates_of(frame)), n_matches=4)
    distances = plain.squared_distances(x)
    expected = plain.match_with_replacement(
        distances, treated, "ATT", 4, distances >= 0, np.ones(1200)
    )
    np.testing.assert_allclose(plain.matrix_of(matched), expected, atol=1e-12)


@pytest.mark.parametrize("most_scanned", [0, 50, 600])
@pytest.mark.parametrize("order", ["closest", "data"])
@pytest.mark.parametrize("seed", range(4))
def test_scarce_controls_equal_the_plain_matcher(seed, order, most_scanned, monkeypatch):
    monkeypatch.setattr("genmatch.distance.matcher.MOST_SCANNED", most_scanned)
    frame = random_frame(np.random.default_rng(seed), 200, 3, tied=seed % 2 == 0)
    frame["t"] = frame["x0"] + frame["u"] > (frame["x0"] + frame["u"]).quantile(0.6)
    sample, n_matches = genmatch.Sample(frame, "t", covariates_of(frame)), 1 + seed // 2
    distances = plain.squared_distances(sample.distance.values)
    expected = plain.match_without_replacement(
        distances,
        sample.treated,
        "ATT",
        n_matches,
        distances >= 0,
        np.ones(200),
        tie_ranks(sample),
        order,
    )
    matched = genmatch.match(sample, replace=False, order=order, n_matches=n_matches)
    np.testing.assert_allclose(plain.matrix_of(matched), expected, atol=1e-12)


def hard_points(generator, kind, n_axes):
    """Coordinates on which float32 loses most or all of its digits."""
    x = generator.standard_normal((500, n_axes))
    if kind == "far clusters":
        x += 1e4 * generator.integers(0, 3, (500, 1))
    elif kind == "ties":
        x = np.eye(n_axes)[generator.integers(0, n_axes, 500)] * (x[:, :1] > -1)
    elif kind == "near ties":
        x = np.sign(x) + 1e-8 * generator.standard_normal(x.shape)
    elif kind == "outliers":
        x[::50] *= 1e6
    return x * {"huge": 1e25, "tiny": 1e-25}.get(kind, 1)


KINDS = ["plain", "far clusters", "ties", "near ties", "outliers", "huge", "tiny"]


@pytest.mark.parametrize("need", [1, 3])
@pytest.mark.parametrize("n_axes", [2, 7, 9, 40])
@pytest.mark.parametrize("kind", KINDS)
def test_a_sweep_loses_no_neighbour_to_rounding(kind, n_axes, need, monkeypatch):
    choose_paths(monkeypatch, sweeps=True, scans=False)
    generator = np.random.default_rng(n_axes)
    x, counts = hard_points(generator, kind, n_axes), generator.integers(1, 3, 500)
    index = Index(Points.unconstrained(x, counts), np.arange(150), np.arange(150, 500))
    links = index.renumbered(index.links(euclidean(np.zeros(n_axes)), need))
    squares = ((x[:150, None] - x[150:]) ** 2).sum(axis=2)
    last = np.sort(np.repeat(squares, counts[150:], axis=1))[:, [need - 1]]
    expected = np.argwhere(squares <= last * (1 + 1e-14)) + np.array([0, 150])
    assert sorted(links[:, :2].tolist()) == expected.tolist()


@pytest.mark.parametrize("sweeps", [True, False])
@pytest.mark.parametrize("n_axes", [2, 20])
@pytest.mark.parametrize("kind", KINDS)
def test_cheapest_points_are_the_first_by_cost_and_label(kind, n_axes, sweeps, monkeypatch):
    choose_paths(monkeypatch, sweeps=sweeps, scans=False)
    generator = np.random.default_rng(n_axes)
    x, gauge = hard_points(generator, kind, n_axes), generator.random(500)
    strata, banned = generator.integers(0, 2, 500), generator.integers(0, 500, (9_000, 2))
    points = Points(
        coordinates=np.c_[x, gauge], counts=np.ones(500, dtype=int), strata=strata,
        limits=np.array([0.4]), forbidden=banned,
    )  # fmt: skip
    index = Index(points, np.arange(150), np.arange(150, 500))
    allowed = (strata[:, None] == strata) & (np.abs(gauge[:, None] - gauge) <= 0.4)
    allowed[*banned.T] = False
    squares = sum((column[:, None] - column) ** 2 for column in x.T)
    distances = np.where(allowed, np.rint(np.sqrt(squares) / STEP) * STEP, np.inf)
    for offset, n_listed in ((0, 1), (-3, 7), (1e7, 7), (0, 120)):
        prices = offset + generator.choice([0, 0, 0.3, 2, np.inf], 500)
        found, _ = cheapest_points(
            index.tree, index.queries, prices[index.partners], index.partners, n_listed
        )
        costs = (distances + prices)[index.seekers, 150:]
        first = np.argsort(costs, kind="stable")[:, :n_listed]
        expected = np.where(np.take_along_axis(costs, first, 1) < np.inf, first + 150, -1)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("scale", [1, 1e18])
def test_cells_hold_equal_rows_even_where_one_column_swamps_the_others(scale):
    generator = np.random.default_rng(0)
    values = generator.integers(-1, 2, (200, 3)) * generator.choice([-1.0, 1.0], (200, 3))
    values[:, 0] *= scale
    groups, numbers = generator.random(200) < 0.5, {}
    expected = [
        numbers.setdefault(row, len(numbers)) for row in zip(*values.T, groups, strict=True)
    ]
    assert Cells.of_equal_rows(values, [groups], np.ones(200)).of_unit.tolist() == expected
