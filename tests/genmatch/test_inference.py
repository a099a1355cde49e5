from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import genmatch
from genmatch import DataError, OptionError, estimate, match
from tests.samples import lalonde, line, on_line

DATA = genmatch.datasets.lalonde().eval("works = re78 > 0")
THREE = genmatch.Sample(DATA, "treat", ["age", "educ", "re75"])


def simulated(seed, n=400, slope=1.0):
    generator = np.random.default_rng(seed)
    x, z = generator.standard_normal((2, n))
    t = generator.random(n) < special.expit(-0.6 + 0.5 * x)
    return pd.DataFrame(
        {
            "t": t,
            "x": x,
            "z": z,
            "y": t + x + slope * z + generator.standard_normal(n),
            "u": generator.lognormal(0, 0.8, n),
        }
    )


def test_the_balance_table_agrees_with_scipy_before_matching():
    row, (a, b) = match(THREE).balance().loc["age"], (DATA["age"][:185], DATA["age"][185:])
    assert row["p_t_before"] == pytest.approx(stats.ttest_ind(a, b, equal_var=False).pvalue)
    assert row["ks_before"] == pytest.approx(stats.ks_2samp(a, b).statistic)
    assert row["p_ks_before"] == pytest.approx(
        stats.kstwobign.sf(row["ks_before"] * (185 * 260 / 445) ** 0.5)
    )
    assert row["variance_ratio_before"] == pytest.approx(a.var() / b.var())


def test_paired_tests_of_balance_terms_that_vary_within_ties():
    matched = match(genmatch.Sample(DATA, "treat", ["black", "married"], balance=["age"]))
    pairs = matched.pairs
    gaps = DATA["age"][pairs["treated"]].to_numpy() - DATA["age"][pairs["control"]].to_numpy()
    mean = np.average(gaps, weights=pairs["weight"])
    t = mean / np.sqrt(np.average((gaps - mean) ** 2, weights=pairs["weight"]) / 185)
    assert matched.balance()["p_t"]["age"] == pytest.approx(2 * stats.t.sf(abs(t), 184))


def test_simulated_ks_pvalues_allow_for_ties():
    table = match(lalonde()).balance(ks_simulations=4000)
    # For an indicator the KS test is the test of two proportions.
    exact = stats.chi2_contingency(pd.crosstab(DATA["treat"], DATA["u75"]), correction=False).pvalue
    assert table["p_ks_before"]["u75"] == pytest.approx(exact, abs=0.015)
    assert match(lalonde()).balance()["p_ks_before"]["u75"] > 0.4


def test_imported_pairs_and_weights_give_the_same_balance_and_estimate():
    matched = match(THREE, n_matches=2)
    of_pairs = genmatch.Match.from_pairs(THREE, matched.pairs.drop(columns="weight"))
    of_weights = genmatch.Match.from_weights(THREE, matched.data()["weight"])
    pd.testing.assert_frame_equal(of_pairs.balance(), matched.balance())
    assert estimate(of_pairs, "re78").se == pytest.approx(estimate(matched, "re78").se)
    assert of_weights.balance()["ks"].tolist() == pytest.approx(matched.balance()["ks"])
    assert estimate(of_weights, "re78").estimate == pytest.approx(
        estimate(matched, "re78").estimate
    )


@pytest.mark.parametrize("adjust", [False, True])
def test_robust_regression_agrees_with_statsmodels(adjust):
    matched = genmatch.match_coarsened(THREE, 4)
    kept = matched.data()
    kept[["age", "educ", "re75"]] = (
        kept[["age", "educ", "re75"]] - kept.query("treat == 1")[["age", "educ", "re75"]].mean()
    )
    fit = smf.wls(
        "re78 ~ treat" + " * (age + educ + re75)" * adjust, kept, weights=kept["weight"]
    ).fit(cov_type="HC3")
    effect = estimate(matched, "re78", bias_adjust=adjust, target="sample")
    assert (effect.estimate, effect.se) == pytest.approx((fit.params["treat"], fit.bse["treat"]))


def test_clustered_errors_are_those_of_the_matched_sets():
    data = simulated(0)
    matched = match(genmatch.Sample(data, "t", ["x", "z"]), replace=False)
    pairs = matched.pairs
    gaps = data["y"][pairs["treated"]].to_numpy() - data["y"][pairs["control"]].to_numpy()
    assert estimate(matched, "y", bias_adjust=False).se == pytest.approx(stats.sem(gaps))


