"""R's Matching package on 45 cases. Where R is at fault, the truth is the plain numpy version."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fitness
import genmatch
from tests import plain

DATA = Path(__file__).parents[1] / "data"
REFERENCE = json.loads((DATA / "matching_cases.json").read_text())


@dataclass
class Case:
    id: str
    dataset: str
    options: dict
    quirks: list
    expected: dict

    def __str__(self):
        return self.id

    @cached_property
    def data(self):
        file = REFERENCE["datasets"][self.dataset]["file"]
        return (
            genmatch.datasets.lalonde() if self.dataset == "lalonde" else pd.read_csv(DATA / file)
        )

    @property
    def names(self):
        return REFERENCE["datasets"][self.dataset]["covariates"]

    @property
    def outcome(self):
        return REFERENCE["datasets"][self.dataset]["outcome"]

    @property
    def treated(self):
        return self.data["treat"].to_numpy() == 1

    @property
    def basis(self):
        return "mahalanobis" if self.options["metric"] == "mahalanobis" else "standardized"

    @cached_property
    def u(self):
        name = self.options["sample_weights"]
        return (
            (self.data[name] / self.data[name].mean()).to_numpy()
            if name
            else np.ones(len(self.data))
        )

    @cached_property
    def forbidden(self):
        """R can set a pair's distance: a huge one forbids the pair, and 0 all others of its unit."""
        pairs = []
        for one, other, distance in self.options["restrict"] or []:
            if distance:
                pairs.append((one, other))
            else:
                one, other = (one, other) if self.treated[one] else (other, one)
                pairs += [(one, j) for j in np.flatnonzero(~self.treated) if j != other]
        return pairs

    @cached_property
    def matched(self):
        options = self.options
        sample = genmatch.Sample(
            self.data, "treat", self.names, sample_weights=options["sample_weights"]
        )
        return genmatch.match(
            sample,
            basis=self.basis,
            metric_weights=options["metric_weights"],
            tie_tolerance=options["distance_tolerance"],
            estimand=options["estimand"],
            n_matches=options["M"],
            replace=options["replace"],
            order="closest" if options["replace"] else "data",
            caliper=options["caliper"] and dict(zip(self.names, options["caliper"], strict=True)),
            exact=options["exact"] and list(np.array(self.names)[options["exact"]]),
            forbidden=self.forbidden,
            common_support=self.names[:1] if options["common_support"] else False,
        )

    @cached_property
    def effect(self):
        return genmatch.estimate(
            self.matched,
            self.outcome,
            bias_adjust=self.options["bias_adjust"],
            variance_neighbors=self.options["var_calc"] if self.options["replace"] else None,
            target="sample" if self.options["sample"] else "population",
        )

    @cached_property
    def x(self):
        return self.data[self.names].to_numpy(float)

    @cached_property
    def distances(self):
        return plain.squared_distances(self.x, self.basis, self.options["metric_weights"], self.u)

    @cached_property
    def true_pairs(self):
        """W[focal, match]: R's own, unless its sample weights spoil them."""
        options, n = self.options, len(self.data)
        if "Q7" not in self.quirks and options["estimand"] == "ATT":
            pairs, listed = np.zeros((n, n)), self.expected["pairs"]
            pairs[listed["treated"], listed["control"]] = listed["weight"]
            return pairs
        allowed = np.ones((n, n), dtype=bool)
        if options["caliper"]:
            sd = np.sqrt(np.diag(np.cov(self.x.T, aweights=self.u, ddof=0)))
            allowed = (np.abs(self.x[:, None] - self.x) <= sd * options["caliper"]).all(axis=2)
        return plain.match_with_replacement(
            self.distances, self.treated, options["estimand"], options["M"], allowed, self.u,
            options["distance_tolerance"],
        )  # fmt: skip

    def true_effect(self):
        return plain.abadie_imbens(
            self.true_pairs, self.treated, self.x, self.data[self.outcome].to_numpy(), self.u,
            self.distances, adjust=self.options["bias_adjust"], neighbours=self.options["var_calc"],
            population=not self.options["sample"], radius=self.options["distance_tolerance"],
        )  # fmt: skip


CASES = [Case(**case) for case in REFERENCE["cases"]]


def cases(condition):
    return pytest.mark.parametrize("case", [case for case in CASES if condition(case)], ids=str)


def spoils_se(case):
    return bool({"Q1", "Q2", "Q7"} & set(case.quirks))


def test_all_cases_are_present_and_their_data_load():
    assert len(CASES) == 45
    for case in CASES:
        sums = REFERENCE["datasets"][case.dataset]["column_sums"]
        assert case.data[list(sums)].sum().to_dict() == pytest.approx(sums)


@cases(lambda case: "Q7" not in case.quirks)
def test_pairs_and_estimates_agree_with_r(case):
    pairs, expected = case.matched.pairs, case.expected
    assert pairs["treated"].tolist() == expected["pairs"]["treated"]
    assert pairs["control"].tolist() == expected["pairs"]["control"]
    assert pairs["weight"].tolist() == pytest.approx(expected["pairs"]["weight"], rel=1e-12)
    n_trimmed = len(case.data) - expected["n_used"]
    assert len(case.matched.dropped) == expected["n_dropped"] + n_trimmed
    assert case.matched.n_treated == expected["n_distinct_treated"]
    assert case.matched.n_controls == expected["n_distinct_controls"]
    assert case.effect.estimate == pytest.approx(expected["est"], rel=1e-9)
    assert case.effect.unadjusted == pytest.approx(expected["est_noadj"], rel=1e-9)


