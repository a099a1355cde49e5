"""The default estimator: its formulas against plain code, and what it promises users."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import linalg, special, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import threadpool_limits

import genmatch
from genmatch import DataError, Match, OptionError, estimate, match
from genmatch.models import inputs
from genmatch.models.regression import OutcomeModel, Regressions
from tests.plain_effects import is_focal

exactly = partial(pytest.approx, rel=1e-6)
each_estimand = pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
each_adjustment = pytest.mark.parametrize("adjust", ["flexible", True, False])
NAMES = ["a", "b", "c"]


def study(seed, n=120):
    """A curved outcome, and an effect of 1."""
    generator = np.random.default_rng(seed)
    x = generator.standard_normal((n, 3))
    t = generator.logistic(size=n) < 0.6 * x[:, 0] + 0.5 * x[:, 1] ** 2 - 1
    y = x[:, 0] + 2 * x[:, 1] ** 2 + t + 0.5 * generator.standard_normal(n)
    return pd.DataFrame(x, columns=NAMES).assign(
        t=t,
        y=y,
        binary=1.0 * (y + generator.standard_normal(n) > 2),
        u=generator.uniform(0.5, 2, n),
        school=np.arange(n) % 12,
        region=np.arange(n) % 3,
    )


def sample_of(data, **options):
    return genmatch.Sample(data, "t", NAMES, **options)


def numbers(effect):
    return effect.estimate, effect.se, effect.df


DATA = study(0)
T, Y = DATA["t"].to_numpy(), DATA["y"].to_numpy()


@cache
def nearest():
    return match(sample_of(DATA))


def ridge_predictions(model, ridge, features, u):
    """The features, and the matrix from outcomes to predictions."""
    design = np.column_stack([np.ones(len(u)), features - ridge.centre])
    seen = np.isin(np.arange(len(u)), model.group.units)
    weights = u * seen * (ridge.roots**2).sum() / u[seen].sum()
    precision = design.T * weights @ design + np.diag(1 / ridge.prior)
    return design, design @ np.linalg.solve(precision, design.T * weights)


def plain_mean(model, targets, weights, u, clusters, y=Y):
    """docs/methods.md, given the model's features, prior variances and mixing share."""
    features = model.regressions.basis.whitened(model.regressions.basis.raw(model.values))
    _, of_line = ridge_predictions(model, model.line, model.values, u)
    design, of_curve = ridge_predictions(model, model.curve, features, u)
    smoother = (1 - model.share) * of_line + model.share * of_curve
    in_all = weights + (targets - weights) @ smoother
    unmet = (targets - weights) @ (design - of_curve @ design)
    spread = model.curve.noise * y[model.group.units].var() * model.curve.prior[1:] @ unmet[1:] ** 2
    bias = (in_all - targets) @ features @ model.regressions.common_slopes
    influence = centred(targets, model.expected, clusters) + in_all * (y - model.expected)
    return in_all @ y, influence, in_all, bias, spread


def centred(weights, values, clusters):
    shares = pd.Series(weights).groupby(clusters).transform("sum").to_numpy()
    return weights * (values - weights @ values) / np.sqrt(1 - shares)


@pytest.mark.parametrize(
    ("estimand", "options"),
    [
        ("ATT", {}),
        ("ATC", {"sample_weights": "u"}),
        ("ATE", {"sample_weights": "u", "cluster": "school"}),
    ],
    ids=str,
)
def test_the_estimate_its_error_and_its_interval_follow_the_formulas(estimand, options):
    sample = sample_of(DATA, **options)
    matched, u = match(sample, estimand=estimand), sample.weights
    clusters = DATA["school"].to_numpy() if "cluster" in options else np.arange(len(u))
    seen = inputs.Inputs(sample.balance.values, u, clusters if "cluster" in options else None, 0)
    targets, parts = u * is_focal(T, estimand) / (u @ is_focal(T, estimand)), []
    regressions = Regressions(seen, Y, np.array([~T, T]))
    for group in (T, ~T):
        weights = matched.unit_weights * group / (matched.unit_weights @ group)
        if np.allclose(weights, targets):
            parts.append((weights @ Y, centred(weights, Y, clusters), weights, 0, 0))
        else:
            model = OutcomeModel(regressions, int(group is T))
            parts.append(plain_mean(model, targets, weights, u, clusters))
    means, influences, weights, biases, spreads = zip(*parts, strict=True)
    bias = (biases[0] - biases[1]) ** 2 + sum(spreads)
    noise = (np.bincount(clusters, influences[0] - influences[1]) ** 2).sum()
    squares = np.bincount(clusters, np.abs(weights[0] - weights[1])) ** 2
    df = (squares.sum() ** 2 / (squares**2).sum() - 1) * (1 + bias / noise) ** 2
    gap, se, df = means[0] - means[1], np.sqrt(noise + bias), min(df, clusters.max())

    effect = estimate(matched, "y", level=0.9)
    assert numbers(effect) == exactly((gap, se, df))
    assert (effect.treated_mean, effect.control_mean) == exactly(means)
    assert effect.ci == exactly(stats.t.interval(0.9, df, gap, se))
    assert effect.p_value == exactly(2 * stats.t.sf(abs(gap) / se, df), abs=0)
    assert effect.linear == exactly(estimate(matched, "y", bias_adjust=True).estimate)
    assert effect.unadjusted == exactly(estimate(matched, "y", bias_adjust=False).estimate)


