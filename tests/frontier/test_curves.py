import json
import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import frontier
import genmatch
from benchmarks.data import nhefs, nsw
from genmatch import OptionError
from tests.samples import covariates_of, lalonde, line, on_line, random_frame

DATA = Path(__file__).parents[1] / "data"
CASES = json.loads((DATA / "counterexamples.json").read_text())["cases"]
GOLDEN = json.loads((DATA / "golden_mahal_nsw.json").read_text())
NSW = nsw(zero_indicators=False)


def cases(prefix):
    return pytest.mark.parametrize(
        "case",
        [pytest.param(case, id=name) for name, case in CASES.items() if name.startswith(prefix)],
    )


def assert_values(curve, expected, power=1):
    assert curve.table["exact"].all()
    found = {str(size): value**power for size, value in curve.table["upper"].items()}
    assert found == pytest.approx(
        {size: float(Fraction(value)) for size, value in expected.items()}, abs=1e-12
    )


@cases("ami")
def test_ami_counterexamples(case):
    sample, estimand = (
        on_line(case["treated"], case["controls"]),
        "FSATT" if "optimum_by_n" in case else "SATT",
    )
    curve = frontier.compute(sample, "ami", estimand=estimand, distance="euclidean")
    assert_values(curve, case.get("optimum_by_n") or case["optimum_by_m"])


@cases("bins")
@pytest.mark.parametrize(
    ("name", "key", "power"),
    [("l1", "l1", 1), ("l2", "l2_squared", 2), ("binned_hellinger", "hellinger_squared", 1)],
)
def test_binned_counterexamples(case, name, key, power):
    sample = on_line(
        *(
            np.repeat(range(len(case[side])), case[side])
            for side in ("treated_counts", "control_counts")
        )
    )
    curve, expected = frontier.compute(sample, name), case[f"{key}_by_m"]
    assert_values(curve, {size: best["value"] for size, best in expected.items()}, power)
    for size, best in expected.items():
        kept = curve.match_at(int(size)).data().query("t == 0")["x"]
        assert np.bincount(kept, minlength=len(case["control_counts"])).tolist() in best["argmin"]


@cases("pairs")
def test_closest_pair_first_is_not_optimal(case):
    sample = on_line(case["treated"], case["controls"])
    assert_values(
        frontier.compute(sample, "pair_distance", replace=False, distance="euclidean"),
        case["optimum_by_k"],
    )


def test_rs_mahalanobis_frontiers_are_reproduced():
    sample = NSW.sample()
    for name, measure in (("FSATE", "ami"), ("FSATT", "pair_distance")):
        table, golden = frontier.compute(sample, measure, covariance="pooled").table, GOLDEN[name]
        attained = table.loc[golden["n_kept"]]
        assert attained["upper"].tolist() == pytest.approx(golden["imbalance"], abs=1e-10)
        assert table["exact"].all()
    assert frontier.compute(sample, "ami").table["upper"][445] == pytest.approx(0.675458, abs=1e-6)


def test_known_optima_on_nsw():
    sample = NSW.sample()
    assert frontier.compute(sample, "smd", sizes=185).table.iloc[0].tolist() == [
        pytest.approx(0.1304, abs=5e-5)
    ] * 2 + [True]
    assert frontier.compute(sample, "ks", sizes=185).table.iloc[0].tolist() == [
        pytest.approx(11 / 185)
    ] * 2 + [True]
    assert frontier.compute(sample, "smd", sizes=100).table["lower"][100] == pytest.approx(
        0.0089, abs=5e-5
    )
    weighted = frontier.compute(sample, "ks", sizes=92, weighted=True).table.iloc[0]
    assert 0.0189 <= weighted["lower"] <= weighted["upper"] <= 0.0191


@pytest.mark.parametrize("seed", range(4))
def test_kernel_hellinger_bounds_hold_on_continuous_data(seed, monkeypatch):
    frame = random_frame(np.random.default_rng(seed), 22, 2, tied=False).assign(
        t=np.arange(22) < 10
    )
    sample = genmatch.Sample(frame, "t", covariates_of(frame))
    enumerated = frontier.compute(sample, "hellinger", sizes=[2, 5, 9]).table
    monkeypatch.setattr("frontier.optimised.subsets.MOST_TO_ENUMERATE", 0)
    monkeypatch.setattr("frontier.problem.WORK_PER_SIZE", 0.05)
    relaxed = frontier.compute(sample, "hellinger", sizes=[2, 5, 9]).table
    assert enumerated["exact"].all()
    assert (relaxed["lower"] <= enumerated["upper"] + 1e-10).all()
    assert (relaxed["upper"] >= enumerated["upper"] - 1e-10).all()
    assert (relaxed["lower"] > 0.5 * enumerated["upper"]).all()


