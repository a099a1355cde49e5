"""The expected error, and the advice and ranking that rest on it."""

import numpy as np
import pandas as pd
import pytest

import compare
import frontier
import genmatch
from compare.planting import planted_errors
from genmatch.refinement.confounding import confounding_score
from tests.samples import line, on_line, random_frame

FRAME = random_frame(np.random.default_rng(2), 120, 2, tied=False).eval("x1 = x1 > 0")
SAMPLE = genmatch.Sample(FRAME, "t", ["x0", "x1"])


def test_the_expected_error_is_that_of_outcomes_that_are_really_planted():
    generator, t, n_draws = np.random.default_rng(0), SAMPLE.treated, 40_000
    x = SAMPLE.balance.values

    def steps(column):
        cuts = np.sort(column[t])[np.ceil((np.arange(32) + 0.5) / 32 * t.sum()).astype(int) - 1]
        below = 1.0 * (column[:, None] <= cuts)
        return below / np.sqrt(below[t].var(axis=0).sum())

    parts = [
        x / x[t].std(axis=0, ddof=1) / 2**0.5,
        np.hstack([steps(column) for column in x.T]) / 2**0.5,
        steps(confounding_score(SAMPLE.to_balance())),
    ]
    surfaces = sum(part @ generator.normal(0, 3**-0.5, (part.shape[1], n_draws)) for part in parts)
    assert surfaces[t].var(axis=0).mean() == pytest.approx(1, rel=0.02)
    outcomes = surfaces + generator.standard_normal(surfaces.shape)
    matchings = {"all": genmatch.Match.from_weights(SAMPLE, pd.Series(1.0, SAMPLE.ids))}
    matchings["nearest"] = genmatch.match(SAMPLE)
    found = planted_errors(SAMPLE.to_balance(), matchings)
    for name, matched in matchings.items():
        for column, values in (("bias", surfaces), ("rmse", outcomes)):
            one, other = (np.average(values[own], 0, matched.weights[own]) for own in (t, ~t))
            assert found[column][name] == pytest.approx(
                np.mean((one - other) ** 2) ** 0.5, rel=0.012
            )


def test_a_larger_sample_that_shortens_the_interval_is_advised_although_balance_is_perfect():
    sample = on_line([0, 1] * 10, [0, 1] * 40)
    weights = pd.Series([1.0] * 24 + [0.0] * 76, sample.ids)
    score = compare.score(genmatch.Match.from_weights(sample, weights))
    assert score.gap == 0
    assert score.interval_ratio == pytest.approx(((1 / 20 + 1 / 80) / (1 / 20 + 1 / 4)) ** 0.5)
    assert score.recommended is score.larger
    assert score.advice.startswith("Take the larger sample")
    assert score.advice.endswith("54% less.")
    assert compare.score(score.larger).advice.startswith("Keep")


def test_the_interval_ratio_is_that_of_equal_noise_and_says_so():
    score, t = compare.score(genmatch.match(SAMPLE)), SAMPLE.treated
    noise = np.random.default_rng(0).standard_normal((len(t), 20_000))

    def real_ratio(outcomes):
        larger, own = (
            np.std(np.average(outcomes, 0, w * t) - np.average(outcomes, 0, w * ~t))
            for w in (score.larger.unit_weights, score.matched.unit_weights)
        )
        return larger / own

    assert real_ratio(noise) == pytest.approx(score.interval_ratio, rel=0.01)
    assert real_ratio(noise * (1 + t[:, None])) > score.interval_ratio + 0.05
    assert "If the effect were constant and all outcomes equally noisy" in repr(score)


def test_a_matching_refined_by_swaps_is_offered_spreading_where_its_options_allow_it():
    swapped = genmatch.refine(genmatch.match(SAMPLE), spread=False)
    score = compare.score(swapped)
    assert score.advice.startswith("Refine by spreading")
    assert score.recommended.weights.equals(genmatch.refine(swapped, spread=True).weights)
    assert "refined" not in compare.score(score.recommended).offers
    assert (
        "refined" not in compare.score(genmatch.refine(genmatch.match(SAMPLE, n_matches=2))).offers
    )


