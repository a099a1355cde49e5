"""A call of every public function, and a trial of every option.

A new option needs one line in `LIBRARY`, under its name, or under "function:name" where that
function needs another trial. A new function needs one line in `CALLS`.
"""

# ruff: noqa: E501
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock, patch

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import compare
import fitness
import frontier
import genmatch
from genmatch.designs.unmatched import Unmatched
from tests.genmatch.outside_designs import TwoNearest
from tests.options.shared import DATA, LONG, NAMES, PUBLIC, STACKED, asks_for_workers

QUICK = {"population": 8, "max_evaluations": 48}
SAMPLE = genmatch.Sample(DATA, "treat", NAMES)
TIED = genmatch.Sample(DATA, "treat", ["site", "grade"])
MATCHED = genmatch.match(SAMPLE)
DISJOINT = genmatch.match(SAMPLE, replace=False)
PRUNED = genmatch.match(SAMPLE, caliper=1.0)
SEARCHED = genmatch.search(SAMPLE, **QUICK)
FRONT = genmatch.search_front(SAMPLE, **QUICK)
CURVE = frontier.compute(SAMPLE, "ami", sizes=[30, 36])
PAIRED_CURVE = frontier.compute(SAMPLE, "pair_distance", replace=False, sizes=[8, 12])
SCORE = compare.score(MATCHED, "ks")
with patch("compare.comparison.score_each", lambda matches, *_: [SCORE] * len(matches)):
    COMPARISON = compare.measures(SAMPLE, ["smd"], outcome="out", seeds=1, **QUICK)
ARMS = genmatch.Arms(DATA, "grade", NAMES, focal=0)
MATCHED_ARMS = ARMS.match()
PANEL = {"unit": "unit", "time": "period", "treatment": "treat", "covariates": [*NAMES, "out"]}
MATCHED_PANEL = genmatch.match(genmatch.Sample.from_panel(LONG, **PANEL))
FORBIDDEN = list(zip(MATCHED.pairs["treated"], MATCHED.pairs["control"], strict=True))


def given(*arguments, **settings):
    """A call with these arguments, to which a trial adds its own."""
    return lambda function, **options: function(*arguments, **(settings | options))


def then(use, *arguments, **settings):
    """The same for an object that only holds options, and shows them when it is used."""
    return lambda function, **options: use(function(*arguments, **(settings | options)))


def on_sample(sample=SAMPLE, **settings):
    return lambda function, sample=sample, **options: function(sample, **(settings | options))


def loss_of(measure):
    return genmatch.search(SAMPLE, measure, **QUICK).loss


def drawn(design):
    return design(np.random.default_rng(0)).sample.data


def matching_of(sample):
    matched = genmatch.match(sample)
    return matched, matched.balance(), matched.table_one()


def in_arms(sample=SAMPLE, **settings):
    """A call of a method of the two arms that a sample's groups make."""

    def call(method, sample=sample, **options):
        arms = genmatch.Arms(DATA, "treat", sample.variables, focal=1)
        matched = method(arms, **(settings | options))
        return matched.matches[0], matched.searches.get(0)

    return call


def arms_of(arms):
    matched = arms.match()
    labels = matched.plot_balance(Figure().subplots()).get_yticklabels()
    return matched.weights, matched.balance(), matched.effects("out"), labels


def shortlist_of(shortlist, **options):
    DATA.to_parquet("pool.parquet")
    return shortlist(
        "pool.parquet", "treat", **{"covariates": ["x", "grade"], "n_nearest": 2} | options
    )