def test_the_jackknifes_bias_within_cells_adds_to_the_bias_of_the_curve():
    # Many units share their covariates, and the outcome rises with the sample weight.
    data = DATA.round(dict.fromkeys(NAMES, 0)).assign(u=np.exp(2 * np.sin(5 * Y)))
    data["y"] = y = Y + np.log(data["u"].to_numpy())
    sample = sample_of(data, sample_weights="u")
    matched, u, units = match(sample), sample.weights, np.arange(120)
    seen = inputs.Inputs(sample.balance.values, u, None, 0)
    model = OutcomeModel(Regressions(seen, y, np.array([~T, T])), 0)
    targets, weights = (matched.unit_weights * g / (matched.unit_weights @ g) for g in (T, ~T))
    _, influence, _, bias, spread = plain_mean(model, targets, weights, u, units, y)
    for _, cell in data.assign(w=weights, e=y - model.fitted).query("w > 0").groupby(NAMES):
        w, e = cell["w"].to_numpy(), cell["e"].to_numpy()
        if len(w) > 1:
            without = [np.average(e[rest], weights=w[rest]) for rest in ~np.eye(len(w), dtype=bool)]
            bias += w.sum() * (len(w) - 1) * (np.mean(without) - np.average(e, weights=w))
    noise = np.sum((centred(targets, y, units) - influence) ** 2)
    assert estimate(matched, "y").se == exactly(np.sqrt(noise + bias**2 + spread))


def test_each_arms_mean_for_everybody_follows_the_same_formulas():
    arm, u, units = T * (1 + (DATA["c"].to_numpy() > 0)), np.ones(120), np.arange(120)
    matched = genmatch.Arms(DATA.assign(arm=arm), "arm", NAMES).match()
    seen = inputs.Inputs(DATA[NAMES].to_numpy(), u, None, 0)
    regressions, parts = Regressions(seen, Y, arm == np.arange(3)[:, None]), []
    for level in range(3):
        weights = matched.weights.to_numpy() * (arm == level) / 120
        parts.append(plain_mean(OutcomeModel(regressions, level), u / 120, weights, u, units))
    means, influences, _, biases, spreads = map(np.array, zip(*parts, strict=True))
    contrasts = np.array([[-1, 1, 0], [-1, 0, 1], [0, -1, 1]])
    of_means = influences @ influences.T + np.outer(biases, biases) + np.diag(spreads)
    found = matched.estimate("y")
    assert found.table["estimate"].tolist() == exactly(contrasts @ means)
    assert found.covariance.to_numpy() == exactly(contrasts @ of_means @ contrasts.T)


