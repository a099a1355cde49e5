"""Every default estimate, against a value that plain code computes from the formulas."""

from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import compare
import frontier
import genmatch
from tests import plain, plain_effects, plain_weights

exactly = partial(pytest.approx, rel=1e-8)
estimate = partial(genmatch.estimate, bias_adjust=True)
each_estimand = pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
each_target = pytest.mark.parametrize("target", ["population", "sample"])
COVARIATES = ["a", "b", "c"]


def study(generator, n=120, tied=False):
    """The effect varies with the covariates, and the outcome bends in them."""
    x = generator.integers(-2, 3, (n, 3)) * 1.0 if tied else generator.standard_normal((n, 3))
    t = generator.logistic(size=n) < 0.5 * x[:, 0] - 0.3 * x[:, 1] - 0.3
    y = x.sum(axis=1) + x[:, 1] ** 2 + t * (1 + 1.5 * x[:, 0]) + generator.standard_normal(n)
    return pd.DataFrame(x, columns=COVARIATES).assign(
        t=t,
        y=y,
        positive=np.exp(y / 6),
        binary=1.0 * (y > 1),
        stratum=(x[:, 0] > 0) + 2 * (x[:, 2] > 0),
        u=generator.uniform(0.3, 3, n),
    )


def arrays(data):
    return data["t"].to_numpy(), data[COVARIATES].to_numpy(), data["y"].to_numpy()


def sample_of(data, **options):
    return genmatch.Sample(data, "t", COVARIATES, **options)


def numbers(effect):
    return effect.estimate, effect.se


DATA, TIED = study(np.random.default_rng(1)), study(np.random.default_rng(2), tied=True)
T, X, Y = arrays(DATA)
SAMPLE, ONES, DISTANCES = sample_of(DATA), np.ones(len(DATA)), plain.squared_distances(X)


@each_target
@each_estimand
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(("data", "n_matches"), [(DATA, 1), (TIED, 2)], ids=["distinct", "tied"])
def test_the_regression_corrected_variance(data, n_matches, weighted, estimand, target):
    t, x, y = arrays(data)
    u, distances = data["u"].to_numpy() if weighted else ONES, plain.squared_distances(x)
    pairs = plain_effects.nearest(distances, t, estimand, n_matches, u)
    expected = plain_effects.corrected_abadie_imbens(
        pairs, t, x, y, u, distances, target == "population"
    )
    sample = sample_of(data, sample_weights="u" if weighted else None)
    matched = genmatch.match(sample, estimand=estimand, n_matches=n_matches)
    assert numbers(estimate(matched, "y", target=target)) == exactly(expected)


@each_estimand
def test_the_adjustment_for_an_estimated_score(estimand):
    expected = plain_effects.on_estimated_score(T, X, Y, estimand)
    unadjusted = plain_effects.on_estimated_score(T, X, Y, estimand, known=True)
    assert expected[1] != pytest.approx(unadjusted[1], rel=1e-4), "the data must show a change"
    matched = genmatch.match_propensity(SAMPLE, estimand=estimand)
    assert numbers(estimate(matched, "y")) == exactly(expected)


def stratum_weights(strata, u, estimand):
    """Each focal unit shares its weight among all of the other group in its stratum."""
    strata, u = np.asarray(strata), np.asarray(u)
    pairs = (strata[:, None] == strata) * (T[:, None] != T) * u
    pairs *= (u * plain_effects.is_focal(T, estimand) / pairs.sum(axis=1))[:, None]
    return pairs.sum(axis=1) + plain_weights.given(pairs, X, T, u, classes=[[strata]]).sum(axis=0)


@each_target
@each_estimand
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
def test_hc3_errors_of_strata(weighted, estimand, target):
    weights = stratum_weights(DATA["stratum"], DATA["u"] if weighted else ONES, estimand)
    expected = plain_effects.regression(weights, T, X, Y, estimand, None, target == "population")
    sample = sample_of(DATA, sample_weights="u" if weighted else None)
    matched = genmatch.match_exact(sample, ["stratum"], estimand=estimand)
    assert numbers(estimate(matched, "y", target=target)) == exactly(expected)


def sets_of(matched):
    return sparse.csgraph.connected_components(plain.matrix_of(matched), directed=False)[1]