CALLS = {
    "genmatch.Arms": then(arms_of, DATA, "treat", covariates=NAMES),
    "genmatch.Arms.match": in_arms(),
    "genmatch.Arms.search": in_arms(**QUICK),
    "genmatch.MatchedArms.refine": then(lambda refined: refined.weights, MATCHED_ARMS),
    **{f"genmatch.MatchedArms.{name}": given(MATCHED_ARMS) for name in ("data", "balance", "table_one", "plot_balance")},
    **{f"genmatch.MatchedArms.{name}": given(MATCHED_ARMS, "out", bias_adjust="flexible") for name in ("estimate", "effects")},
    "genmatch.Design": lambda _, **options: Unmatched(**options).apply(SAMPLE).estimand,
    "genmatch.PairingDesign": lambda _, sample=SAMPLE, **options: TwoNearest(**options).apply(sample),
    "genmatch.Match.from_pairs": given(SAMPLE, MATCHED.pairs),
    "genmatch.Match.from_weights": given(SAMPLE, MATCHED.weights),
    "genmatch.Match.of_units": given(SAMPLE, Unmatched(), PRUNED.unit_weights),
    "genmatch.Match.of_pairs": given(SAMPLE, Unmatched(), np.array([0, 1]), np.array([2, 3])),
    "genmatch.Match.data": given(MATCHED),
    "genmatch.Match.balance": given(MATCHED),
    "genmatch.Match.table_one": given(MATCHED),
    "genmatch.Match.plot_overlap": given(MATCHED),
    "genmatch.Sample.overlap": given(SAMPLE),
    "genmatch.Match.plot_balance": given(MATCHED),
    "genmatch.Match.plot_distribution": given(MATCHED, "x"),
    "genmatch.MatchOptions": lambda kind, sample=SAMPLE, **o: genmatch.match(sample, **vars(kind(**o))),
    "genmatch.Sample": then(matching_of, DATA, "treat", covariates=NAMES),
    "genmatch.Sample.from_formula": then(matching_of, formula="treat ~ x + y + z", data=DATA),
    "genmatch.Sample.from_panel": then(matching_of, LONG, **PANEL),
    "genmatch.Sample.from_risk_sets": then(matching_of, DATA, covariates=NAMES, onset="onset", exit="out"),
    "genmatch.event_study": then(lambda study: (study.subgroups or study).table, MATCHED_PANEL, "out"),
    "genmatch.EventStudy.plot": lambda plot, **o: plot(genmatch.event_study(MATCHED_PANEL, "out"), **o),
    "genmatch.Sample.with_propensity": then(lambda sample: sample.propensity, SAMPLE),
    "genmatch.Sample.subsample": then(lambda part: part.distance.names, SAMPLE.with_propensity(), np.arange(30)),
    "genmatch.Sample.to_balance": then(lambda covariates: covariates.focal, SAMPLE),
    "genmatch.SearchResult.plot_weights": given(SEARCHED),
    "genmatch.SearchResult.plot_history": given(SEARCHED),
    "genmatch.shortlist": shortlist_of,
    "genmatch.decompose": given(PRUNED, "out"),
    "genmatch.estimate": given(MATCHED, "out"),
    "genmatch.effects": given(MATCHED, "out"),
    "genmatch.survival": given(MATCHED, time="out", event="site"),
    "genmatch.Survival.plot": lambda plot, **o: plot(genmatch.survival(MATCHED, time="out", event="site"), **o),
    "genmatch.pooled_balance": given([MATCHED, DISJOINT]),
    "genmatch.imputations": then(lambda found: tuple(found), STACKED),
    "genmatch.match": on_sample(),
    "genmatch.match_coarsened": on_sample(bins=2),
    "genmatch.match_exact": on_sample(TIED),
    "genmatch.match_full": on_sample(),
    "genmatch.match_optimal": on_sample(),
    "genmatch.match_propensity": on_sample(),
    "genmatch.match_subclass": on_sample(),
    "genmatch.refine": given(MATCHED),
    "genmatch.search": on_sample(**QUICK),
    "genmatch.search_front": on_sample(**QUICK | {"max_evaluations": 96}),
    "genmatch.Front.plot": given(FRONT),
    "compare.FrontScore.plot": lambda plot, **o: plot(compare.score(FRONT), **o),
    "genmatch.sensitivity": given(DISJOINT, outcome="out"),
    "genmatch.Sensitivity.plot": given(genmatch.sensitivity(MATCHED, "out")),
    **{name: then(loss_of) for name in PUBLIC if getattr(PUBLIC[name], "name", "") in fitness.MEASURES},
    "fitness.Measure": lambda _, **options: loss_of(fitness.KS(**options)),
    "fitness.Covariates": then(lambda c: (c.focal, c.categories, c.sample is None), values=DATA[NAMES].to_numpy(), treated=SAMPLE.treated, names=tuple(NAMES), sample_weights=np.ones(40)),
    "frontier.Curve.spread_sizes": given(CURVE),
    "frontier.Curve.means": given(CURVE),
    "frontier.Curve.effects": given(CURVE, "out"),
    "frontier.Curve.sensitivity": given(PAIRED_CURVE, "out"),
    "frontier.Curve.plot_effects": given(CURVE, "out"),
    "frontier.Curve.plot": given(CURVE),
    "frontier.Curve.plot_means": given(CURVE),
    "frontier.compute": on_sample(sizes=[22]),
    "frontier.overlap": on_sample(),
    "frontier.largest": on_sample(at_most=0.3),
    "frontier.best": on_sample(),
    "compare.Comparison.plot_frontier": given(COMPARISON),
    "compare.Comparison.plot_heatmap": given(COMPARISON),
    "compare.Comparison.plot_estimates": given(COMPARISON),
    "compare.Frolich": then(drawn, 1),
    "compare.Multivariate": then(drawn),
    "compare.Planted": then(drawn, SAMPLE),
    "compare.Score.curve": given(SCORE),
    "compare.Score.plot": given(SCORE),
    "compare.measures": on_sample(measures=["smd"], seeds=1, **QUICK),
    "compare.report": then(Path.read_text, MATCHED, "report.html", outcome="out"),
    "compare.score": given(MATCHED),
    "compare.simulate": lambda function, sample=SAMPLE, **o: function(**(STUDY | {"design": compare.Planted(sample)} | o)),
}  # fmt: skip
STUDY = {
    "measures": ["smd"],
    "replications": 2,
    "n_jobs": 1,
    "estimate_options": {"bias_adjust": False},
    **QUICK,
}


