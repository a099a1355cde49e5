"""Panels, risk sets, competing events and delayed entry, against plain code and R's survival."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import compare
import frontier
import genmatch
from benchmarks.over_time import panel_of, risk_sets_of, staggered, two_causes, waiting
from genmatch import DataError, Match, OptionError, Sample
from tests.genmatch_cli.running import as_json, error_of

pytestmark = pytest.mark.filterwarnings("ignore::genmatch.MatchingWarning")
STORED = Path(__file__).parents[1] / "data" / "over_time"
LONG = staggered(np.random.default_rng(1), 90)
PEOPLE = waiting(np.random.default_rng(2), 300)


def stored(name):
    return pd.read_csv(STORED / f"{name}.csv")


@pytest.mark.parametrize(
    "case", list(stored("effects").itertuples()), ids=lambda case: str(case[1:3])
)
def test_competing_events_and_delayed_entry_agree_with_r(case):
    data = stored("cohort")
    pairs = list(data["control"].dropna().astype(int).items())
    lives = genmatch.survival(
        Match.from_pairs(Sample(data, "treat", ["x"]), pairs), time="time", event="status == 1",
        competing="status == 2" if case.competing else None, entry="entry" if case.late else None,
        horizon=24, bias_adjust=False,
    )  # fmt: skip
    ratio, risk = lives.hazard_ratio, lives.risk_difference
    ours = ratio.difference, ratio.se, risk.estimate, risk.se, lives.rmst_difference.estimate
    np.testing.assert_allclose(ours, case[3:], rtol=1e-7)
    theirs = stored("curves").query("competing == @case.competing and late == @case.late")
    curves = lives.curves.loc[list(zip(theirs["group"], theirs["time"], strict=True))]
    incidence = curves["incidence"] if case.competing else 1 - curves["survival"]
    np.testing.assert_allclose(incidence, theirs["incidence"], atol=1e-10)
    np.testing.assert_allclose(curves[["se", "at_risk"]], theirs[["se", "at_risk"]], atol=1e-8)


def test_without_censoring_an_adjusted_incidence_is_the_effect_on_the_event_itself():
    generator = np.random.default_rng(3)
    data, rates = two_causes(generator, 250)
    ends = generator.exponential(1 / rates[0])
    data = data.assign(time=ends.min(axis=0), died=ends[0] < ends[1], other=ends[0] > ends[1])
    matched = genmatch.match(Sample(data.eval("early = died & (time <= 2)"), "treat", ["age"]))
    lives = genmatch.survival(matched, time="time", event="died", competing="other", horizon=2)
    assert lives.risk_difference.estimate == pytest.approx(
        genmatch.estimate(matched, "early").estimate
    )
    with pytest.raises(DataError, match="'died' must hold 0 where 'died' is 1, but row"):
        genmatch.survival(matched, time="time", event="died", competing="died")
    with pytest.raises(DataError, match="times before 'time', but row 0"):
        genmatch.survival(matched, time="time", event="died", entry="time + 1")
    with pytest.raises(OptionError, match="no model of delayed entry"):
        genmatch.survival(matched, time="time", event="died", entry="time / 2", bias_adjust=True)


def test_the_event_study_is_the_plain_difference_in_differences():
    matched = genmatch.refine(genmatch.match(panel_of(LONG.sample(frac=1, random_state=0))))
    study = genmatch.event_study(matched, "wage", leads=range(-4, 3), bias_adjust=False)
    wide = {
        name: LONG.pivot(index="firm", columns="year", values=name) for name in ("wage", "union")
    }
    for lead, row in study.table.iterrows():
        differences, controls = [], set()
        for treated, pairs in matched.pairs.groupby("treated"):
            firm, year = LONG.loc[treated, ["firm", "year"]].astype(int)
            if 0 <= year + lead <= 9:
                change = wide["wage"][year + lead] - wide["wage"][year - 1]
                firms = LONG["firm"][pairs["control"]]
                stays = (wide["union"][year + lead][firms] == 0).to_numpy()
                if stays.any():
                    mean = np.average(change[firms[stays]], weights=pairs["weight"][stays])
                    differences.append(change[firm] - mean)
                    controls |= set(pairs["control"][stays])
        assert row["estimate"] == pytest.approx(np.mean(differences), abs=1e-10)
        assert (row["n_treated"], row["n_controls"]) == (len(differences), len(controls))
    assert study.table.query("matched_on").index.tolist() == [-2, -1]
    assert study.table.query("matched_on")["p_value"].isna().all()


def test_errors_and_the_placebo_test_are_clustered_by_unit():
    sample = panel_of(LONG[LONG["firm"].isin(LONG.query("year == 4 and union == 0")["firm"])])
    matched = Match.from_weights(sample, np.ones(len(sample)), estimand="ATE")
    matched = Match.of_units(sample, type(matched.design)(), matched.unit_weights)
    study = genmatch.event_study(matched, "wage", leads=[-4, -3], bias_adjust=False)
    rows, totals = sample.data, []
    is_treated = rows["union"] == 1
    weights = (
        is_treated.groupby(rows["year"]).transform("sum")
        / (~is_treated).groupby(rows["year"]).transform("sum")
    ).mask(is_treated, 1)
    for lead in (-4, -3):
        change = (LONG["wage"].shift(-lead) - LONG["wage"].shift())[rows.index]
        influence = 0
        for sign, group in ((1, is_treated), (-1, ~is_treated)):
            shares = weights * group / weights[group].sum()
            leverage = shares.groupby(rows["firm"]).transform("sum")
            influence += sign * shares * (change - shares @ change) / np.sqrt(1 - leverage)
        totals.append(influence.groupby(rows["firm"]).sum())
    covariance, estimates = np.array(totals) @ np.array(totals).T, study.table["estimate"]
    np.testing.assert_allclose(study.table["se"] ** 2, covariance.diagonal())
    df = min(effect.df for effect in study.effects.values())
    statistic = estimates @ np.linalg.solve(covariance, estimates) * (df - 1) / (2 * df)
    assert study.pretrend_p == pytest.approx(stats.f.sf(statistic, 2, df - 1))


@pytest.mark.parametrize(
    "design",
    [
        genmatch.match_optimal,
        genmatch.match_subclass,
        lambda sample: genmatch.search(sample, max_evaluations=64).match,
        lambda sample: frontier.best(sample, "smd"),
        lambda sample: frontier.compute(sample, "pair_distance").match_at(15),
    ],
)
def test_period_and_history_bind_in_every_design(design):
    data = LONG.assign(union=1 * (np.random.default_rng(4).random(len(LONG)) < 0.15))
    matched = design(panel_of(data))
    signed = matched.weights * (2 * data["union"][matched.weights.index] - 1)
    history = [data["year"], data["union"].shift(1), data["union"].shift(2)]
    np.testing.assert_allclose(signed.groupby(history).sum(), 0, atol=1e-8)
    assert (history[1][signed.index] == 0).all()


def test_a_panel_holds_only_what_came_before():
    sample = panel_of(LONG)
    assert sample.covariates.names == (
        "size",
        "skill",
        "demand_lag1",
        "demand_lag2",
        "wage_lag1",
        "wage_lag2",
    )
    np.testing.assert_array_equal(sample.column("wage_lag2"), LONG["wage"][sample.ids - 2])
    assert "wage" not in sample.data
    with pytest.raises(DataError, match="event_study"):
        genmatch.estimate(genmatch.match(sample), "wage")


@pytest.mark.parametrize(
    ("make", "data", "message"),
    [
        (
            panel_of,
            pd.concat([LONG, LONG.loc[[13]].rename({13: "again"})]),
            "'firm' 1 .*twice.*'again'",
        ),
        (panel_of, LONG.drop(13), "'firm' 1 skips a period.*row 14 holds 4"),
        (panel_of, LONG.query("year != 5"), "as all do.*row 6 holds 6"),
        (panel_of, LONG.assign(union=LONG["union"].mask(LONG.index == 7)), "'union'.*row 7"),
        (panel_of, LONG.assign(union=LONG["firm"] % 2), "No unit starts"),
        (
            risk_sets_of,
            PEOPLE.assign(treated_at=PEOPLE["left_at"] + (PEOPLE.index == 5)),
            "after.*row 5",
        ),
        (risk_sets_of, PEOPLE.assign(left_at=pd.Timestamp("2020")), "all numbers, dates or"),
        (risk_sets_of, PEOPLE.assign(left_at=PEOPLE["left_at"].mask(PEOPLE.index == 5)), "row 5"),
    ],
)
def test_bad_input_is_refused_by_row(make, data, message):
    with pytest.raises(DataError, match=message):
        make(data)


@pytest.mark.parametrize("replace", [True, False])
def test_each_control_is_the_nearest_in_its_risk_set(replace):
    data = PEOPLE.assign(
        came=PEOPLE[["treated_at", "left_at"]].min(axis=1) * (PEOPLE.index % 3) / 3
    )
    sample = Sample.from_risk_sets(
        data, covariates=["age"], onset="treated_at", exit="left_at", entry="came"
    )
    expected, free = {}, data
    for person, date in data["treated_at"].dropna().sort_values().items():
        at_risk = free[
            (free["came"] <= date) & (free["left_at"] > date) & ~(free["treated_at"] <= date)
        ]
        expected[person] = (at_risk["age"] - data["age"][person]).abs().idxmin()
        free = free if replace else free.drop(expected[person])
    pairs = genmatch.match(sample, replace=replace).pairs
    assert dict(zip(pairs["treated"], pairs["control"], strict=True)) == expected


@pytest.mark.parametrize("censors", [True, False])
def test_survival_in_risk_sets_is_that_of_the_rows_written_out(censors):
    options = {"onset": "treated_at", "exit": "left_at", "censor_at_onset": censors}
    matched = genmatch.match(
        Sample.from_risk_sets(PEOPLE, covariates=["age"], **options), n_matches=2
    )
    pairs, treated = matched.pairs, PEOPLE.dropna()
    controls = PEOPLE.loc[pairs["control"]].assign(
        start=treated["treated_at"][pairs["treated"]].array
    )
    is_cut = controls["treated_at"].notna() & censors
    assert controls["treated_at"].notna().any()
    controls = controls.assign(
        left_at=controls["left_at"].mask(is_cut, controls["treated_at"]),
        died=controls["died"] & ~is_cut,
    )
    rows = pd.concat(
        [treated.assign(start=treated["treated_at"], treat=1), controls.assign(treat=0)]
    )
    rows = rows.reset_index(names="person")
    written = zip(
        treated.index.get_indexer(pairs["treated"]), len(treated) + pairs.index, strict=True
    )
    plain = Match.from_pairs(
        Sample(rows, "treat", ["age"], balance=["start"], cluster="person"), list(written)
    )
    asked = {"event": "died", "horizon": 1, "bias_adjust": False}
    theirs = genmatch.survival(plain, time="left_at - start", **asked).table
    pd.testing.assert_frame_equal(genmatch.survival(matched, **asked).table, theirs)


def test_spreading_in_risk_sets_does_not_favour_controls_who_leave_early():
    """Of two twins who are in the same early risk sets, only one lives to be in the later ones."""
    never = PEOPLE[PEOPLE["treated_at"].isna()]
    twins = never.assign(left_at=9), never.assign(left_at=1).set_axis(never.index + 1000)
    pairs = genmatch.refine(
        genmatch.match(risk_sets_of(pd.concat([PEOPLE.dropna(), *twins])))
    ).pairs
    early = pairs[PEOPLE["treated_at"][pairs["treated"]].to_numpy() < 1]
    lasting, leaving = (early["weight"] @ early["control"].isin(one.index) for one in twins)
    assert leaving == pytest.approx(lasting, rel=0.01)


@pytest.mark.parametrize(
    "call",
    [
        genmatch.match_optimal,
        genmatch.match_full,
        genmatch.match_coarsened,
        frontier.compute,
        lambda sample: frontier.best(sample, "smd"),
        lambda sample: genmatch.match(sample, estimand="ATE"),
        lambda sample: genmatch.refine(genmatch.match(sample, replace=False)),
        lambda sample: genmatch.estimate(genmatch.match(sample), "died"),
        lambda sample: genmatch.survival(genmatch.match(sample), time="left_at", event="died"),
        lambda sample: genmatch.survival(
            Match.from_weights(sample, genmatch.match(sample).unit_weights), event="died"
        ),
    ],
)
def test_risk_sets_refuse_what_would_look_ahead_or_ignore_the_index_date(call):
    with pytest.raises(genmatch.MatchingError, match=r"[Rr]isk sets"):
        call(risk_sets_of(PEOPLE))


def test_several_outcomes_in_risk_sets_are_refused_for_the_same_reason_as_one():
    matched = genmatch.match(risk_sets_of(PEOPLE))
    with pytest.raises(DataError, match="Risk sets are followed from their index dates"):
        genmatch.effects(matched, ["died", "1 - died"])


@pytest.mark.parametrize("adjusts", [False, True])
def test_the_conditional_odds_ratio_agrees_with_clogit(adjusts):
    sample = Sample.from_risk_sets(stored("people"), covariates=["x"], onset="onset", exit="left")
    matched = Match.from_pairs(sample, stored("sets").to_numpy().tolist())
    effect = genmatch.estimate(matched, "exposed", contrast="odds_ratio", bias_adjust=adjusts)
    log_odds_ratio, se = stored("odds").loc[int(adjusts)]
    n_sets = matched.n_treated
    assert effect.difference == pytest.approx(log_odds_ratio, rel=1e-7)
    assert effect.se == pytest.approx(se * np.sqrt(n_sets / (n_sets - 1)), rel=1e-7)


def test_a_covariate_that_separates_one_set_takes_only_that_set_out_of_the_odds_ratio():
    people, sets = stored("people"), stored("sets").to_numpy()
    people["rare"] = people.index == sets[0, 0]

    def odds(covariates, pairs):
        sample = Sample.from_risk_sets(people, covariates=covariates, onset="onset", exit="left")
        matched = Match.from_pairs(sample, pairs[pairs[:, 1] != sets[0, 0]].tolist())
        return genmatch.sensitivity(matched, "exposed")

    bias, without = odds(["x", "rare"], sets), odds(["x"], sets[sets[:, 0] != sets[0, 0]])
    ratio = without.effect.estimate
    assert bias.effect.estimate == pytest.approx(ratio)
    assert bias.e_value == pytest.approx(ratio + np.sqrt(ratio * (ratio - 1)))


def test_a_series_is_read_by_the_labels_of_the_data_that_were_given():
    matched = genmatch.match(risk_sets_of(PEOPLE))
    by_name, by_series = (
        genmatch.survival(matched, event=event, bias_adjust=False).table
        for event in ("died", PEOPLE["died"][::-1])
    )
    pd.testing.assert_frame_equal(by_name, by_series)


def test_a_panel_has_bounds_by_lead_and_keeps_a_varying_score_but_no_varying_cluster():
    keys = {"unit": "firm", "time": "year", "treatment": "union", "covariates": ["size"]}
    long = LONG.eval("score = 1 / (1 + exp(-demand))")
    panel = Sample.from_panel(long, **keys, propensity="score")
    np.testing.assert_allclose(panel.propensity, long["score"][panel.ids])
    bounds = genmatch.sensitivity(matched := genmatch.match(panel), "wage", bias_adjust=False)
    assert list(bounds) == [0, 1, 2, 3]
    erased = bounds[2].bounds(*[bounds[2].robustness_value] * 2)
    assert erased["estimate_lower"] == pytest.approx(0, abs=1e-9)
    with pytest.raises(DataError, match="'demand' varies within units"):
        Sample.from_panel(long, **keys, cluster="demand")
    with pytest.raises(DataError, match="'demand' varies within units"):
        genmatch.event_study(matched, "wage", leads=0, by="demand > 0", bias_adjust=False)


@pytest.mark.parametrize(
    "rule",
    [{"caliper": {"left_at": 1}}, {"raw_caliper": {"last_risk_set": 9}}, {"exact": "left_at"}],
    ids=str,
)
def test_risk_sets_refuse_a_rule_on_the_exit(rule):
    data = PEOPLE.assign(born=PEOPLE.index % 2)
    times = {"onset": "treated_at - born", "exit": "left_at - born"}
    sample = Sample.from_risk_sets(data, covariates=["born"], **times)
    with pytest.raises(DataError, match="unknown at the index date"):
        genmatch.match(sample, **rule)


def test_months_written_as_text_are_periods():
    months = LONG.assign(
        year=LONG["year"].map(lambda at: f"{2020 + (at + 8) // 12}-{(at + 8) % 12 + 1:02}")
    )
    assert panel_of(months).ids.equals(panel_of(LONG).ids)
    with pytest.raises(DataError, match="as all do, where row 5 holds '2021-02'"):
        panel_of(months.query("year != '2021-01'"))


def test_a_stored_transform_of_a_covariate_was_matched_on():
    matched = genmatch.match(panel_of(LONG.eval("level = exp(wage / 4)\nother = wage + demand")))
    for outcome, expected in {"level": True, "other": False}.items():
        study = genmatch.event_study(matched, outcome, leads=[-2, 0], bias_adjust=False)
        assert study.table.loc[-2, "matched_on"] == expected
        assert not any("stopped" in text for text in study.concerns)


def report_of(matched, path, **options):
    return compare.report(matched, path / "report.html", bias_adjust=False, **options).read_text(
        "utf-8"
    )


def test_a_panels_report_counts_by_lead_and_says_that_treatment_stops(
    tmp_path, no_scores, no_figures
):
    once = LONG.assign(union=1 * (LONG.groupby("firm")["union"].cumsum() == 1))
    matched = genmatch.match(panel_of(once))
    table = genmatch.event_study(matched, "wage", leads=2, bias_adjust=False).table
    n_treated, n_controls = table.loc[2, "n_treated"], table.loc[2, "n_controls"]
    page = report_of(matched, tmp_path, outcome="wage", leads=2)
    assert f"among up to {matched.n_treated} treated" in page
    assert f"{n_treated} with {n_controls} at lead 2" in page
    assert f"have stopped treatment: {n_treated} of {n_treated} at lead 2" in page
    assert "so effects are of starting it" in page


def test_reports_on_risk_sets_name_the_onset_as_cause_or_as_outcome(
    tmp_path, no_scores, no_figures
):
    matched = genmatch.match(
        risk_sets_of(PEOPLE.eval("exposed = marker > age\nother = ~died & (sex > 0)"))
    )
    cases = report_of(matched, tmp_path, outcome="exposed", contrast="odds_ratio")
    assert "effect of exposed on onset (treated_at)" in cases
    assert "effect on the treated" not in cases
    lives = report_of(matched, tmp_path, event="died", competing="other")
    assert "effect of onset (treated_at) on the rate" in lives
    assert "estimates in risk sets are biased" in lives
    assert "includes the time after a competing event" in lives
    assert "is_treated" not in cases + lives


def test_the_command_runs_and_rebuilds_both(tmp_path, monkeypatch, no_scores, no_figures):
    monkeypatch.chdir(tmp_path)
    LONG.to_parquet("long.parquet")
    PEOPLE.to_parquet("people.parquet")
    plain = "--design nearest --no-bias-adjust"
    panel = "long.parquet --unit firm --time year --treatment union --lags 2 --outcome wage"
    record = as_json(
        "run",
        *f"{panel} --covariates size,skill,demand,wage --leads -3,0 {plain} --out panel".split(),
    )
    study = genmatch.event_study(
        genmatch.match(panel_of(LONG)), "wage", leads=[-3, 0], bias_adjust=False
    )
    assert [row["se"] for row in record["event_study"]] == pytest.approx(list(study.table["se"]))
    rows = pd.read_csv("panel/matched.csv")
    np.testing.assert_allclose(rows["wage_lag1"], LONG["wage"][rows["row"] - 2])
    cohort = "people.parquet --onset treated_at --time left_at --covariates age,marker,sex"
    record = as_json("run", *f"{cohort} --event died {plain} --out cohort".split())
    lives = genmatch.survival(genmatch.match(risk_sets_of(PEOPLE)), event="died", bias_adjust=False)
    assert record["survival"]["hazard_ratio"]["se"] == pytest.approx(lives.hazard_ratio.se)
    for folder, key in (("panel", "event_study"), ("cohort", "survival")):
        first = json.loads(Path(folder, "run.json").read_text())
        assert as_json("rebuild", f"{folder}/run.json")[key] == first[key]
    assert "--contrast odds_ratio" in error_of("run", *f"{cohort} --outcome died".split())