@pytest.mark.parametrize("clustered", [False, True])
def test_a_ridges_residuals_are_those_of_fits_without_the_unit_or_its_cluster(clustered):
    u, clusters = DATA["u"].to_numpy(), DATA["school"].to_numpy()
    seen = inputs.Inputs(DATA[NAMES].to_numpy(), u, clusters if clustered else None, 0)
    model = OutcomeModel(Regressions(seen, Y, np.array([~T]), curved=False), 0)
    left_out, ridge = clusters if clustered else np.arange(len(u)), model.line
    design, matrix = ridge_predictions(model, ridge, model.values, u)
    assert model.fitted == pytest.approx(matrix @ Y, abs=1e-5)
    errors, roots = np.zeros(len(u)), np.sqrt(u)
    errors[model.group.units] = ridge.left_out(inputs.blocks_of(model.group.related))[0]
    for label in np.unique(left_out[~T]):
        own = ~T & (left_out == label)
        weights = u * (~T & ~own) * (ridge.roots**2).sum() / u[~T].sum()
        precision = design.T * weights @ design + np.diag(1 / ridge.prior)
        slopes = np.linalg.solve(precision, design.T * weights @ Y)
        assert Y[~T].std() * errors[own] == pytest.approx((Y - design @ slopes)[own], abs=1e-5)
        # CR2, which for one unit is HC2.
        block = np.eye(own.sum()) - (roots[:, None] * matrix / roots)[np.ix_(own, own)]
        noise = np.linalg.solve(linalg.sqrtm(block), (roots * (Y - matrix @ Y))[own]) / roots[own]
        assert (Y - model.expected)[own] == pytest.approx(noise, abs=1e-5)


def test_sample_weights_within_small_cells_add_the_jackknifes_bias():
    data = DATA.assign(cell=pd.Categorical(np.arange(120) % 9), u=np.exp(DATA["c"]), y=DATA["c"])
    matched = match(genmatch.Sample(data, "t", ["cell"], sample_weights="u"))
    weights, y, bias = matched.unit_weights * ~T / (matched.unit_weights @ ~T), data["y"], 0
    for _, rows in data[weights > 0].groupby("cell"):
        own = weights[rows.index]
        without = [np.average(rows["y"], weights=own * (rows.index != at)) for at in rows.index]
        bias += own.sum() * (len(own) - 1) * (np.mean(without) - np.average(rows["y"], weights=own))
    seen = inputs.Inputs(matched.sample.balance.values, matched.sample.weights, None, 0)
    expected = OutcomeModel(Regressions(seen, y.to_numpy(), np.array([~T, T])), 0).expected
    targets = matched.unit_weights * T / (matched.unit_weights @ T)
    influence = centred(targets, y, data.index) - centred(targets, expected, data.index)
    noise = ((influence - weights * (y - expected)) ** 2).sum()
    assert bias**2 > 0.02 * noise
    assert estimate(matched, "y").se == pytest.approx(np.sqrt(noise + bias**2), rel=1e-3)


def test_the_common_curve_is_each_groups_own_where_that_group_has_units():
    x = np.r_[np.linspace(-2, 0.5, 150), np.linspace(-0.5, 2, 150)]
    t, seen = np.arange(300) >= 150, inputs.Inputs(x[:, None], np.ones(300), None, 0)
    y = np.exp(x) + 40 * t + 0.05 * np.sin(np.arange(300) ** 2)
    regressions = Regressions(seen, y, np.array([~t, t]))
    curve = (
        regressions.basis.whitened(regressions.basis.raw(seen.values)) @ regressions.common_slopes
    )
    assert np.std(curve - np.exp(x)) < 0.02


def test_the_mixture_has_the_least_leave_one_out_error():
    seen = inputs.Inputs(DATA[NAMES].to_numpy(), np.ones(120), None, 0)
    y = DATA.eval("a + 0.15 * b ** 2 + u").to_numpy()
    model = OutcomeModel(Regressions(seen, y, np.array([~T, T])), 0)
    line, curve = (ridge.left_out(None)[0] for ridge in (model.line, model.curve))
    shares = np.linspace(0, 1, 1001)
    errors = ((line + shares[:, None] * (curve - line)) ** 2).sum(axis=1)
    assert 0 < model.share < 1
    assert model.share == pytest.approx(shares[errors.argmin()], abs=1e-3)


def test_a_product_of_a_step_and_a_hinge_is_found_and_noise_gives_no_term():
    generator = np.random.default_rng(0)
    x, t = generator.integers(20, size=(1500, 8)) * 1.0, np.arange(1500) % 3 == 0
    seen, members = inputs.Inputs(x, np.ones(1500), None, 0), np.array([~t, t])
    mean = (x[:, 2] > 12) * np.maximum(x[:, 5] - 7.5, 0) + 3 * (x[:, 0] > 4)
    model = OutcomeModel(Regressions(seen, mean + 0.3 * generator.normal(size=1500), members), 0)
    assert np.std((model.fitted - mean)[t]) < 0.1
    costs = (x[:, 0] > generator.uniform(0, 30, 1500)) * generator.lognormal(0, 1.3, 1500)
    assert not Regressions(seen, costs, members).basis.terms