# Options that must not change a result are shown to act in their own way. Each of these takes the
# call, which accepts options, and returns whether it saw the option act.


def draws_there(call):
    ax = Figure().subplots()
    return call(ax=ax) is ax and ax.has_data()


def reports_progress(call):
    steps = []
    call(progress=lambda *step: steps.append(step))
    return bool(steps)


def saves_itself(call):
    with TemporaryDirectory() as folder:
        call(checkpoint=Path(folder, "saved"))
        return any(Path(folder).iterdir())


def asks_dask(call):
    dask = Mock(**{"Client.side_effect": OSError})
    with patch.dict(sys.modules, distributed=dask), pytest.raises(genmatch.OptionError):
        call(scheduler="somewhere", n_jobs=-1)
    return dask.Client.call_args.args == ("somewhere",)


def limits_scoring(call):
    call(score_time_limit=7.0)
    return 7 in compare.comparison.score_each.call_args_list[-2].args


def is_checked(option, value):
    """For what needs a GPU or a hard problem to act, and is tested where those are."""

    def check(call):
        with pytest.raises(genmatch.OptionError) as refusal:
            call(**{option: value})
        return refusal.value.option == option

    return check


def changes_the_error(option):
    def error(call, **options):
        return genmatch.estimate(call(**options)[0], "out").se

    return lambda call: error(call, **{option: "grade"}) != error(call)


def trial(value, /, **needs):
    """A value that differs from the default, and the other options that it needs to act."""
    return value, needs