@each_target
@pytest.mark.parametrize(
    ("design", "options"),
    [
        (genmatch.match, {"replace": False, "estimand": "ATT"}),
        (genmatch.match, {"replace": False, "estimand": "ATC"}),
        (genmatch.match_propensity, {"replace": False, "estimand": "ATT"}),
        (genmatch.match_optimal, {"estimand": "ATT"}),
        (genmatch.match_full, {"estimand": "ATT"}),
        (genmatch.match_full, {"estimand": "ATE"}),
    ],
)
def test_errors_clustered_on_the_matched_set(design, options, target):
    matched = design(sample_of(DATA, sample_weights="u"), **options)
    weights, sets = matched.weights.to_numpy(), sets_of(matched)
    expected = plain_effects.regression(
        weights, T, X, Y, options["estimand"], sets, target == "population"
    )
    assert numbers(estimate(matched, "y", target=target)) == exactly(expected)


@cache
def design_and_estimator(kind, estimand):
    """A matching, and a plain function from regressors and outcomes to its estimate and error."""
    if kind == "strata":
        weights = stratum_weights(DATA["stratum"], ONES, estimand)
        matched = genmatch.match_exact(SAMPLE, ["stratum"], estimand=estimand)
        return matched, partial(plain_effects.regression, weights, T, estimand=estimand)
    pairs = plain_effects.nearest(DISTANCES, T, estimand)
    estimator = partial(
        plain_effects.corrected_abadie_imbens, pairs, T, u=ONES, distances=DISTANCES
    )
    return genmatch.match(SAMPLE, estimand=estimand), estimator


each_kind = pytest.mark.parametrize("kind", ["pairs", "strata"])


@each_estimand
@each_kind
def test_a_risk_difference_adjusts_for_the_squared_prediction(kind, estimand):
    (matched, estimator), y = design_and_estimator(kind, estimand), DATA["binary"].to_numpy()
    expected = estimator(plain_effects.with_squared_predictions(X, y, T, estimand), y)
    assert numbers(estimate(matched, "binary")) == exactly(expected)


@each_estimand
@each_kind
@pytest.mark.parametrize("outcome", ["positive", "binary"])
def test_a_ratio_with_its_interval_and_p_value_on_the_log_scale(outcome, kind, estimand):
    (matched, estimator), y = design_and_estimator(kind, estimand), DATA[outcome].to_numpy()
    x = plain_effects.with_squared_predictions(X, y, T, estimand) if outcome == "binary" else X
    treated_mean, control_mean = estimator(x, y * T)[0], -estimator(x, y * ~T)[0]
    ratio, se = (
        treated_mean / control_mean,
        estimator(x, y / np.where(T, treated_mean, control_mean))[1],
    )
    effect = estimate(matched, outcome, contrast="ratio", level=0.8)
    assert numbers(effect) == exactly((ratio, se))
    assert effect.ci == exactly(np.exp(stats.norm.interval(0.8, np.log(ratio), se)))
    assert effect.p_value == exactly(stats.chi2.sf((np.log(ratio) / se) ** 2, 1))


@each_estimand
@each_kind
@pytest.mark.parametrize(
    ("options", "linearise"),
    [
        ({"contrast": "sd"}, plain_effects.sd_and_influence),
        ({"contrast": "quantile"}, partial(plain_effects.quantile_and_influence, level=0.5)),
        (
            {"contrast": "quantile", "quantile": 0.65},
            partial(plain_effects.quantile_and_influence, level=0.65),
        ),
    ],
    ids=["sd", "median", "quantile"],
)
def test_differences_in_spread_and_at_a_quantile(options, linearise, kind, estimand):
    matched, estimator = design_and_estimator(kind, estimand)
    weights = matched.weights.to_numpy()
    (one, of_treated), (other, of_controls) = (linearise(Y, weights * group) for group in (T, ~T))
    x = plain_effects.with_squared_predictions(X, Y, T, estimand)
    shift, se = estimator(x, np.where(T, of_treated, of_controls))
    effect = estimate(matched, "y", **options)
    assert (*numbers(effect), effect.unadjusted) == exactly((one - other + shift, se, one - other))