def test_user_weighted_distances():
    frame = random_frame(np.random.default_rng(0), 40, 2, tied=False)
    gaps = frame[["x0", "x1"]].to_numpy()[:, None] - frame[["x0", "x1"]].to_numpy()
    t = frame["t"].to_numpy()
    nearest = np.sqrt(gaps**2 @ [9, 1])[np.ix_(t, ~t)].min(axis=1)
    curve = frontier.compute(
        genmatch.Sample(frame, "t", ["x0", "x1"]),
        "pair_distance",
        distance="euclidean",
        metric_weights={"x0": 9},
    )
    assert curve.table["upper"].tolist() == pytest.approx(
        np.sort(nearest).cumsum() / np.arange(1, t.sum() + 1)
    )


def test_the_discrete_fsatt_frontier_has_two_steps_and_ends_in_cem():
    sample, bins = on_line([0, 0, 1, 2], [0, 1, 1, 3, 3]), {"x": [0.5, 1.5, 2.5]}
    curve = frontier.compute(sample, "l1", estimand="FSATT", bins=bins)
    assert curve.table["upper"].to_dict() == pytest.approx({6: 0, 9: 0.55})
    assert (
        curve.match_at(6).weights.tolist()
        == genmatch.match_coarsened(sample, bins).weights.tolist()
    )
    with pytest.raises(OptionError, match="can be 6 or 9"):
        curve.match_at(7)


def test_overlap_sets_and_trimming():
    sample = on_line([0, 1, 10], [0.1, 0.9, 4])
    assert frontier.overlap(sample).tolist() == [True, True, False, True, True, True]
    assert frontier.overlap(sample, "l1", bins={"x": [2, 6]}).tolist() == [
        True,
        True,
        False,
        True,
        True,
        False,
    ]
    with pytest.warns(genmatch.MatchingWarning, match="outside the overlap set"):
        curve = frontier.compute(sample, "ks", trim=True)
    assert curve.estimand == curve.match_at(2).estimand == "FSATT"
    assert curve.match_at(2).dropped.index.tolist() == [2]
    assert frontier.compute(sample, "ks").estimand == "SATT"


def test_satc_swaps_the_groups():
    for name in ("ami", "l1", "ks"):
        swapped = frontier.compute(on_line([0, 3, 4, 9], [1, 5, 5]), name, estimand="SATC")
        plain_way = frontier.compute(on_line([1, 5, 5], [0, 3, 4, 9]), name, estimand="SATT")
        assert swapped.table["upper"].tolist() == pytest.approx(plain_way.table["upper"].tolist())


def test_the_monotone_view_leaves_out_sizes_that_a_larger_one_beats():
    curve = frontier.compute(on_line([0, 10], [1, 12]), "ami")
    assert curve.monotone.index.tolist() == [2, 4]


def test_median_bins_are_typical_and_too_fine_ones_are_noticed():
    sample = NSW.sample()
    by_rule = [
        frontier.compute(sample, "l1", bins=bins).table["upper"][260] for bins in (2, "median", 12)
    ]
    assert by_rule[0] < by_rule[1] < by_rule[2]
    with pytest.warns(genmatch.MatchingWarning, match="too fine to tell samples apart"):
        frontier.compute(nhefs().sample(), "l1", bins="sturges")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ami", {}),
        ("ami", {"estimand": "SATT", "sizes": 30}),
        ("l1", {}),
        ("binned_hellinger", {}),
        ("pair_distance", {}),
        ("pair_distance", {"replace": False}),
        ("ks", {"sizes": 30}),
    ],
)
@pytest.mark.usefixtures("small_budgets")
def test_ties_are_settled_by_a_rule_that_ignores_row_order(name, options):
    frame = random_frame(np.random.default_rng(1), 150, 3, tied=True)
    kept = [
        set(
            frontier.compute(genmatch.Sample(rows, "t", covariates_of(frame)), name, **options)
            .match_at(30)
            .data()
            .index
        )
        for rows in (frame, frame.sample(frac=1, random_state=0))
    ]
    assert kept[0] == kept[1]


