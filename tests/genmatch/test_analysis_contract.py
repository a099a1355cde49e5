"""Every design, outcome type, subgroup, imputation and number of arms compose."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import frontier
import genmatch

N, NAMES, HORIZON = 240, ["x", "sex"], 1.0


def imputed(seed):
    generator = np.random.default_rng(0)
    x, noise, sex = *generator.normal(size=(2, N)), np.arange(N) % 2
    arm = (np.outer(x, [-0.3, 0, 0.3]) + generator.gumbel([0.7, 0, 0], size=(N, 3))).argmax(axis=1)
    y = 6 + x + sex + arm + noise
    latent, leaves = generator.exponential(np.exp(0.4 * x)), generator.uniform(0.5, 6, N)
    columns = {
        "arm": arm,
        "treat": arm == 2,
        "sex": sex,
        "y": y,
        "high": x + arm / 2 + 3 * noise > 0,
    }
    times = {"time": np.minimum(latent, leaves), "died": latent < leaves}
    drawn = x + (np.arange(N) % 5 == 0) * np.random.default_rng(seed).normal(size=N)
    return pd.DataFrame(columns | times).assign(x=drawn)


def two_groups(design):
    return lambda data: design(genmatch.Sample(data, "treat", NAMES))


DESIGNS = {
    "nearest": two_groups(lambda sample: genmatch.match(sample, exact="sex")),
    "disjoint": two_groups(lambda sample: genmatch.match(sample, replace=False, exact="sex")),
    "everybody": two_groups(lambda sample: genmatch.match(sample, estimand="ATE", exact="sex")),
    "strata": two_groups(lambda sample: genmatch.match_coarsened(sample, bins=3)),
    "weights": two_groups(lambda sample: frontier.best(sample, "smd", exact="sex")),
    "arms": lambda data: genmatch.Arms(data, "arm", NAMES).match(exact="sex"),
    "focal arm": lambda data: genmatch.Arms(data, "arm", NAMES, focal=2).match(exact="sex"),
}


@cache
def matchings(design):
    return [DESIGNS[design](imputed(seed)) for seed in (1, 2)]


def curve(rows):
    rows = rows.sort_values("time")
    hazards = rows["weight"] * rows["died"] / rows["weight"][::-1].cumsum()[::-1]
    return np.append(0, rows["time"].clip(upper=HORIZON)), np.append(1, (1 - hazards).cumprod())


def mean(column):
    return lambda rows: np.average(rows[column], weights=rows["weight"])


def median(rows):
    rows = rows.sort_values("y")
    return rows["y"][rows["weight"].cumsum() >= rows["weight"].sum() * (0.5 - 1e-10)].iloc[0]


def risk(rows):
    times, shares = curve(rows)
    return 1 - shares[times < HORIZON][-1]


def area(rows):
    times, shares = curve(rows)
    return np.diff(times, append=HORIZON) @ shares


# Each type of outcome: how it is asked for, and each group's unadjusted quantity in plain code.
COLUMNS = {
    "mean": ("y", "difference", mean("y")),
    "ratio": ("y", "ratio", lambda rows: np.log(mean("y")(rows))),
    "odds": ("high", "odds_ratio", lambda rows: -np.log(1 / mean("high")(rows) - 1)),
    "quantile": ("y", "quantile", median),
    "sd": ("y", "sd", lambda rows: np.cov(rows["y"], aweights=rows["weight"], ddof=0) ** 0.5),
}


def tables(matched, kind, by, bias_adjust):
    """Each table of estimates, with its plain quantity and whether it is a ratio."""
    if kind in COLUMNS:
        column, contrast, plain = COLUMNS[kind]
        found = genmatch.effects(matched, column, by=by, contrast=contrast, bias_adjust=bias_adjust)
        return [(found, plain, "ratio" in contrast)]
    found = genmatch.survival(
        matched, time="time", event="died", horizon=HORIZON, by=by, bias_adjust=bias_adjust
    ).table
    parts = (part for _, part in found.groupby(level=0, sort=False))
    return list(zip(parts, (None, risk, area), (True, False, False), strict=True))


def plain_contrasts(matched, plain, by):
    rows = matched.data()
    levels = "arm" if isinstance(matched, genmatch.MatchedArms) else "treat"
    for _, part in rows.groupby(by or (rows["y"] * 0)):
        values = [plain(group) for _, group in part.groupby(levels)]
        yield from (later - earlier for at, later in enumerate(values) for earlier in values[:at])


@pytest.mark.parametrize(("by", "n_imputations"), [(None, 1), ("sex", 1), ("sex", 2)])
@pytest.mark.parametrize("kind", [*COLUMNS, "survival"])
@pytest.mark.parametrize("design", DESIGNS)
def test_every_combination_gives_the_plain_contrasts_and_adjusts_them(
    design, kind, by, n_imputations
):
    each = matchings(design)[:n_imputations]
    matched = each if n_imputations > 1 else each[0]
    # The flexible model takes the time, so each design and type of outcome meets it once.
    adjustment = None if by and n_imputations > 1 else "linear"
    both = zip(tables(matched, kind, by, False), tables(matched, kind, by, adjustment), strict=True)
    for (table, plain, is_ratio), (adjusted, *_) in both:
        scale = np.log if is_ratio else np.asarray
        if plain is not None:
            expected = np.mean([list(plain_contrasts(one, plain, by)) for one in each], axis=0)
            np.testing.assert_allclose(scale(table["estimate"]), expected, atol=1e-9)
        assert adjusted.index.equals(table.index)
        assert (
            np.abs(scale(adjusted["estimate"]) - scale(table["estimate"])) < 3 * table["se"]
        ).all()
        assert adjustment == "linear" or (adjusted["se"] / table["se"]).between(0.4, 2.5).all()
        for found in (table, adjusted):
            assert ((found["low"] < found["estimate"]) & (found["estimate"] < found["high"])).all()
            assert by is None or found["p_difference"].between(0, 1).all()
            if "arm" in found.index.names:
                sums = np.reshape(scale(found["estimate"].to_numpy()), (-1, 3)) @ [1, -1, 1]
                np.testing.assert_allclose(sums, 0, atol=1e-9)


@pytest.mark.parametrize("design", ["nearest", "focal arm"])
def test_every_estimate_carries_the_matchings_concerns_and_its_levels(design):
    data = imputed(0).eval("x = x + 2 * treat")
    matched = DESIGNS[design](data)
    assert matched.concerns
    lives = genmatch.survival(matched, time="time", event="died", bias_adjust=False)
    for result in (genmatch.estimate(matched, "y"), lives, lives.risk_difference):
        assert set(matched.concerns) <= set(result.concerns)
    with pytest.warns(genmatch.MatchingWarning) as caught:
        genmatch.effects(matched, "y", by="sex", bias_adjust=False)
    assert set(matched.concerns) <= {str(warning.message) for warning in caught}
    effect = lives.hazard_ratio if design == "nearest" else lives.hazard_ratio.effects[2, 1]
    assert (effect.arm, effect.versus) == (("True", "False") if design == "nearest" else ("2", "1"))


@pytest.mark.parametrize("focal", [None, 2])
def test_a_unit_whose_match_in_one_arm_lacks_the_outcome_leaves_every_arm(focal):
    data = imputed(0).assign(y=lambda rows: rows["y"].mask(np.arange(N) % 7 == 0))
    matched = genmatch.Arms(data, "arm", NAMES, focal=focal).match()
    outcomes = matched.pairs.assign(y=data["y"][matched.pairs["match"]].to_numpy())
    outcomes = outcomes.pivot(index="target", columns="arm", values="y").reindex(columns=range(3))
    for arm in range(3):
        outcomes[arm] = outcomes[arm].mask(data["arm"] == arm, data["y"])
    means = outcomes.dropna().mean()
    table = genmatch.effects(matched, "y", bias_adjust=False)
    expected = means[1] - means[0], means[2] - means[0], means[2] - means[1]
    np.testing.assert_allclose(table["estimate"], expected)
    assert table["n"].tolist() == [len(outcomes.dropna())] * 3
    assert table["estimand"].str.startswith("FS").all()


def test_an_arms_balance_in_a_subgroup_is_against_that_subgroups_target():
    matched = matchings("focal arm")[0]
    rows, table = matched.data(), genmatch.subgroup_balance(matched, "sex")
    for sex, part in rows.groupby("sex"):
        means = part.groupby("arm").apply(mean("x"))
        expected = (means[:2] - means[2]) / rows.query("arm == 2")["x"].std()
        np.testing.assert_allclose(table[sex].xs("x", level="covariate"), expected)