def test_a_gap_that_is_large_only_beside_zero_is_kept():
    sample = on_line(np.arange(30.0), np.arange(30.0) + 0.02)
    score = compare.score(genmatch.Match.from_weights(sample, pd.Series(1.0, sample.ids)))
    assert score.recommended is score.matched
    assert score.advice.startswith("Keep")


def test_equal_means_do_not_hide_unequal_distributions():
    sample = on_line(np.linspace(-1, 1, 60), [*np.linspace(-3, -2, 30), *np.linspace(2, 3, 30)])
    score = compare.score(frontier.best(sample, "smd"))
    assert score.value == pytest.approx(0, abs=1e-8)
    assert "and check ks too" in score.advice


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
def test_bins_that_tell_no_samples_apart_verify_nothing(estimand):
    sample = genmatch.Sample(line(np.arange(20.0), np.arange(20.0) + 0.3), "t", ["x"])
    matched = genmatch.Match.from_weights(sample, pd.Series(1.0, sample.ids), estimand=estimand)
    assert compare.score(matched, "l1", bins=3).verified
    fine = compare.score(matched, "l1", bins=200)
    assert fine.verified == (estimand == "ATE")
    assert fine.verified or fine.advice.startswith("These bins tell no samples apart")


def test_the_figure_has_the_path_and_stays_near_it(ax):
    result = genmatch.search(SAMPLE, max_evaluations=20)
    refined = genmatch.refine(result)
    compare.score(refined).plot(ax)
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels[-3:] == ["plain matching", "after the search", "this matching"]
    steps = genmatch.match(SAMPLE), result.match, refined
    path = np.array([(one.effective_sizes[1], one.balance()["smd"].abs().max()) for one in steps])
    assert any(
        np.shape(points := one.get_xydata()) == (3, 2) and np.allclose(points, path)
        for one in ax.lines
    )
    assert ax.get_xlim()[1] == pytest.approx(path[:, 0].min() / 1.25)


def comparison_of(rows):
    columns = ["solution", "measure", "standing", "expected_error"]
    return compare.Comparison(pd.DataFrame(rows, columns=columns).assign(seed=0), {}, None)


def test_measures_rank_by_error_where_it_differs_and_else_by_their_worst_standing():
    rows = [
        *[("smd", "smd", 1.0, 0.100), ("smd", "ks", 0.6, 0.100)],
        *[("ks", "smd", 0.8, 0.102), ("ks", "ks", 0.9, 0.102)],
        *[("own", "smd", 0.99, 0.120), ("own", "ks", 0.99, 0.120)],
    ]
    found = comparison_of(rows)
    assert found.ranking["worst_on"][:2].to_dict() == {"ks": "smd", "smd": "ks"}
    assert found.recommendation.endswith("5% lower, and that of own is 20% higher.")
    assert comparison_of(rows[:4]).recommendation.startswith("The measure makes no difference")
    assert comparison_of(rows[:2]).recommendation.startswith("Fewer than two")


@pytest.mark.parametrize(
    ("of_smd", "said"),
    [
        (0.103, "Keep the default, smd: "),
        (0.107, "Use ks: on planted effects the error is at least 7% below that of smd"),
        (
            0.115,
            "Use hellinger or ks: on planted effects the error is at least 10% below that of smd",
        ),
    ],
)
def test_standings_that_a_seed_could_swap_do_not_change_the_recommendation(of_smd, said):
    errors = {"smd": of_smd, "ks": 0.1, "hellinger": 0.104, "own": 0.12}
    for leader in errors:
        rows = [(name, "ks", 0.76 + 0.01 * (name == leader), errors[name]) for name in errors]
        assert comparison_of(rows).recommendation.startswith(said)
