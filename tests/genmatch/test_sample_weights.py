"""Under sample weights, both groups stand for the population."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import compare
import fitness
import genmatch
from compare.methods import first_loss
from genmatch.data.conventions import Conventions
from genmatch.data.derived import under
from tests import plain_weights

NAMES = ["x", "z"]


def survey(seed, n, on_outcome=1.5):
    """No effect and no confounding. The chance of being drawn rises with x and with the outcome."""
    generator = np.random.default_rng(seed)
    x, z, y = generator.normal(size=(3, 3 * n))
    chance = 0.1 + 0.45 * expit(1.5 * x + on_outcome * y)
    t = generator.random(len(x)) < expit(0.6 * z - 1)
    frame = pd.DataFrame({"x": x, "z": z, "y": y, "t": t, "w": 1 / chance})
    return frame[generator.random(len(x)) < chance].reset_index(drop=True)


def sample_of(frame, names=NAMES):
    return genmatch.Sample(frame, "t", names, sample_weights="w")


def without_own_weights(sample):
    return under(sample, Conventions(own_weights=False))


LARGE, SMALL = sample_of(survey(0, 12_000)), sample_of(survey(1, 200))
DESIGNS = {
    "nearest": genmatch.match,
    "ATC": lambda sample: genmatch.match(sample, estimand="ATC"),
    "ATE": lambda sample: genmatch.match(sample, estimand="ATE"),
    "no replacement": lambda sample: genmatch.match(sample, replace=False),
    "propensity": genmatch.match_propensity,
    "small strata": lambda sample: genmatch.match_coarsened(sample, bins=250),
    "imported": lambda sample: genmatch.Match.from_pairs(sample, genmatch.match(sample).pairs),
    "refined": lambda sample: genmatch.refine(genmatch.match(sample)),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_sampling_on_the_outcome_leaves_no_bias(name):
    effect = genmatch.estimate(DESIGNS[name](LARGE), "y", bias_adjust=True)
    assert abs(effect.estimate) < 0.1
    assert abs(effect.unadjusted) < 0.1


def test_the_published_estimator_is_biased_there_and_says_so():
    with pytest.warns(genmatch.MatchingWarning, match="own sample weights"):
        effect = genmatch.estimate(genmatch.match(LARGE), "y", variance_neighbors=0)
    assert effect.estimate < -0.2


@pytest.mark.parametrize("name", ["nearest", "propensity"])
def test_a_covariate_that_drives_the_weights_is_balanced(name):
    assert DESIGNS[name](LARGE).balance()["smd"].abs().max() < 0.07


def test_large_strata_stay_exactly_balanced():
    frame = survey(2, 600).assign(x=lambda own: own["x"] > 0, z=lambda own: own["z"] > 0)
    for design in (genmatch.match, genmatch.match_exact):
        assert design(sample_of(frame)).balance()["smd"].abs().max() < 1e-12


def test_weights_that_depend_on_treatment_alone_change_nothing():
    matched = genmatch.match(sample_of(survey(3, 200).assign(w=lambda own: 1 + 3 * own["t"])))
    received = matched.pairs.groupby("control")["weight"].sum()
    assert matched.weights[received.index].tolist() == pytest.approx(received.tolist())


@pytest.mark.parametrize("measure", ["smd", "t_pvalue"])
@pytest.mark.parametrize("options", [{}, {"estimand": "ATE"}, {"replace": False, "n_matches": 2}])
def test_the_search_optimises_the_balance_that_is_reported(measure, options):
    result = genmatch.search(
        sample_of(survey(4, 200).round(1)), measure, max_evaluations=70, **options
    )
    table = result.match.balance()
    shown = table["smd"].abs().max() if measure == "smd" else -np.log(table["p_t"].min())
    assert result.loss[0] == pytest.approx(shown)


def test_a_fitness_of_your_own_sees_what_each_group_weighs():
    def gap(pairs):
        treated = np.average(pairs.treated[:, 0], weights=pairs.treated_weights)
        return abs(treated - np.average(pairs.controls[:, 0], weights=pairs.control_weights))

    result = genmatch.search(SMALL, gap, max_evaluations=20, estimand="ATC")
    shown = abs(result.match.balance()["mean_difference"]["x"])
    assert result.loss[0] == pytest.approx(shown)
    assert first_loss(result.match, fitness.resolve(gap)) == pytest.approx(shown)


@pytest.mark.parametrize("name", ["nearest", "propensity", "refined"])
def test_weights_survive_a_record_and_another_row_order(name):
    matched = DESIGNS[name](SMALL)
    stored = json.loads(json.dumps(genmatch.record(matched)))
    pd.testing.assert_frame_equal(genmatch.rebuild(stored, SMALL).balance(), matched.balance())
    shuffled = DESIGNS[name](sample_of(SMALL.data.sample(frac=1, random_state=0)))
    pd.testing.assert_series_equal(shuffled.weights.sort_index(), matched.weights)


@pytest.mark.parametrize("restarts", [1, 2])
@pytest.mark.parametrize("saved_on", [SMALL, without_own_weights(SMALL)], ids=["now", "0.1.0"])
def test_a_search_resumes_with_the_weights_that_it_began_with(saved_on, restarts, tmp_path):
    options = {"max_evaluations": 70, "restarts": restarts, "n_jobs": 1}
    first = genmatch.search(saved_on, checkpoint=tmp_path / "saved", **options)
    again = genmatch.search(SMALL, checkpoint=tmp_path / "saved", **options)
    assert again.loss == first.loss
    assert again.match.weights.equals(first.match.weights)


def test_a_study_of_the_first_release_resumes_without_own_weights(tmp_path):
    def study(replications, **options):
        def design(generator):
            return sample_of(survey(generator, 100)), "y", 0.0

        return compare.simulate(
            design, ["smd"], replications=replications, max_evaluations=10, n_jobs=1, **options
        ).replications["unadjusted"]

    path = tmp_path / "study.jsonl"
    counting_them = study(1, checkpoint=path)
    header = json.loads(path.read_text().splitlines()[0])
    del header["options"]["conventions"]
    path.write_text(json.dumps(header) + "\n")
    without = study(1, checkpoint=path)
    assert without.iloc[-1] != counting_them.iloc[-1]


def test_refining_balances_the_weights_that_count_each_matchs_own():
    """Each link keeps what its first match weighed, and moves only to a match that counts alike."""
    frame = survey(5, 500)
    x, treated, u = frame[NAMES].to_numpy(), frame["t"].to_numpy(), frame["w"] / frame["w"].mean()
    factors = plain_weights.factors(x, treated, u.to_numpy(), [list(x.T)])
    start = genmatch.match(sample_of(frame))
    refined = genmatch.refine(start, spread=False)
    before, after = (one.pairs.set_index("treated")["control"] for one in (start, refined))
    assert (before != after).sum() > 10
    assert np.abs(np.log(factors[after] / factors[before])).max() <= 0.2

    def weights_with(partners):
        loads = u[before.index] * factors[before]
        return np.bincount(partners, loads * u[treated].sum() / loads.sum(), len(frame))

    def worst_gap(partners):
        means = (np.average(x, axis=0, weights=w) for w in (u * treated, weights_with(partners)))
        return np.abs(next(means) - next(means)).max()

    assert refined.weights[~treated].tolist() == pytest.approx(weights_with(after)[~treated])
    assert worst_gap(after) < 0.05 * worst_gap(before)
