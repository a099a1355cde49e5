import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, special, stats

import fitness
from fitness import Covariates, Matchings
from fitness.measures.t_pvalue import t_neg_log_p
from genmatch_core.errors import OptionError
from tests import plain

EVERY_MEASURE = [*fitness.MEASURES.values(), fitness.Hellinger(bandwidth="refit")]


def covariates_of(values, treated, **options):
    names = tuple(map(str, range(values.shape[1])))
    return Covariates(
        values=values, treated=treated, names=names, sample_weights=np.ones(len(values)), **options
    )


def random_batch(seed, n_matchings=5, n=120):
    generator = np.random.default_rng(seed)
    treated = np.arange(n) < 40
    values = np.column_stack(
        [
            generator.normal(treated * 0.5, 1),
            generator.lognormal(8, 1, n) * (generator.random(n) < 0.5),
            generator.integers(0, 2, n),
            generator.integers(0, 6, n),
        ]
    )
    sizes = generator.integers(30, 90, n_matchings)
    total = sizes.sum()
    pairs = (
        generator.integers(0, 40, total),
        generator.integers(40, n, total),
        generator.uniform(0.2, 1, total),
    )
    return covariates_of(values, treated), Matchings.from_pairs(
        np.append(0, sizes.cumsum()), *pairs
    )


def single(treated, controls, weights):
    return Matchings.from_pairs(np.array([0, len(weights)]), treated, controls, weights)


def each(batch):
    for index in range(len(batch)):
        (treated, weights), (controls, _) = batch.treated.of(index), batch.controls.of(index)
        yield treated, controls, weights


def test_the_seven_names_are_registered():
    assert set(fitness.MEASURES) == {
        "pvalues",
        "t_pvalue",
        "ks_pvalue",
        "mean_difference",
        "smd",
        "ks",
        "hellinger",
    }


@pytest.mark.parametrize("measure", EVERY_MEASURE, ids=repr)
def test_contract(measure):
    covariates, batch = random_batch(0)
    loss = pickle.loads(pickle.dumps(measure)).bind(covariates)
    losses = loss(batch)
    assert len(losses) == len(batch)
    assert np.isfinite(losses).all()
    assert (losses[:, 0] > 0).all()
    assert (np.diff(losses, axis=1) <= 0).all(), "worst first"
    assert (losses >= 0).all()

    for row, (treated, controls, weights) in zip(losses, each(batch), strict=True):
        assert loss(single(treated, controls, weights))[0].tolist() == row.tolist(), "as in a batch"
        halves = (
            np.tile(treated, 2)[::-1].copy(),
            np.tile(controls, 2)[::-1].copy(),
            np.tile(weights / 2, 2)[::-1].copy(),
        )
        assert loss(single(*halves))[0] == pytest.approx(row, abs=1e-8), "only weights count"

    assert (
        replace(measure, aggregate="max").bind(covariates)(batch).tolist() == losses[:, :1].tolist()
    )
    assert replace(measure, aggregate="mean").bind(covariates)(batch)[:, 0] == pytest.approx(
        losses.mean(axis=1)
    )

    twins = covariates_of(np.tile(covariates.values[:40], (2, 1)), np.arange(80) < 40)
    assert not measure.bind(twins)(single(np.arange(40), np.arange(40, 80), np.ones(40))).any()

    constant = covariates_of(np.full((120, 1), 0.1), covariates.treated)
    assert not measure.bind(constant)(batch).any()

    if measure.name != "mean_difference":
        rescaled = covariates_of(covariates.values * 12 + 1000, covariates.treated)
        assert measure.bind(rescaled)(batch) == pytest.approx(losses, abs=1e-7), "free of units"


@pytest.mark.parametrize("seed", range(5))
def test_statistics_equal_their_plain_versions(seed):
    covariates, batch = random_batch(seed)
    x, t = covariates.values, covariates.treated
    found = {
        name: measure.statistic(covariates)(batch) for name, measure in fitness.MEASURES.items()
    }
    refitted = fitness.Hellinger(bandwidth="refit").statistic(covariates)
    pooled = fitness.SMD(denominator="pooled").statistic(covariates)(batch)
    for index, (treated, controls, w) in enumerate(each(batch)):
        gaps = np.average(x[treated] - x[controls], axis=0, weights=w)
        assert found["mean_difference"][index] == pytest.approx(gaps)
        assert found["smd"][index] == pytest.approx(gaps / x[t].std(axis=0, ddof=1))
        both = np.sqrt((x[t].var(axis=0, ddof=1) + x[~t].var(axis=0, ddof=1)) / 2)
        assert pooled[index] == pytest.approx(gaps / both)
        for column, values in enumerate(x.T):
            a, b = values[treated], values[controls]
            assert found["ks"][index, column] == pytest.approx(plain.ks_statistic(a, w, b, w))
            width = plain.rule_of_thumb(values[t])
            distance = (
                plain.kernel_hellinger(a, w, width, b, w, width)
                if column < 2
                else plain.discrete_hellinger(a, w, b, w)
            )
            assert found["hellinger"][index, column] == pytest.approx(
                distance, rel=1e-3 if column < 2 else 1e-9
            )

    a, b, ones = x[:40, 0], x[60:100, 0], np.ones(40)
    own = plain.kernel_hellinger(a, ones, plain.rule_of_thumb(a), b, ones, plain.rule_of_thumb(b))
    assert refitted(single(np.arange(40), np.arange(60, 100), ones))[0, 0] == pytest.approx(
        own, rel=1e-4
    )