def test_a_term_is_not_followed_far_beyond_the_units_that_it_was_chosen_for():
    generator = np.random.default_rng(2)
    x, t = generator.normal(size=(2000, 3)), np.arange(2000) < 400
    x[:, 0] = generator.integers(10, size=2000)
    x[x[:, 0] == 9, 1] = generator.uniform(0, 0.1, np.count_nonzero(x[:, 0] == 9))
    x[0, :2] = 9, 2.5
    y = 60 * (x[:, 0] == 9) * x[:, 1].clip(max=0.1) + 0.3 * generator.normal(size=2000)
    seen = inputs.Inputs(x, np.ones(2000), None, 0)
    model = OutcomeModel(Regressions(seen, np.where(t, np.nan, y), np.array([~t])), 0)
    assert model.fitted[0] < 60 * 2.5 / 3


def test_a_curve_that_only_the_treated_show_widens_the_controls_mean_beyond_their_range():
    x = np.r_[np.linspace(-2, 0, 150), np.linspace(-1, 3, 100)]
    data = pd.DataFrame(
        {"x": x, "t": np.arange(250) >= 150, "line": x + np.sin(np.arange(250) ** 2)}
    )
    data = data.eval("bent = line + t * (x > 0.5) * 6 * (x - 0.5)")
    arms = genmatch.Arms(data, "t", ["x"], focal=True).match()
    line, bent = (arms.estimate(name).means.loc[False] for name in ("line", "bent"))
    assert bent["se"] > 2 * line["se"]
    assert abs(bent["estimate"] - line["estimate"]) < bent["se"]


@pytest.mark.parametrize("options", [{}, {"cluster": "school", "sample_weights": "u"}], ids=str)
@pytest.mark.parametrize("outcome", ["y", "binary"])
def test_row_order_units_and_threads_change_nothing(outcome, options):
    expected = np.array(numbers(estimate(match(sample_of(DATA, **options)), outcome)))
    changed = DATA.sample(frac=1, random_state=1).eval("a = 1e6 * a + 5").eval("y = 1e-5 * y + 3")
    with threadpool_limits(2):
        found = numbers(estimate(match(sample_of(changed, **options)), outcome))
    assert found == exactly(expected * ([1e-5, 1e-5, 1] if outcome == "y" else 1), abs=0)


@each_estimand
def test_an_exact_match_is_not_adjusted(estimand):
    data = DATA.assign(a=DATA["a"] > 0, b=DATA["b"] > 0, c=DATA["c"] > 0)
    effect = estimate(match(sample_of(data), estimand=estimand), "y")
    assert effect.estimate == pytest.approx(effect.unadjusted, rel=1e-12)


def test_a_model_fitted_on_part_of_a_large_group_predicts_the_rest(monkeypatch):
    monkeypatch.setattr(inputs, "MOST_UNITS", 300)
    effects = [estimate(match(sample_of(study(seed, 3000))), "y") for seed in (1, 2, 3)]
    for effect in effects:
        assert effect.estimate == pytest.approx(1, abs=min(2 * effect.se, 0.06))
    assert np.mean([effect.se for effect in effects]) < 0.07