def test_risk_ratios_and_quantiles_without_adjustment_are_the_plain_ones():
    matched = genmatch.Match.from_weights(THREE, np.ones(445))
    risks = DATA.groupby("treat")["works"].mean()
    ratio = estimate(matched, "works", contrast="ratio", bias_adjust=False)
    textbook = np.sqrt((1 - risks[1]) / (185 * risks[1]) + (1 - risks[0]) / (260 * risks[0]))
    assert (ratio.contrast, ratio.estimate) == ("risk ratio", pytest.approx(risks[1] / risks[0]))
    assert ratio.se == pytest.approx(textbook, rel=0.01)
    assert np.prod(ratio.ci) == pytest.approx(ratio.estimate**2)
    assert estimate(matched, "works").contrast == "risk difference"
    upper = [
        np.quantile(DATA["re78"][rows], 0.75, method="inverted_cdf")
        for rows in (slice(185), slice(185, None))
    ]
    assert estimate(
        matched, "re78", contrast="quantile", quantile=0.75
    ).unadjusted == pytest.approx(upper[0] - upper[1])
    with pytest.raises(DataError, match="Many outcomes equal 0"):
        estimate(matched, "re78", contrast="quantile", quantile=0.1)


@pytest.mark.parametrize("design", [match, genmatch.match_propensity, genmatch.match_full])
def test_subsampling_agrees_with_the_formula(design):
    matched = design(genmatch.Sample(simulated(1, 1000), "t", ["x", "z"]))
    drawn, formula = (
        estimate(matched, "y", method="subsampling", n_subsamples=100, bias_adjust=True),
        estimate(matched, "y", bias_adjust=True),
    )
    assert drawn.estimate == pytest.approx(formula.estimate)
    assert drawn.se == pytest.approx(formula.se, rel=0.25)
    with pytest.raises(OptionError, match="bootstrap is invalid"):
        estimate(matched, "y", method="bootstrap")


def test_a_missing_outcome_matters_only_in_matched_units():
    data = line([1, 5, 9], [1.1, 5.2, 9.3, 50], y=[1, 2, 4, 0, 0, 1, np.nan])
    assert estimate(match(genmatch.Sample(data, "t", ["x"])), "y", bias_adjust=False).estimate == 2
    data.loc[[0, 3, 4], "y"] = np.nan
    with pytest.raises(DataError, match=r"missing for 3 matched units \(1 treated, 2 control\)"):
        estimate(match(genmatch.Sample(data, "t", ["x"])), "y")


def test_one_pair_has_no_standard_error():
    with pytest.warns(genmatch.MatchingWarning, match="too few"):
        effect = estimate(match(genmatch.Sample(line([1], [1, 5], y=[3, 1, 0]), "t", ["x"])), "y")
    assert effect.estimate == 2
    assert np.isnan(effect.se)


def test_a_difference_that_the_matches_cannot_adjust_for_is_named():
    data = line([1, 2, 3], [1, 2, 3.5], rare=[0, 0, 1, 0, 0, 0], y=range(6))
    with pytest.warns(genmatch.MatchingWarning, match="vary too little in 'rare'"):
        estimate(match(genmatch.Sample(data, "t", ["x", "rare"])), "y")


def test_who_left_and_the_split_of_the_effect():
    data = line([1, 2, 3, 10, 12], [1, 2, 3, 4])
    data["y"] = 2 * data["x"] + data["t"] * np.where(data["x"] > 5, 6, 1)
    matched = match(genmatch.Sample(data, "t", ["x"]), raw_caliper=0.5)
    assert matched.composition().loc["x", ["remained", "left"]].tolist() == [2, 11]
    split = genmatch.decompose(matched, "y")
    assert split.feasible.estimand == "FSATT"
    assert (
        split.feasible.estimate,
        split.non_feasible,
        split.feasible_share,
        split.overall,
    ) == pytest.approx((1, 6, 0.6, 3))
    assert "linear regression" in split.extrapolation