@cases(lambda case: case.options["replace"] and not spoils_se(case))
def test_standard_error_agrees_with_r(case):
    assert case.effect.se == pytest.approx(case.expected["se"], rel=1e-9)


@cases(lambda case: not case.options["replace"] and case.options["M"] == 1)
def test_standard_error_of_disjoint_pairs_is_rs_standard_one_with_divisor_n_minus_1(case):
    n = case.expected["n_pairs"]
    expected = case.expected["se_standard"] * np.sqrt(n / (n - 1))
    assert case.effect.se == pytest.approx(expected, rel=1e-9)


@cases(lambda case: case.id in ("lalonde-maha-m4-ate-bias-var4", "ties-maha-ate-sample"))
def test_the_plain_version_agrees_with_r_where_r_is_right(case):
    assert case.true_effect() == pytest.approx(
        (case.expected["est"], case.expected["se"]), rel=1e-9
    )


@cases(spoils_se)
def test_corrected_results_agree_with_the_plain_version_and_not_with_r(case):
    np.testing.assert_allclose(
        plain.matrix_of(case.matched), plain.by_treated(case.true_pairs, case.treated), atol=1e-12
    )
    assert (case.effect.estimate, case.effect.se) == pytest.approx(case.true_effect(), rel=1e-9)
    assert case.effect.se != pytest.approx(case.expected["se"], rel=1e-6)


def test_dropped_units_leave_the_standard_error():
    (case,) = [case for case in CASES if case.id == "lalonde-caliper"]
    assert case.effect.se == pytest.approx(966.7, abs=0.05)


@cases(lambda case: case.expected["fitness"] and "Q7" not in case.quirks)
def test_t_tests_and_moments_agree_with_r(case):
    table, expected = case.matched.balance(), case.expected
    assert table["p_t"].tolist() == pytest.approx(expected["fitness"]["p"][: len(table)], abs=1e-9)
    ratios = np.array(expected["balance"]["var_ratio"], dtype=float)
    defined = np.isfinite(ratios)
    assert table["variance_ratio"][defined].tolist() == pytest.approx(ratios[defined], rel=1e-9)
    if not case.matched.n_lost:
        assert (100 * table["smd"]).tolist() == pytest.approx(
            expected["balance"]["sdiff"], abs=1e-8
        )


@cases(lambda case: case.expected["fitness"] and "Q3" not in case.quirks)
def test_ks_agrees_with_r_where_pairs_weigh_the_same(case):
    table, expected = case.matched.balance(), case.expected
    assert table["ks"].tolist() == pytest.approx(expected["balance"]["ecdf_max"], abs=1e-9)


@cases(lambda case: case.expected["fitness"] and "Q7" not in case.quirks)
def test_ks_pvalues_agree_with_r_on_rs_own_unweighted_rows(case):
    listed, expected = case.expected["pairs"], case.expected["fitness"]
    rows = np.array(listed["treated"]), np.array(listed["control"])
    n_rows, k = len(rows[0]), len(case.names)
    batch = fitness.Matchings.from_pairs(np.array([0, n_rows]), *rows, np.ones(n_rows))
    covariates = case.matched.sample.to_balance()
    gaps = fitness.KS().statistic(covariates)(batch)[0]
    assert gaps == pytest.approx(case.expected["balance"]["ecdf_max"], abs=1e-9)
    # Below 100 rows R's p-value is the exact one, and only the statistic is comparable.
    tested = (np.array(expected["test"][k:]) == "ks") & (n_rows >= 100)
    p = np.exp(-fitness.KSPValue().statistic(covariates)(batch)[0])
    assert p[tested] == pytest.approx(np.array(expected["p"][k:])[tested], abs=5e-5)


@cases(lambda case: case.expected["fitness"])
def test_pvalues_fitness_agrees_with_scipy_on_the_true_pairs(case):
    treated, controls = np.nonzero(case.true_pairs)
    weights = case.true_pairs[treated, controls]
    n, t_tests, ks_tests = weights.sum(), [], []
    for column in case.x.T:
        gaps = column[treated] - column[controls]
        mean = weights @ gaps / n
        error = np.sqrt(weights @ (gaps - mean) ** 2) / n
        t_tests.append(2 * stats.t.sf(abs(mean) / error, n - 1) if error else 1.0)
        gap = plain.ks_statistic(column[treated], weights, column[controls], weights)
        has_shape = len(set(column)) > 2
        ks_tests.append(stats.kstwobign.sf(gap * np.sqrt(n / 2)) if has_shape else t_tests[-1])

    pairs = case.matched.pairs
    batch = fitness.Matchings.from_pairs(
        np.array([0, len(pairs)]), *(np.array(pairs[c]) for c in pairs)
    )
    loss = fitness.PValues().bind(case.matched.sample.to_balance())(batch)[0]
    assert np.exp(-loss) == pytest.approx(sorted(t_tests + ks_tests), abs=1e-9)