def test_a_time_limit_gives_a_valid_bracket_and_a_sample(monkeypatch):
    monkeypatch.setattr("frontier.problem.WORK_PER_SIZE", 0.05)
    sample = NSW.sample()
    for name, options in (
        ("smd", {}),
        ("ks", {"weighted": True}),
        ("ami", {"estimand": "SATT"}),
        ("hellinger", {}),
        ("energy", {}),
    ):
        curve = frontier.compute(sample, name, sizes=185, time_limit=0, **options)
        hurried, settled = (
            curve.table.iloc[0],
            frontier.compute(sample, name, sizes=185, **options).table.iloc[0],
        )
        assert hurried["lower"] <= settled["upper"] + 1e-9
        assert hurried["upper"] > settled["lower"]
        assert not hurried["exact"]
        assert curve.match_at(185).effective_sizes[1] >= 185 - 1e-6


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ami", {"sizes": [1]}, "whole number from 2 to 445"),
        ("l1", {"sizes": [2.5]}, "whole number from 1 to 260"),
        ("ks", {"sizes": [300], "weighted": True}, "any number from 1 to 260"),
        ("pvalues", {}, "no frontier"),
        ("smd", {"estimand": "FSATT"}, "keeps every treated unit"),
        ("ami", {"weighted": True}, "no weighted frontier"),
        ("ami", {"bins": 3}, "bins applies to"),
        ("l1", {"bins": {"aeg": 3}}, "Did you mean 'age'"),
        ("ami", {"estimand": "FSATT", "trim": True}, "trim cannot act on FSATT"),
        ("ami", {"replace": False}, "replace applies to pair_distance"),
        ("pair_distance", {"trim": True}, "needs estimand='FSATT'"),
        ("ks", {"weighted": "no"}, "True or False"),
        ("ks", {"binz": 3}, "Did you mean 'bins'"),
        ("amy", {}, "Did you mean 'ami'"),
    ],
)
def test_what_cannot_be_had_is_refused(name, options, message):
    with pytest.raises(OptionError, match=message):
        frontier.compute(lalonde(), name, **options)


def test_means_and_plots_follow_the_samples(ax):
    curve = pickle.loads(pickle.dumps(frontier.compute(NSW.sample(), "ami")))
    kept = curve.match_at(300).data().groupby("treat")["age"].mean()
    assert curve.means([300]).loc[300, (["treated", "controls"], "age")].tolist() == pytest.approx(
        [kept[1], kept[0]]
    )
    assert curve.plot(ax).lines[0].get_ydata().tolist() == curve.table["upper"].tolist()
    ax.clear()
    assert len(curve.plot_means(ax).get_legend().get_texts()) == 8
    ax.clear()
    assert curve.plot_effects("re78", ax, [200, 445]).lines[0].get_ydata()[-1] == pytest.approx(
        1794.34, abs=0.01
    )


@pytest.mark.parametrize("adjust", [False, True])
def test_model_dependence_equals_regressions_on_split_samples(adjust):
    frame = random_frame(np.random.default_rng(0), 200, 2, tied=False).astype({"t": int})
    curve = frontier.compute(genmatch.Sample(frame, "t", ["x0", "x1"]), "ami")
    row, kept = curve.effects("y", [150], bias_adjust=adjust).loc[150], curve.match_at(150).data()

    def effect(rows):
        fit, treated = smf.ols("y ~ t" + " * (x0 + x1)" * adjust, rows).fit(), rows.query("t == 1")
        return (fit.predict(treated) - fit.predict(treated.assign(t=0))).sum() / kept["t"].sum()

    splits = [
        sum(
            effect(side) for _, side in kept.groupby(kept[name] > kept.query("t == 1")[name].mean())
        )
        for name in ("x0", "x1")
    ]
    spread = np.sqrt(np.mean((np.array(splits) - effect(kept)) ** 2))
    assert row[["model_lower", "estimate", "model_upper"]].tolist() == pytest.approx(
        effect(kept) + np.array([-spread, 0, spread])
    )


def test_sensitivity_along_the_frontier():
    curve = frontier.compute(NSW.sample(), "pair_distance", replace=False, sizes=[100, 185])
    along = curve.sensitivity("re78", gamma=1.2)
    alone = genmatch.sensitivity(curve.match_at(100), "re78", gammas=[1.2])
    assert along.loc[100].tolist() == pytest.approx([alone.critical_gamma, *alone.table.iloc[0]])


def test_massive_ties_stay_small():
    generator = np.random.default_rng(0)
    data = line(generator.integers(0, 3, 20_000), generator.integers(1, 4, 60_000))
    curve = frontier.compute(genmatch.Sample(data, "t", ["x"]), "ami", distance="euclidean")
    assert curve.table["upper"].iloc[-1] == pytest.approx(data["x"].isin([0, 3]).mean())
    assert curve.table["exact"].all()


def test_unequal_sample_weights_need_the_weighted_form():
    sample = on_line([1, 2], [0, 3, 4], sample_weights=[1, 1, 1, 2, 3])
    with pytest.raises(OptionError, match="weighted=True"):
        frontier.compute(sample, "l1")


def test_a_subset_balances_raw_means_in_dollars_without_giving_up_those_in_years():
    generator = np.random.default_rng(0)
    treated = np.arange(4_060) < 60
    data = pd.DataFrame(
        {
            "dollars": generator.gamma(2 + treated, 1_000),
            "years": generator.integers(20, 50, len(treated)) + 2 * treated,
            "married": (generator.random(len(treated)) < 0.4) * 1,
        }
    )
    sample = genmatch.Sample(data.assign(t=treated), "t", list(data))
    kept = frontier.compute(sample, "mean_difference", sizes=60).match_at(60).weights > 0
    gaps = data[kept & ~treated].mean() - data[treated].mean()
    assert gaps.abs().max() < 1e-3