def test_rosenbaum_bounds():
    matched = match(THREE, replace=False)
    pairs = matched.pairs
    gaps = DATA["re78"][pairs["treated"]].to_numpy() - DATA["re78"][pairs["control"]].to_numpy()
    bounds = genmatch.sensitivity(matched, "re78", gammas=[1, 1.5], alternative="greater")
    wilcoxon = stats.wilcoxon(
        gaps, zero_method="pratt", alternative="greater", method="approx"
    ).pvalue
    averages = [(a + b) / 2 for a, b in combinations_with_replacement(gaps, 2)]
    assert bounds.table.loc[1].tolist() == pytest.approx(
        [wilcoxon, wilcoxon, np.median(averages), np.median(averages)]
    )

    ranks = stats.rankdata(np.abs(gaps))[gaps != 0]
    biased = (np.random.default_rng(0).random((40_000, len(ranks))) < 0.6) @ ranks
    assert bounds.table["p_upper"][1.5] == pytest.approx(
        (biased >= ranks[gaps[gaps != 0] > 0].sum()).mean(), abs=0.01
    )
    assert bounds.table.loc[1.5, ["estimate_lower", "estimate_upper"]].tolist() == pytest.approx(
        np.quantile(averages, [0.4, 0.6]), abs=2
    )
    at_critical = genmatch.sensitivity(
        matched, "re78", gammas=[bounds.critical_gamma], alternative="greater"
    )
    assert at_critical.table["p_upper"].iloc[0] == pytest.approx(0.05)


def test_rosenbaum_bounds_for_a_binary_outcome_and_a_harmful_treatment():
    y = [0] * 12 + [1] * 3 + [1] * 12 + [0] * 3
    sample = genmatch.Sample(line(range(15), range(15), y=y), "t", ["x"])
    bounds = genmatch.sensitivity(match(sample, replace=False), "y", gammas=[2])
    assert (bounds.test, bounds.alternative) == ("McNemar", "two-sided")
    assert bounds.table["p_upper"][2] == pytest.approx(2 * stats.binom.sf(11, 15, 2 / 3))
    with pytest.raises(DataError, match="disjoint pairs"):
        genmatch.sensitivity(match(THREE), "re78", gammas=[2])


@pytest.mark.parametrize("outcome", ["y", "count"])
def test_rosenbaum_bounds_keep_their_level(outcome):
    draws = np.random.default_rng(0).normal(size=(80, 400))
    draws = pd.DataFrame(draws.round() if outcome == "count" else draws).add_prefix("y")
    gaps = draws.to_numpy()[:40] - draws.to_numpy()[40:]
    p_values = stats.wilcoxon(gaps, zero_method="pratt", method="approx").pvalue
    assert 0.025 < np.mean(p_values < 0.05) < 0.075
    # The bounds reject where Wilcoxon's test does, even in the draws that are nearest to its level.
    sample = genmatch.Sample(line(range(40), range(40)).join(draws), "t", ["x"])
    matched = match(sample, replace=False)
    for draw in [*np.argsort(np.abs(p_values - 0.05))[:16], p_values.argmin(), p_values.argmax()]:
        bounds = genmatch.sensitivity(matched, f"y{draw}", gammas=[1])
        assert bounds.table["p_upper"][1] == pytest.approx(p_values[draw])
        assert (bounds.critical_gamma > 1) == (p_values[draw] < 0.05)


def test_too_few_controls_without_replacement_drop_listed_units():
    with pytest.warns(genmatch.MatchingWarning, match="all taken"):
        matched = match(on_line([0, 5, 9], [1, 2, 8, 10]), replace=False, n_matches=2)
    assert pd.concat([matched.pairs["treated"], matched.dropped.index.to_series()]).tolist() == [
        0,
        0,
        2,
        2,
        1,
    ]


def test_results_are_free_of_the_scale_of_outcomes_and_of_imported_weights():
    data = simulated(0).assign(
        count=lambda frame: frame["y"].round(), tenths=lambda frame: frame["count"] / 10
    )
    matched = match(genmatch.Sample(data, "t", ["x"]), replace=False)
    gammas = [genmatch.sensitivity(matched, name).critical_gamma for name in ("count", "tenths")]
    assert gammas[0] == pytest.approx(gammas[1])
    imported = genmatch.Match.from_pairs(matched.sample, matched.pairs.assign(weight=100))
    pd.testing.assert_frame_equal(imported.balance(), matched.balance())
    with pytest.raises(DataError, match="Many outcomes equal"):
        estimate(matched, "count", contrast="quantile")


def test_rosenbaum_bounds_take_treated_less_control_when_the_controls_seek():
    gaps = np.array([3, 1, -2, 5, 8, 4, 7, -0.5, 6])
    sample = genmatch.Sample(line(range(9), range(9), y=[*gaps, *[0] * 9]), "t", ["x"])
    matched = match(sample, estimand="ATC", replace=False)
    bounds = genmatch.sensitivity(matched, "y", gammas=[1], alternative="greater")
    p_value = stats.wilcoxon(gaps, alternative="greater", method="approx").pvalue
    shift = np.median([(a + b) / 2 for a, b in combinations_with_replacement(gaps, 2)])
    assert bounds.table.loc[1].tolist() == pytest.approx([p_value, p_value, shift, shift])