LIBRARY = {
    "aggregate": trial("mean"),
    "alpha": trial(0.2),
    "alternative": trial("less"),
    "at_most": trial(0.1),
    "largest:measure": trial("ks"),
    "largest:weighted": trial(True),
    "largest:time_limit": is_checked("time_limit", -1),
    "best:measure": trial("smd"),
    "best:size": trial(20),
    "best:time_limit": is_checked("time_limit", -1),
    "ax": draws_there,
    "balance": trial(["extra"]),
    "extra": trial(["extra"]),
    "labels": trial({"x": "Age"}),
    "bandwidth": trial("refit"),
    "baselines": trial(["propensity"]),
    "basis": trial("standardized"),
    "beside": trial({"other": DISJOINT}),
    "bias_adjust": trial(False),
    "effects:bias_adjust": trial(True),
    "plot_effects:bias_adjust": trial(True),
    "bins": trial(3, measure="l1"),
    "match_coarsened:bins": trial(3),
    "by": trial("site"),
    "caliper": trial(1.0),
    "match_propensity:caliper": trial(0.1),
    "categories": trial(((0, 1),)),
    "checkpoint": saves_itself,
    "cluster": changes_the_error("cluster"),
    "common_support": trial(True),
    "contrast": trial("ratio"),
    "covariance": trial("pooled", measure="ami"),
    "overlap:covariance": trial("pooled", sample=genmatch.Sample(DATA.assign(z=DATA["extra"] + 2 * DATA["treat"]), "treat", NAMES)),
    "denominator": trial("pooled"),
    "design": trial("frolich-1-linear"),
    "device": is_checked("device", "abacus"),
    "differ": trial(["site"]),
    "distance": trial("euclidean", measure="ami"),
    **{f"{name}:distance": trial(lambda one, other: abs(one[["extra"]].to_numpy() - other["extra"].to_numpy())) for name in ("match", "match_optimal", "match_full", "PairingDesign")},
    "effect": trial(2.0),
    "estimand": trial("ATC"),
    "from_weights:estimand": trial("ATE"),
    "compute:estimand": trial("FSATT", measure="l1", sizes=None),
    "estimate_options": trial({"bias_adjust": False}),
    "simulate:estimate_options": trial({"bias_adjust": True}),
    "exact": trial(["site"]),
    "fitness": trial("ks"),
    "focal": trial(1),
    "Arms:cluster": trial("grade"),
    "Arms:survey_strata": trial("grade"),
    **{f"MatchedArms.{name}:seed": is_checked("seed", -1) for name in ("estimate", "effects")},
    "forbidden": trial(FORBIDDEN),
    "full_matrix": trial(True),
    "gamma": trial(3.0),
    "gammas": trial([1, 7]),
    "group": trial("controls"),
    "event": trial("seen", time="other + 9", event="site"),
    "horizon": trial(9),
    "competing": trial("(site == 0) & (grade == 0)"),
    "entry": trial("out - 4", bias_adjust=False),
    "report:competing": trial("(site == 0) & (grade == 0)", time="other + 9", event="site"),
    "report:entry": trial("other / 2 + 4", time="other + 9", event="site"),
    "from_risk_sets:entry": trial("(1 - treat) * (out - 3)"),
    "censor_at_onset": lambda call: len({call(censor_at_onset=flag)[0].sample.timing.ends.sum() for flag in (True, False)}) == 2,
    **{f"{name}:{option}": lambda call, option=option: getattr(call(**{option: "grade"})[0].sample, option) == "grade" for name in ("from_panel", "from_risk_sets") for option in ("cluster", "survey_strata")},
    "from_panel:treated": trial(0, treatment="flipped"),
    "lags": trial(2),
    "leads": trial([0]),
    "event_study:seed": trial(1, bias_adjust=Ridge()),
    "report:horizon": trial(9, time="other + 9", event="site"),
    "id": trial("person"),
    "imputation": trial("m"),
    "ks_simulations": trial(20),
    "level": trial(0.5),
    "max_evaluations": trial(16),
    "max_stretch": trial(1.0),
    "spread": trial(False),
    "max_matches": trial(2),
    "measure": trial("ks"),
    "overlap:measure": trial("l1"),
    "measures": trial(["ks"]),
    "method": trial("clustered"),
    "metric_weights": trial({"x": 50}),
    "score:metric_weights": trial({"x": 50}, measure="ami"),
    "max_controls": trial(1),
    "max_treated": trial(1, sample=genmatch.Sample(DATA, "flipped", NAMES)),
    "min_controls": trial(2, sample=genmatch.Sample(DATA.drop(range(0, 40, 5)), "treat", NAMES)),
    "min_matches": trial(1, n_matches=2, replace=False),
    "missing": trial("indicator", balance=["gappy"]),
    "model": trial(GaussianNB()),
    "most": trial(1),
    "n": trial(60),
    "simulate:n": trial(60, design="frolich-1-linear"),
    "n_jobs": asks_for_workers,
    "n_matches": trial(2),
    "match_optimal:n_matches": trial(2, estimand="ATT", sample=genmatch.Sample(DATA.drop(range(0, 40, 5)), "treat", NAMES)),
    "negative_controls": trial("other"),
    "sensitivity:outcome": trial("other"),
    "n_subclasses": trial(2),
    "n_subsamples": trial(3, method="subsampling", bias_adjust=False, n_subsamples=2),
    "on": trial(["site"]),
    "order": trial("data", replace=False),
    "outcome": trial("other"),
    "pairing": trial(PRUNED.pairing),
    "population": trial(12),
    "progress": reports_progress,
    "propensity": trial(True),
    "decompose:quantile": trial(0.25),
    "quantile": trial(0.25, contrast="quantile"),
    "raw_caliper": trial({"x": 0.3}),
    "reason": trial("too far"),
    "replace": trial(False),
    "compute:replace": trial(False, measure="pair_distance", sizes=[12]),
    "replications": trial(3),
    "require": trial("gappy", missing="drop"),
    "refine": trial(True),
    "restarts": trial(2, n_jobs=1),
    "search_rows": trial(24),
    "n_nearest": trial(1),
    "Covariates:sample": trial(SAMPLE),
    "categorical": trial("x"),
    "shortlist:caliper": trial(0.1),
    "shortlist:missing": trial("drop", covariates=["x", "gappy"]),
    "shortlist:scheduler": lambda call: asks_dask(lambda scheduler, n_jobs: call(scheduler=scheduler)),
    "measures:restarts": trial(3, n_jobs=1, seeds=[3, 4]),
    "sample_weights": trial("w"),
    "scheduler": asks_dask,
    "score_time_limit": limits_scoring,
    "scored": trial(False),
    "seed": trial(1, sample=TIED, replace=False),
    "match_full:seed": trial(1, sample=TIED),
    "PairingDesign:seed": trial(1, sample=TIED),
    "match_optimal:seed": trial(1, sample=TIED),
    "balance:seed": trial(1, ks_simulations=20),
    **{f"{name}:seed": trial(1, method="subsampling", n_subsamples=4, bias_adjust=False) for name in ("estimate", "decompose", "report", "effects", "plot_effects")},
    "survival:seed": trial(1, bias_adjust=Ridge()),
    "seeds": trial(2),
    "set_column": lambda call: "pair" in genmatch.Match.data(DISJOINT, set_column="pair"),
    "sizes": trial([12]),
    **{f"{name}:sizes": trial([30]) for name in ("spread_sizes", "means", "effects", "plot_effects", "plot_means")},
    "stall": trial(1, max_evaluations=400),
    "surface": trial("linear"),
    "survey_strata": changes_the_error("survey_strata"),
    "Frolich:surface": trial("nonlinear"),
    "target": trial("sample", bias_adjust=True),
    "tie_tolerance": trial(0.5),
    "time": trial("other + 9", time="out", event="site"),
    "time_limit": is_checked("time_limit", -1),
    "search:time_limit": trial(1e-9),
    "search_front:seed": trial(1),
    "search_front:time_limit": trial(1e-9),
    "toolbox": trial(lambda toolbox: toolbox.register("differential", lambda parents, _: -parents)),
    "treated": trial(0),
    "trim": trial(True, measure="l1", sizes=None),
    "variance_neighbors": trial(1),
    "weight_column": trial("mass"),
    "weighted": trial(True, measure="smd", sizes=[10]),
    "weights": trial(np.array([1.0, 2.0])),
}  # fmt: skip