@pytest.mark.parametrize("options", [{}, {"level": 0.5}, {"level": 0.99}], ids=str)
def test_the_interval_and_p_value_are_the_normal_ones(options):
    matched, estimator = design_and_estimator("pairs", "ATC")
    (centre, se), effect = estimator(X, Y), estimate(matched, "y", **options)
    assert effect.level == options.get("level", 0.95)
    assert effect.ci == exactly(stats.norm.interval(options.get("level", 0.95), centre, se))
    assert effect.p_value == exactly(stats.chi2.sf((centre / se) ** 2, 1), abs=0)
    weights = matched.weights.to_numpy()
    means = [np.average(Y, weights=weights * group) for group in (T, ~T)]
    assert effect.unadjusted == exactly(means[0] - means[1])


def plain_att(data):
    t, x, y = arrays(data)
    distances = plain.squared_distances(x)
    pairs = plain_effects.nearest(distances, t, "ATT")
    return plain_effects.corrected_abadie_imbens(pairs, t, x, y, np.ones(len(y)), distances)


@dataclass(frozen=True, kw_only=True, eq=False)
class Watched(genmatch.Design):
    """Nearest-neighbour matching that keeps the rows that it is given."""

    name = "watched"
    seen: list = field(default_factory=list)

    def apply(self, sample):
        self.seen.append(DATA[DATA["a"].isin(sample.covariates.values[:, 0])])
        inner = genmatch.match(sample)
        return genmatch.Match.of_units(sample, self, inner.unit_weights, inner.pairing)

    def may_reuse(self, pairing):
        return True

    def describe(self, matched):
        return "We matched."


def test_subsampling_scales_the_spread_of_its_draws_by_the_finite_population_factor():
    design = Watched()
    effect = estimate(design.apply(SAMPLE), "y", method="subsampling", n_subsamples=12)
    draws, n = design.seen[1:], len(DATA)
    (m,) = {draw.index.nunique() for draw in draws}
    assert len({tuple(draw.index) for draw in draws}) == 12
    assert n**0.8 <= m < n**0.8 + 2
    spread = np.std([plain_att(draw)[0] for draw in draws], ddof=1)
    assert numbers(effect) == exactly((plain_att(DATA)[0], spread * np.sqrt(m / (n - m))))
    built_in = estimate(genmatch.match(SAMPLE), "y", method="subsampling", n_subsamples=12)
    assert numbers(built_in) == exactly(numbers(effect))


@pytest.mark.parametrize(("estimand", "focal", "sign"), [("ATT", T, 1), ("ATC", ~T, -1)])
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
def test_the_split_into_feasible_and_non_feasible_effects(weighted, estimand, focal, sign):
    u = DATA["u"].to_numpy() if weighted else ONES
    allowed = (np.abs(X[:, None] - X) <= 0.6).all(axis=2)
    pairs = plain.match_with_replacement(DISTANCES, T, estimand, 1, allowed, u)
    feasible = plain_effects.corrected_abadie_imbens(pairs, T, X, Y, u, DISTANCES)
    left = focal & ~pairs.any(axis=1)
    rest = sign * np.average(Y - plain_effects.hat(X, u * ~focal) @ Y, weights=u * left)
    share = pairs.sum() / u[focal].sum()

    sample = sample_of(DATA, sample_weights="u" if weighted else None)
    matched = genmatch.match(sample, estimand=estimand, raw_caliper=0.6)
    split = genmatch.decompose(matched, "y", bias_adjust=True)
    assert numbers(split.feasible) == exactly(feasible)
    assert (split.non_feasible, split.feasible_share) == exactly((rest, share))
    assert split.overall == exactly(share * feasible[0] + (1 - share) * rest)


def pair_differences(matched, outcome):
    values, pairs = matched.sample.data[outcome].to_numpy(), matched.pairs
    return values[pairs["treated"]] - values[pairs["control"]]