def test_hellinger_of_two_normals_is_near_its_closed_form():
    treated = np.arange(40_000) < 20_000
    values = np.random.default_rng(0).normal(treated * 1.0)[:, None]
    distance = fitness.Hellinger().bind(covariates_of(values, treated))(
        Matchings.from_weights(np.ones(40_000), treated)
    )
    assert distance[0, 0] == pytest.approx(1 - np.exp(-1 / 8), rel=0.04)


def test_an_outlier_neither_stretches_nor_spoils_the_density_grid():
    treated = np.arange(100) < 50
    distances = []
    for outlier in (30.0, 1e12):
        values = np.append(np.random.default_rng(0).normal(size=99), outlier)[:, None]
        distances.append(
            fitness.Hellinger().bind(covariates_of(values, treated))(
                Matchings.from_weights(np.ones(100), treated)
            )
        )
    assert distances[0] == pytest.approx(distances[1], abs=1e-9)


def test_a_category_compares_all_of_its_levels_at_once():
    level, treated = np.array([0, 0, 1, 2, 0, 1, 1, 2, 2]), np.arange(9) < 4
    covariates = covariates_of(np.eye(3)[level], treated, categories=((0, 1, 2),))
    expected = plain.discrete_hellinger(level[:4], np.ones(4), level[4:], np.ones(5))
    assert fitness.Hellinger().bind(covariates)(Matchings.from_weights(np.ones(9), treated))[
        0
    ] == pytest.approx([expected] * 3)


def test_ks_honours_tie_weights():
    values = np.array([0.0, 1, 2, *[1] * 10, 0, 2])[:, None]
    pairs = np.array([0] * 10 + [1, 2]), np.arange(3, 15), np.array([0.1] * 10 + [1, 1])
    assert fitness.KS().bind(covariates_of(values, np.arange(15) < 3))(single(*pairs)) == 0


@pytest.mark.parametrize(
    ("dof", "t"), [(183, 9.0), (183, 20), (183, 700), (20.5, 1e15), (1e6, 37), (1e6, 90)]
)
def test_log_pvalues_do_not_underflow(dof, t):
    def log_density(value):
        return (
            special.gammaln((dof + 1) / 2)
            - special.gammaln(dof / 2)
            - np.log(dof * np.pi) / 2
            - (dof + 1) / 2 * np.log1p(value**2 / dof)
        )

    scale = (dof + t * t) / (dof * t)
    area = integrate.quad(
        lambda step: np.exp(log_density(t + scale * step) - log_density(t)), 0, np.inf
    )[0]
    expected = -(np.log(2 * area * scale) + log_density(t))
    assert t_neg_log_p(np.array([t * t]), np.array([float(dof)]))[0] == pytest.approx(
        expected, rel=1e-7
    )


def test_ks_pvalues_still_rank_hopeless_matchings():
    treated = np.arange(20_000) < 10_000
    losses = []
    for shift in (0.01, 1.0, 2.0):
        values = (np.tile(stats.norm.ppf(np.linspace(0.001, 0.999, 10_000)), 2) + shift * treated)[
            :, None
        ]
        batch = single(np.arange(10_000), np.arange(10_000, 20_000), np.ones(10_000))
        losses.append(fitness.KSPValue().bind(covariates_of(values, treated))(batch)[0, 0])
    assert losses[0] < 745 < losses[1] < losses[2] < np.inf


def test_the_denominator_is_pooled_where_the_focal_sd_is_zero_and_for_ate():
    values, treated = (
        np.array([[1.0, 1], [1, 3], [0, 0], [2, 8]]),
        np.array([True, True, False, False]),
    )
    assert covariates_of(values, treated).focal_sd == pytest.approx([1, 2**0.5])
    assert covariates_of(values, treated, estimand="ATC").focal_sd == pytest.approx(
        [2**0.5, 32**0.5]
    )
    assert covariates_of(values, treated, estimand="ATE").focal_sd == pytest.approx([1, 17**0.5])


@pytest.mark.parametrize(
    ("given", "message"),
    [("hellingr", "Did you mean 'hellinger'"), (fitness.KS, r"KS\(\)"), (3, "a name")],
)
def test_a_wrong_fitness_is_refused(given, message):
    with pytest.raises(OptionError, match=message):
        fitness.resolve(given)


def test_three_levels_with_equal_means_still_differ_in_shape():
    values = np.r_[np.ones(20), np.tile([0.0, 2.0], 10)][:, None]
    covariates = covariates_of(values, np.arange(40) < 20)
    pairs = single(np.arange(20), np.arange(20, 40), np.ones(20))
    p_values = np.exp(-fitness.PValues().statistic(covariates)(pairs)[0])
    assert p_values == pytest.approx([1, stats.kstwobign.sf(0.5 * np.sqrt(20 / 2))])