def test_what_pairs_share_beyond_the_covariates_is_not_counted_as_noise():
    data = DATA.assign(t=np.arange(120) % 2, family=[f"f{at // 2}" for at in range(120)])
    data[NAMES] = DATA[NAMES].to_numpy()[np.arange(120) // 2] + 0.05 * DATA[NAMES]
    data["y"] = data["t"] + 10 * np.sin(np.arange(120) // 2) + 0.3 * np.cos(np.arange(120) ** 2)
    assert estimate(match(sample_of(data), exact=["family"]), "y").se < 0.2


def sited(seed, n_sites=30, n=300):
    """Sites that drive the treatment, and `shared`, which is the same throughout each."""
    generator = np.random.default_rng(seed)
    site = generator.integers(n_sites, size=n)
    shared = generator.standard_normal(n_sites)[site]
    data = pd.DataFrame(generator.standard_normal((n, 4)), columns=[*NAMES, "noise"])
    t = generator.logistic(size=n) < shared - 0.6
    return data.assign(site=site, shared=3 * shared, t=t).eval("y = t + a + b + shared + noise")


@pytest.mark.parametrize(("n_sites", "n"), [(2, 300), (30, 300), (70, 300), (400, 1500)])
def test_an_exact_column_acts_alike_as_numbers_and_as_labels(n_sites, n):
    data = sited(0, n_sites, n)
    as_numbers, as_labels = (
        numbers(estimate(match(sample_of(data.assign(site=site)), exact="site"), "y"))
        for site in (data["site"], data["site"].map(lambda code: f"s{999 - code:03}"))
    )
    assert as_numbers == exactly(as_labels)


@each_estimand
@pytest.mark.parametrize("adjust", ["flexible", LinearRegression()], ids=["flexible", "regressor"])
def test_what_every_pair_shares_cancels(estimand, adjust):
    matched = match(sample_of(sited(1)), estimand=estimand, exact="site")
    assert estimate(matched, "shared", bias_adjust=adjust).estimate == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("is_covariate", [False, True])
def test_many_sites_add_no_bias_and_no_width(is_covariate):
    names = NAMES + ["site"] * is_covariate
    studies = (sited(seed).astype({"site": "category"}) for seed in range(20))
    effects = [
        estimate(match(genmatch.Sample(data, "t", names), exact="site"), "y") for data in studies
    ]
    assert np.mean([one.estimate for one in effects]) == pytest.approx(1, abs=0.12)
    assert np.mean([one.se for one in effects]) < 0.3


@pytest.mark.parametrize(("n_sites", "n"), [(70, 300), (400, 4000)])
def test_with_very_many_levels_the_slopes_are_those_within_levels(n_sites, n):
    data = sited(2, n_sites, n).eval("a = a + t + shared").eval("y = t + a + 5 * shared")
    assert estimate(match(sample_of(data), exact="site"), "y").estimate == pytest.approx(1, abs=0.3)


def test_a_step_in_the_outcome_keeps_its_height():
    data = study(6, 600).round(1)
    step = (data["a"] > 0.5) & (data["b"] < 0.3)
    data["t"] = np.random.default_rng(0).logistic(size=600) < 2 * step - 1
    data["y"] = 5 * step + data["c"] + 0.1 * data["u"]
    unmatched = Match.from_weights(sample_of(data), np.ones(600))
    assert estimate(unmatched, "y").estimate == pytest.approx(0, abs=0.05)


def test_a_surface_in_two_columns_is_learned():
    data = study(7, 500).eval("fold = abs(a - c) + sin(2 * a) * b")
    data["t"] = np.random.default_rng(0).logistic(size=500) < data["fold"] - 1.8
    unmatched = Match.from_weights(sample_of(data.eval("y = fold + 0.1 * u")), np.ones(500))
    effect = estimate(unmatched, "y")
    assert abs(effect.estimate) < 0.1 * effect.linear


@each_estimand
def test_a_constant_effect_moves_the_estimate_and_not_its_error(estimand):
    matched = match(sample_of(DATA.eval("more = y + 100 * t")), estimand=estimand)
    value, se, df = numbers(estimate(matched, "y"))
    assert numbers(estimate(matched, "more")) == exactly((value + 100, se, df))


def test_one_far_value_is_a_concern():
    data = DATA.assign(c=DATA["c"].mask(DATA.index == T.argmax(), 999))
    assert "extrapolates: in 'b', 'c'" in repr(estimate(match(sample_of(data)), "y"))


@pytest.mark.parametrize("adjust", ["flexible", LinearRegression()])
@pytest.mark.parametrize("code", [-999, 9999])
def test_an_unmatched_stray_outcome_counts_as_missing_and_is_named(code, adjust):
    row = DATA.index[match(genmatch.Sample(DATA, "t", NAMES)).weights == 0][3]
    coded, blank = (
        match(genmatch.Sample(DATA.assign(y=DATA["y"].mask(DATA.index == row, one)), "t", NAMES))
        for one in (code, np.nan)
    )
    one, other = (estimate(matched, "y", bias_adjust=adjust) for matched in (coded, blank))
    assert (one.estimate, one.se) == exactly((other.estimate, other.se))
    assert f"{code} in 1 row" in " ".join(one.concerns)
    assert "far beyond" not in " ".join(other.concerns)


@pytest.mark.parametrize("n_matched_events", [0, 3])
def test_a_stray_code_in_a_rare_outcome_leaves_its_error_alone(n_matched_events):
    is_used = match(genmatch.Sample(DATA, "t", NAMES)).weights > 0
    row, *unused = DATA.index[~is_used][:5]
    events = [*unused, *DATA.index[is_used & ~T][:n_matched_events], *DATA.index[T][:4]]
    rare = pd.Series(1.0 * DATA.index.isin(events))
    frame = DATA.assign(coded=rare.mask(rare.index == row, 999), blank=rare.mask(rare.index == row))
    one, other = (
        estimate(match(genmatch.Sample(frame, "t", NAMES)), y) for y in ("coded", "blank")
    )
    assert (one.estimate, one.se) == exactly((other.estimate, other.se))


def test_a_far_outcome_that_one_subgroup_matches_counts_in_full():
    matched = match(genmatch.Sample(DATA, "t", NAMES), exact="region")
    row = DATA.index[(matched.weights > 0) & ~T & (DATA["region"] == 2)][0]
    frame = DATA.assign(y=DATA["y"].mask(DATA.index == row, 1e4))
    matched = match(genmatch.Sample(frame, "t", NAMES), exact="region")
    assert genmatch.effects(matched, "y", by="region")["estimate"].min() < -100


def test_skewed_costs_far_from_the_target_do_not_wreck_the_estimate():
    errors = []
    for seed in range(15):
        generator = np.random.default_rng(seed)
        x = generator.standard_normal((400, 3))
        frame = pd.DataFrame(x, columns=NAMES).assign(
            t=generator.logistic(size=400) < x @ [-1.5, -0.6, 0] - 1,
            y=np.exp(x @ [1.2, 0.4, 0] + generator.standard_normal(400)),
        )
        effect = estimate(match(genmatch.Sample(frame, "t", NAMES)), "y")
        errors.append([effect.estimate, effect.unadjusted])
    # A model that learns from every control has three times the unadjusted error.
    ours, unadjusted = np.linalg.norm(errors, axis=0)
    assert ours < 1.5 * unadjusted


def test_a_mean_below_every_outcome_and_below_zero_is_a_concern():
    x = np.r_[np.linspace(-3, -1, 20), np.linspace(0, 3, 40)]
    frame = pd.DataFrame({"x": x, "t": x < 0, "y": np.abs(x) + 0.1 * np.sin(50 * x) ** 2})
    effect = estimate(match(genmatch.Sample(frame, "t", ["x"])), "y")
    assert effect.control_mean < 0
    assert "no outcome is below 0" in " ".join(effect.concerns)


def test_a_risk_in_percent_is_adjusted_as_a_risk():
    matched = match(genmatch.Sample(DATA.assign(percent=100 * DATA["binary"]), "t", NAMES))
    risk, percent = (estimate(matched, name) for name in ("binary", "percent"))
    assert percent.control_mean == exactly(100 * risk.control_mean)


@pytest.mark.parametrize("by", [None, "region"])
def test_a_regressor_sees_the_outcome_as_it_was_given(by):
    frame = DATA.assign(y=np.exp(5 + 0.3 * DATA["a"] - 0.2 * DATA["b"]))
    on_logs = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    matched = match(genmatch.Sample(frame, "t", NAMES))
    table = genmatch.effects(matched, "y", by=by, bias_adjust=on_logs)
    assert table["estimate"].abs().max() < 1e-8


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_an_outcome_beyond_floating_point_is_refused(scale):
    matched = match(genmatch.Sample(DATA.assign(y=DATA["y"] * scale), "t", NAMES))
    with pytest.raises(DataError, match="Change its units"):
        estimate(matched, "y")


def test_one_treated_unit_has_a_concern_in_place_of_a_standard_error():
    matched = match(sample_of(DATA.assign(t=DATA.index == 0)))
    with pytest.warns(genmatch.MatchingWarning, match="too few matched units"):
        effect = estimate(matched, "y")
    assert np.isnan(effect.se)
    assert "too few matched units for a standard error (1 treated" in effect.concerns[-1]


def test_a_regressor_is_cloned_seeded_and_cross_fitted():
    exact = match(sample_of(DATA.eval("y = 2 * a - b + 3 * t")))
    assert estimate(exact, "y", bias_adjust=LinearRegression()).estimate == pytest.approx(3)
    tree = make_pipeline(ExtraTreeRegressor())
    one, again, other = (
        estimate(nearest(), "y", bias_adjust=tree, seed=seed) for seed in (0, 0, 1)
    )
    assert numbers(one) == numbers(again) != numbers(other)
    assert (one.adjustment, tree[0].random_state, hasattr(tree[0], "tree_")) == (
        "Pipeline",
        None,
        False,
    )
    useless = estimate(nearest(), "y", bias_adjust=DummyRegressor())
    assert useless.ci[0] < 1 < useless.ci[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bias_adjust": "flexibel"}, "Did you mean 'flexible'"),
        ({"bias_adjust": LogisticRegression()}, "regressor"),
        ({"bias_adjust": LinearRegression}, "instance"),
        ({"bias_adjust": "flexible", "variance_neighbors": 2}, "linear"),
        ({"bias_adjust": "flexible", "method": "regression"}, "linear"),
    ],
)
def test_adjustments_that_mean_nothing_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        estimate(nearest(), "y", **options)


@pytest.mark.parametrize("options", [{"variance_neighbors": 2}, {"method": "regression"}], ids=str)
def test_an_option_of_the_published_formulas_makes_the_default_linear(options):
    linear = estimate(nearest(), "y", bias_adjust=True, **options)
    assert numbers(estimate(nearest(), "y", **options)) == numbers(linear)


def test_concerns_name_extrapolation_and_disagreement():
    data = study(2, 600)
    shifted = data.assign(a=data["a"] + 4 * data["t"])
    assert "extrapolates: in 'a'" in repr(estimate(match(sample_of(shifted)), "y"))
    unmatched = Match.from_weights(sample_of(data), np.ones(600))
    assert "linear adjustment gives" in repr(estimate(unmatched, "y"))
    assert not estimate(
        match(sample_of(data.eval("y = a + b + u").eval("t = u > 1.5"))), "y"
    ).concerns


def test_subsampling_fits_the_models_again_and_agrees_with_the_influence_values():
    matched = match(sample_of(study(5, 600)))
    drawn, usual = (
        estimate(matched, "y", method="subsampling", n_subsamples=25),
        estimate(matched, "y"),
    )
    assert drawn.estimate == usual.estimate
    assert 0.7 < drawn.se / usual.se < 2


# Binary outcomes


@each_adjustment
def test_risks_stay_within_their_bounds_under_a_skewed_covariate(adjust):
    data = DATA.assign(a=np.exp(DATA["a"]))
    data.loc[data.index[T][:3], "a"] = 500.0
    for estimand in ("ATT", "ATE"):
        effect = estimate(match(sample_of(data), estimand=estimand), "binary", bias_adjust=adjust)
        assert 0 <= effect.treated_mean <= 1
        assert 0 <= effect.control_mean <= 1
        assert effect.estimate == pytest.approx(effect.treated_mean - effect.control_mean)


@each_adjustment
def test_rare_events_among_few_controls_are_not_falsely_significant(adjust):
    generator = np.random.default_rng(0)
    data = study(3, 225).assign(t=np.arange(225) < 200)
    data = data.join(pd.DataFrame(1.0 * (generator.random((225, 60)) < 0.05)))
    matched = match(sample_of(data))
    effects = [estimate(matched, draw, bias_adjust=adjust) for draw in range(60)]
    assert sum(one.control_mean == 0 for one in effects) > 10
    assert np.mean([one.p_value < 0.05 for one in effects]) <= 0.05


@each_adjustment
def test_no_events_at_all_leave_an_interval_near_the_rule_of_three(adjust):
    unmatched = Match.from_weights(sample_of(DATA.assign(none=0)), np.ones(120))
    effect = estimate(unmatched, "none", bias_adjust=adjust)
    assert effect.estimate == 0
    assert 3 / T.sum() < effect.ci[1] < 8 / T.sum()


def test_an_outcome_is_a_risk_only_if_it_is_so_for_unmatched_units_too():
    costs = DATA["binary"].mask(DATA.index == nearest().unit_weights.argmin(), 850)
    assert (
        estimate(match(sample_of(DATA.assign(cost=costs))), "cost").contrast
        == "difference in means"
    )


def test_rare_events_are_as_uncertain_in_percent():
    rare = DATA.assign(event=1.0 * (DATA.index == T.argmin())).eval("percent = 100 * event")
    unmatched = Match.from_weights(sample_of(rare), np.ones(120))
    risk, percent = (estimate(unmatched, name) for name in ("event", "percent"))
    assert percent.se == pytest.approx(100 * risk.se, rel=0.1)


def test_a_named_formula_stands_where_events_are_few_and_says_that_it_fails():
    rare = match(sample_of(DATA.assign(event=1.0 * (DATA.index == T.argmax()))))
    assert estimate(rare, "event", bias_adjust=True).method == "influence values"
    named = estimate(rare, "event", method="abadie_imbens")
    assert named.method.startswith("Abadie-Imbens")
    assert "too narrow" in named.concerns[-1]


def test_the_odds_ratio_is_a_logits_and_needs_both_values():
    unmatched = Match.from_weights(sample_of(DATA.assign(some=DATA["binary"] * T)), np.ones(120))
    effect = estimate(unmatched, "binary", contrast="odds_ratio", bias_adjust=False)
    fit = smf.logit("binary ~ t", DATA).fit(disp=0)
    assert np.log(effect.estimate) == exactly(fit.params.iloc[1])
    assert effect.se == pytest.approx(fit.bse.iloc[1], rel=0.03)
    adjusted = estimate(nearest(), "binary", contrast="odds_ratio")
    logits = special.logit([adjusted.treated_mean, adjusted.control_mean])
    assert (adjusted.contrast, np.log(adjusted.estimate)) == (
        "odds ratio",
        exactly(logits @ [1, -1]),
    )
    for outcome in ("y", "some"):
        with pytest.raises(DataError, match="0/1 outcome that takes both"):
            estimate(unmatched, outcome, contrast="odds_ratio")


# Clusters and survey strata


def test_equal_clusters_give_welchs_error_for_their_means():
    data = DATA.assign(t=DATA["school"] < 5)
    unmatched = Match.from_weights(sample_of(data, cluster="school"), np.ones(120))
    means = data.groupby("school")["y"].mean()
    expected = np.hypot(means[:5].sem(), means[5:].sem())
    assert estimate(unmatched, "y", bias_adjust=False).se == exactly(expected)


def test_survey_strata_remove_what_lies_between_them():
    data = DATA.assign(psu=DATA["school"] // 3)
    sample = sample_of(data, cluster="psu", survey_strata="region")
    influence = sum(
        sign * centred(group / group.sum(), Y, data["school"]) for sign, group in ((1, T), (-1, ~T))
    )
    totals = data.assign(influence=influence).groupby(["region", "psu"])["influence"].sum()
    effect = estimate(Match.from_weights(sample, np.ones(120)), "y", bias_adjust=False)
    assert (effect.se, effect.df) == exactly((np.sqrt(4 * totals.groupby("region").var().sum()), 9))


@pytest.mark.parametrize("contrast", ["difference", "ratio", "odds_ratio", "quantile", "sd"])
def test_copies_of_a_unit_in_one_cluster_add_no_precision(contrast):
    outcome = "binary" if "ratio" in contrast else "y"
    ratios = []
    for data in map(study, range(3)):
        copies = pd.concat([data.assign(unit=data.index)] * 4, ignore_index=True)
        one, four = (
            estimate(match(sample), outcome, contrast=contrast)
            for sample in (sample_of(data), sample_of(copies, cluster="unit"))
        )
        ratios.append(four.se / one.se)
    # Counting the copies as independent would halve it.
    assert 0.75 < stats.gmean(ratios) < 1.35


def test_repeated_rows_do_not_teach_the_model_that_there_is_no_noise():
    once, repeated = (
        estimate(match(sample_of(pd.concat([DATA] * n, ignore_index=True))), "y") for n in (1, 3)
    )
    assert repeated.estimate == pytest.approx(once.estimate, abs=once.se / 2)
    assert repeated.se < once.se


def test_clustered_errors_say_which_clusters_they_mean():
    with pytest.warns(genmatch.MatchingWarning, match="matched sets alone"):
        estimate(nearest(), "y", method="clustered")
    matched = match(sample_of(DATA, cluster="school"))
    assert "12 clusters of school" in estimate(matched, "y", method="clustered").method
    for options in ({"variance_neighbors": 1}, {"method": "subsampling"}):
        with pytest.raises(OptionError, match="would ignore cluster"):
            estimate(matched, "y", **options)
    with pytest.raises(DataError, match="in one cluster"):
        estimate(match(sample_of(DATA, cluster="t")), "y")
    with pytest.raises(DataError, match="'school' is missing"):
        sample_of(DATA.assign(school=DATA["school"].mask(DATA.index == 3)), cluster="school")