@pytest.mark.parametrize("outcome", ["y", "rounded", "harm"])
def test_rosenbaums_bounds_on_the_signed_rank_test(outcome):
    matched = genmatch.match_optimal(sample_of(DATA.assign(rounded=Y.round(), harm=-Y)))
    differences, gammas = pair_differences(matched, outcome), [1, 1.3, 2.5]
    p_value = partial(
        plain_effects.signed_rank_p_value, differences * (-1 if outcome == "harm" else 1)
    )
    side = "less" if outcome == "harm" else "greater"
    bounds = genmatch.sensitivity(matched, outcome, gammas=gammas, alternative=side, alpha=0.1)
    both = genmatch.sensitivity(matched, outcome, gammas=gammas, alpha=0.2)
    assert both.table["p_upper"].tolist() == exactly(
        np.minimum(2 * bounds.table["p_upper"], 1).tolist()
    )
    assert both.critical_gamma == exactly(bounds.critical_gamma)
    for gamma in gammas:
        row = bounds.table.loc[gamma]
        assert [row["p_lower"], row["p_upper"]] == exactly(
            [p_value(1 / gamma), p_value(gamma)], abs=0
        )
        assert [row["estimate_lower"], row["estimate_upper"]] == exactly(
            [plain_effects.hodges_lehmann(differences, odds) for odds in (gamma, 1 / gamma)]
        )
    assert p_value(bounds.critical_gamma) == exactly(0.1)


def test_rosenbaums_bounds_on_mcnemars_test():
    matched = genmatch.match_optimal(SAMPLE)
    differences = pair_differences(matched, "binary")
    counts = int((differences > 0).sum()), int((differences != 0).sum())
    expected = [stats.binomtest(*counts, chance, "greater").pvalue for chance in (0.4, 0.6)]
    table = genmatch.sensitivity(matched, "binary", gammas=[1.5], alternative="greater").table
    assert table.loc[1.5, ["p_lower", "p_upper"]].tolist() == exactly(expected, abs=0)


@pytest.mark.parametrize("adjust", [False, True])
def test_model_dependence_is_the_root_mean_square_change_over_splits(adjust):
    curve = frontier.compute(SAMPLE, "pair_distance")
    size = 45
    effects = curve.effects("y", [size], bias_adjust=adjust)
    weights, x = curve.match_at(size).weights.to_numpy(), X if adjust else X[:, :0]
    focal = weights * T / (weights @ T)

    def part(side):
        one, other = (plain_effects.hat(x, weights * side * group) @ Y for group in (T, ~T))
        return focal * side @ (one - other)

    base = part(ONES)
    changes = [part(side) + part(~side) - base for side in np.greater(X, focal @ X).T]
    spread = np.sqrt(np.mean(np.square(changes)))
    found = effects.loc[size, ["estimate", "model_lower", "model_upper"]]
    assert found.tolist() == exactly([base, base - spread, base + spread])


def test_a_studys_summaries_are_those_of_plain_estimates_on_its_draws():
    draws = {}

    def design(generator):
        data = study(generator, n=60)
        draws[data["y"].sum()] = data
        return sample_of(data), "y", 1.3

    n, options = 10, {"bias_adjust": True, "level": 0.6}
    result = compare.simulate(
        design, ["smd"], replications=n, n_jobs=1, max_evaluations=4, estimate_options=options
    )
    rows = result.replications.query("method == 'mahalanobis'")
    # A design is also drawn from to identify it, so the replications are found among the draws.
    known = np.array([plain_att(data) for data in draws.values()])
    estimates, ses = known[[np.abs(known[:, 0] - one).argmin() for one in rows["estimate"]]].T
    assert len(set(estimates)) == n
    margins = stats.norm.ppf(0.8) * ses
    covers = np.abs(estimates - 1.3) <= margins
    expected = {"coverage": covers.mean(), "coverage_mcse": stats.sem(covers * 1.0)}
    expected |= {"width": 2 * margins.mean(), "n_fitted": n, "n_failed": 0}
    for suffix, errors in (("", estimates - 1.3), ("_unadjusted", rows["unadjusted"] - 1.3)):
        rmse = np.sqrt(np.mean(errors**2))
        expected |= {f"bias{suffix}": errors.mean(), f"bias{suffix}_mcse": stats.sem(errors)}
        expected |= {f"rmse{suffix}": rmse, f"rmse{suffix}_mcse": stats.sem(errors**2) / (2 * rmse)}
    assert 0 < covers.mean() < 1
    found = result.table.xs("mahalanobis", level="method").iloc[0]
    assert found[list(expected)].to_dict() == exactly(expected)
