"""Every option of every public function and command acts, or is refused by name.

A new option needs one line in `LIBRARY` or `COMMAND_LINE`, under its name, or under
"function:name" where that function needs another trial. A new function needs one line in `CALLS`.
"""

# ruff: noqa: E501
import ast
import inspect
import json
import re
import shlex
import sys
import threading
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock, patch

import joblib
import numpy as np
import pandas as pd
import pytest
import typer
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.naive_bayes import GaussianNB

import compare
import fitness
import frontier
import genmatch
from genmatch.designs.unmatched import Unmatched
from genmatch_cli.app import app
from genmatch_core.errors import PACKAGES
from tests.genmatch.outside_designs import TwoNearest
from tests.genmatch_cli.running import invoke
from tests.public import public_callables

PUBLIC = public_callables(genmatch, fitness, frontier, compare)
COMMANDS = typer.main.get_command(app).commands
NAMES = ["x", "y", "z"]
QUICK = {"population": 8, "max_evaluations": 48}


def cohort(n=40):
    rng = np.random.default_rng(5)
    treat = (np.arange(n) % 5 < 2).astype(int)
    x, y, z, extra, noise = rng.normal(size=(5, n))
    x, y = (x + 0.8 * treat).round(2), (3 * y + 2 * x).round(2)
    return pd.DataFrame({
        "treat": treat, "x": x, "y": y, "z": np.exp(z).round(2), "extra": extra.round(2),
        "out": (9 + x + x * x + treat + noise).round(2), "other": (noise + extra).round(2),
        "site": rng.integers(2, size=n), "grade": rng.integers(3, size=n),
        "w": rng.integers(1, 4, size=n), "gappy": np.where(np.arange(n) % 9, extra, np.nan).round(2),
        "flipped": 1 - treat, "seen": np.sign(np.arange(n) % 9),
    })  # fmt: skip


DATA = cohort()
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
with patch("compare.comparison.score_within", return_value=SCORE):
    COMPARISON = compare.measures(SAMPLE, ["smd"], outcome="out", seeds=1, **QUICK)
STACKED = pd.concat([DATA.assign(x=DATA["x"] + k * DATA["extra"] / 9, m=k, person=DATA.index + 7) for k in (1, 2)]).eval("_mi_m = 3 - m")  # fmt: skip
ARMS = genmatch.Arms(DATA, "grade", NAMES, focal=0)
MATCHED_ARMS = ARMS.match()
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
    "genmatch.Sample.with_propensity": then(lambda sample: sample.propensity, SAMPLE),
    "genmatch.Sample.subsample": then(lambda part: part.distance.names, SAMPLE.with_propensity(), np.arange(30)),
    "genmatch.Sample.to_balance": then(lambda covariates: covariates.focal, SAMPLE),
    "genmatch.SearchResult.plot_weights": given(SEARCHED),
    "genmatch.SearchResult.plot_history": given(SEARCHED),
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
    "genmatch.sensitivity": given(DISJOINT, "out"),
    **{name: then(loss_of) for name in PUBLIC if getattr(PUBLIC[name], "name", "") in fitness.MEASURES},
    "fitness.Measure": lambda _, **options: loss_of(fitness.KS(**options)),
    "fitness.Covariates": then(lambda c: (c.focal, c.categories), values=DATA[NAMES].to_numpy(), treated=SAMPLE.treated, names=tuple(NAMES), sample_weights=np.ones(40)),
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
STUDY = {"measures": ["smd"], "replications": 2, "n_jobs": 1, **QUICK}
# Results that the library builds: their fields are findings, not options.
RESULTS = {
    "genmatch.Effect",
    "compare.FrontScore",
    "compare.Score",
    "compare.Comparison",
    "frontier.Curve",
    "fitness.Matchings",
    "fitness.Pairs",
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


def asks_for_workers(call):
    asked = []
    start, build = threading.Thread.start, joblib.Parallel.__init__

    def in_this_process(parallel, n_jobs=None, **settings):
        asked.append(n_jobs == 2)
        build(parallel, 1, **settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading.Thread, "start", lambda thread: asked.append(True) or start(thread))
        patch.setattr(joblib.Parallel, "__init__", in_this_process)
        call(n_jobs=2)
    return any(asked)


def asks_dask(call):
    dask = Mock(**{"Client.side_effect": OSError})
    with patch.dict(sys.modules, distributed=dask), pytest.raises(genmatch.OptionError):
        call(scheduler="somewhere", n_jobs=-1)
    return dask.Client.call_args.args == ("somewhere",)


def limits_scoring(call):
    call(score_time_limit=7.0)
    return 7 in compare.comparison.score_within.call_args.args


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
    "effect": trial(2.0),
    "estimand": trial("ATC"),
    "from_weights:estimand": trial("ATE"),
    "compute:estimand": trial("FSATT", measure="l1", sizes=None),
    "estimate_options": trial({"bias_adjust": False}),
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
    "survival:seed": trial(1, bias_adjust="flexible"),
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


def essence(result):
    """What a result says, without any echo of the options that made it."""
    if isinstance(result, genmatch.Match):
        pairs = None if result.pairing is None else result.pairs
        return essence((result.weights, pairs, result.dropped, result.estimand))
    if isinstance(result, genmatch.SearchResult):
        return essence((result.match, result.metric_weights, result.loss, result.n_evaluations))
    if isinstance(result, genmatch.Effect):
        return essence((result.estimate, result.ci))
    if isinstance(result, genmatch.Survival):
        return essence(result.table)
    if isinstance(result, genmatch.Decomposition):
        return essence(tuple(vars(result).values()))
    if isinstance(result, genmatch.Sensitivity):
        return essence((result.table, result.critical_gamma))
    if isinstance(result, compare.Score):
        return essence((result.value, result.lower, result.upper))
    if isinstance(result, compare.Simulation):
        return essence(result.replications)
    if isinstance(result, genmatch.Front | frontier.Curve | compare.Comparison):
        return essence(result.table)
    if isinstance(result, Axes):
        points = [shape.get_offsets() for shape in result.collections]
        outlines = [path.vertices for shape in result.collections for path in shape.get_paths()]
        return essence((*(line.get_xydata() for line in result.lines), *points, *outlines))
    if isinstance(result, pd.DataFrame | pd.Series):
        return pd.DataFrame(result).drop(columns="seconds", errors="ignore").round(8).to_csv()
    return tuple(map(essence, result)) if isinstance(result, tuple) else repr(result)


def options_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        one.name
        for one in parameters
        if one.default is not one.empty or one.kind == one.VAR_KEYWORD
    ]


def entry(table, owner, option):
    found = table.get(f"{owner}:{option}", table.get(option))
    assert found is not None, f"Add a trial of {option!r} to the table."
    return found


@pytest.fixture(scope="module", autouse=True)
def _among_the_files(tmp_path_factory):
    """Figures are slow, as are the scores beside a result, and the options show without them."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("comparison", "analysis"):
            patch.setattr(f"compare.{module}.score_within", Mock(return_value=SCORE))
        patch.chdir(tmp_path_factory.mktemp("options"))
        patch.setattr("compare.reporting.page._image", lambda *_: "")
        patch.setattr("genmatch_cli.files.exports.as_png", lambda _: b"")
        patch.setattr("typer.testing._get_command", cache(typer.main.get_command))
        write_files()
        yield


@cache
def usual(name):
    return result_of(name, {})


def result_of(name, options):
    try:
        return essence(CALLS[name](PUBLIC[name], **options))
    except genmatch.MatchingError as error:
        return error


@pytest.mark.parametrize(
    ("name", "option"),
    [(name, o) for name in sorted(PUBLIC.keys() - RESULTS) for o in options_of(PUBLIC[name])],
)
def test_a_functions_option_acts_or_is_refused(name, option):
    assert name in CALLS, f"Add a call of {name} to the table."
    own = LIBRARY.get(f"{name.partition('.')[2]}:{option}")
    found = own or entry(LIBRARY, name.rpartition(".")[2], option)
    if callable(found):
        assert found(partial(CALLS[name], PUBLIC[name]))
        return
    value, needs = found
    changed = result_of(name, needs | {option: value})
    if isinstance(changed, Exception):
        assert changed.option == option, changed
    else:
        assert changed != (result_of(name, needs) if needs else usual(name))


def write_files():
    STACKED.drop(columns="_mi_m").to_csv("stacked.csv", index=False)
    DATA.to_csv("data.csv", index=False)
    DATA.assign(x=DATA["extra"]).to_csv("moved.csv", index=False)
    labels = np.array(["NA", "Zürich", "Bern"])[DATA["grade"]]
    days = [f"0{1 + row % 9}/0{1 + row % 7}/2020" for row in DATA.index]
    odd = DATA.assign(town=labels, day=days)
    amounts = [f"{1 + row % 7},{100 + row}" for row in DATA.index]
    DATA[["treat", "site", "w"]].assign(amount=amounts).to_csv("commas.csv", index=False)
    odd.to_csv("odd.csv", index=False)
    DATA.assign(gene=np.array(["AA", "aa", "B"])[DATA["grade"]]).to_csv("genes.csv", index=False)
    odd.to_csv("latin.csv", index=False, encoding="cp1252")
    with pd.ExcelWriter("book.xlsx") as book:
        DATA.to_excel(book, sheet_name="first", index=False)
        DATA[5:].to_excel(book, sheet_name="second", index=False)
    DATA.to_stata("coded.dta", write_index=False, value_labels={"grade": {0: "a", 1: "b", 2: "c"}})
    MATCHED.pairs.drop(columns="weight").add(1).to_csv("pairs.csv", index=False)
    DISJOINT.data().set_axis(DISJOINT.data().index + 1).to_csv("matched.csv", index_label="row")
    for folder, terms in (("plain", "x + y + z"), ("formula", "x + I(y**2)")):
        design = "--design nearest --metric-weights x=50"
        invoke(*shlex.split(f"run data.csv --formula 'treat ~ {terms}' {design} --out {folder}"))


SOURCE = "--path data.csv --treatment treat --covariates x,y,z --outcome out"
SEARCH = f"{SOURCE} --population 8 --max-evaluations 48"
USUAL = {
    "run": SEARCH,
    "front": f"{SEARCH} --at 1",
    "rebuild": "--record plain/run.json",
    "frontier": f"{SOURCE} --sizes 22",
    "score": f"{SOURCE} --weights w --estimand ATE",
    "compare": f"{SEARCH} --measures smd --seeds 1",
    "simulate": f"{SEARCH} --measures smd --replications 2 --n-jobs 1",
}
NO_FILE = "!--path !--treatment !--covariates !--outcome"


def replaces_results(call):
    with TemporaryDirectory() as folder:
        call(f"--out {folder}")
        tables = list(Path(folder).glob("[!.]*.csv"))
        for path in tables:
            path.write_text("earlier")
        call(f"--out {folder} --overwrite")
        return tables and b"earlier" not in {path.read_bytes() for path in tables}


def writes_results(call):
    with TemporaryDirectory() as folder:
        call(f"--out {folder}")
        return any(Path(folder).glob("*.csv"))


def fails_with(words, message):
    return lambda call: message in call(words).stderr


# Each trial is "what is tried | what it needs". `!--flag` takes one of the usual options away.
COMMAND_LINE = {
    "--aggregate": "--aggregate mean | --measure ks",
    "--arms": "--arms",
    "--focal": "--focal 1 | --arms",
    "--at": "--at 22 | --out at --overwrite",
    "front:--at": "--at 17",
    "--at-most": "--at-most 0.3 | --design cardinality !--population !--max-evaluations",
    "run:--measure": "--measure smd | --design weights !--population !--max-evaluations",
    "run:--size": "--size 20 | --design weights !--population !--max-evaluations",
    "run:--weighted": "--weighted | --design cardinality --at-most 0.3 !--population !--max-evaluations",
    "--balance": "--balance extra",
    "frontier:--balance": "--balance flipped | --measure ks",
    "--extra": "--extra extra",
    "--labels": "--labels x=Age",
    "--by": "--by site",
    "--event": "--event seen | --time out --event site",
    "--horizon": "--horizon 9 | --time out --event site",
    "--imputation": "--imputation m | --path stacked.csv",
    "--time": "--time z+w | --time out --event site",
    "--basis": "--basis cholesky",
    "--bias-adjust": "--no-bias-adjust",
    "frontier:--bias-adjust": "--bias-adjust",
    "--bins": "--bins 3 | --measure l1",
    "run:--bins": "--bins 2 | --design coarsened !--population !--max-evaluations",
    "--caliper": "--caliper 1",
    "--categorical": "--categorical grade | --covariates x,grade",
    "--checkpoint": lambda call: call("--checkpoint kept.npz") and Path("kept.npz").exists(),
    "--cluster": "--cluster grade",
    "--common-support": "--common-support",
    "--contrast": "--contrast ratio",
    "--covariance": "--covariance pooled | --measure ami",
    "--covariates": "--covariates x,extra",
    "--date-format": "--date-format %d/%m/%Y | --path odd.csv --covariates x,day",
    "--decimal": "--decimal , | --path commas.csv --covariates site,amount --outcome w",
    "--design": "--design nearest | !--population !--max-evaluations",
    "simulate:--design": f"--design frolich-1-linear | {NO_FILE} --n 60",
    "--device": fails_with("--device abacus", "--device"),
    "--differ": "--differ site",
    "--distance": "--distance euclidean | --measure ami",
    "--effect": "--effect 0",
    "--encoding": "--encoding cp1252 | --path latin.csv --covariates x,town --na-is-label",
    "--estimand": "--estimand ATC",
    "score:--pairs": "--pairs pairs.csv | !--weights !--estimand",
    "score:--estimand": "--estimand ATC | --weights seen --estimand ATT",
    "frontier:--estimand": "--estimand FSATT | --measure l1 !--sizes",
    "--example": "--example lalonde",
    "--exact": "--exact site",
    "--fitness": "--fitness ks",
    "--formula": "--formula treat~x+extra | !--treatment !--covariates",
    "--full-matrix": "--full-matrix",
    "--gamma": "--gamma 2 | --measure pair_distance --no-replace --sizes 12",
    "--gammas": "--gammas 1,2 | --no-replace",
    "--id": fails_with("--id site", "must differ"),
    "--json": lambda call: not call("!--json").stdout.startswith("{"),
    "--keep-case": "--keep-case gene | --path genes.csv --covariates x,gene",
    "--level": "--level 0.5",
    "--matched": "--matched matched.csv | !--weights",
    "--max-evaluations": "--max-evaluations 16",
    "--max-matches": "--max-matches 2",
    "--measure": "--measure ks",
    "--measures": "--measures ks",
    "--method": "--method clustered",
    "frontier:--method": "--method subsampling",
    "--metric-weights": "--metric-weights x=50 | --measure ami",
    "run:--metric-weights": "--metric-weights x=50 | --design nearest !--population !--max-evaluations",
    "--max-controls": "--max-controls 1 | --design full !--population !--max-evaluations",
    "--max-treated": "--max-treated 1 | --treated 0 --design full !--population !--max-evaluations",
    "--min-controls": fails_with("--min-controls 0 --design full !--population !--max-evaluations", "whole number"),
    "--min-matches": "--min-matches 1 | --n-matches 2 --no-replace",
    "front:--min-matches": fails_with("--min-matches 1", "--min-matches"),
    "--n-subclasses": "--n-subclasses 2 | --design subclass !--population !--max-evaluations",
    "--missing": "--missing indicator | --covariates x,gappy",
    "--missing-codes": "--missing-codes grade=2 | --covariates x,grade --missing indicator",
    "--n": f"--n 60 | {NO_FILE} --design frolich-1-linear",
    "--n-jobs": lambda call: asks_for_workers(lambda n_jobs: call(f"--n-jobs {n_jobs}")),
    "--n-matches": "--n-matches 2",
    "--na-is-label": "--na-is-label | --path odd.csv --covariates x,town",
    "--numeric": "--numeric grade | --path coded.dta --covariates x,grade",
    "--order": "--order data | --no-replace",
    "--out": writes_results,
    "--outcome": "--outcome other",
    "--overwrite": replaces_results,
    "--pairs": "--pairs pairs.csv | !--weights",
    "--path": "--path moved.csv",
    "rebuild:--path": fails_with("--path moved.csv", "not the one that was recorded"),
    "--population": "--population 12",
    "--progress": lambda call: call("--progress").stderr != call("--no-progress").stderr,
    "--propensity": "--propensity",
    "score:--propensity": "--propensity | --measure ami",
    "--quantile": "--quantile 0.25 | --contrast quantile",
    "--raw-caliper": "--raw-caliper x=0.3",
    "--record": "--record formula/run.json --trust-formula",
    "--replace": "--no-replace",
    "frontier:--replace": "--no-replace | --measure pair_distance --sizes 12",
    "--replications": "--replications 3",
    "--require": "--require gappy | --missing drop",
    "score:--require": "--require gappy | --missing drop --weights seen",
    "--max-stretch": "--max-stretch 1",
    "--spread": "--no-spread",
    "--refine": "--refine",
    "run:--refine": "--no-refine",
    "--restarts": "--restarts 2 | --n-jobs 1",
    "--sample-weights": "--sample-weights w",
    "--scheduler": lambda call: reaches(compare, "simulate", "scheduler", call),
    "--seed": "--seed 1",
    "--seeds": "--seeds 2",
    "--sheet": "--sheet second | --path book.xlsx",
    "--sizes": "--sizes 30",
    "--stall": "--stall 1 | --max-evaluations 400",
    "--survey-strata": "--survey-strata grade",
    "--target": "--target sample | --bias-adjust",
    "--tie-tolerance": "--tie-tolerance 0.5",
    "--time-limit": fails_with("--time-limit -1", "--time-limit"),
    "--treated": "--treated 0",
    "--treatment": "--treatment flipped",
    "--trim": "--trim | --measure l1 !--sizes",
    "--trust-formula": "--trust-formula | --record formula/run.json",
    "--variance-neighbors": "--variance-neighbors 1",
    "--weighted": "--weighted | --measure smd --sizes 10",
    "--weights": "--weights grade",
    "--weights-from": "--weights-from plain/run.json | --design nearest !--population !--max-evaluations",
}  # fmt: skip
ECHOES = {"input", "options", "estimate_options", "gammas", "sample", "basis", "history", "seed"}


def reaches(module, function, option, call):
    """Whether the library is handed an option's value. The function itself does not run."""
    handed = []

    def note(*_, **options):
        handed.append(options[option])
        raise genmatch.OptionError("Noted.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, function, note)
        call(f"--{option} somewhere")
    return handed == ["somewhere"]


def command_with(command, words):
    """Run a command with its usual options, of which `words` replace or remove some."""
    chosen = {}
    for removed, flag, value in re.findall(
        r"(!?)--(\S+) ?((?!!?--)\S*)", f"{USUAL[command]} --json {words}"
    ):
        chosen[flag] = None if removed else value
    line = [chosen.pop(argument, None) for argument in ("record", "path")]
    for flag, value in chosen.items():
        if value is not None:
            line += [f"--{flag}", value]
    return invoke(command, *filter(None, line))


@cache
def output_of(command, words):
    def without_echoes(found):
        return {key: item for key, item in found.items() if key not in {*ECHOES, "seconds"}}

    with pytest.MonkeyPatch.context() as patch:
        if (
            command == "front"
        ):  # It solves a frontier at many sizes, and no option needs them exact.
            patch.setattr("genmatch_core.budgets.OPERATIONS_PER_UNIT", 1e6)
        result = command_with(command, words)
    if result.exit_code:
        return result.stderr.splitlines()[-1]
    written = sorted(path.name for path in Path("at").glob("*")) if "--out at" in words else []
    return json.loads(result.stdout, object_hook=without_echoes), written


@pytest.mark.parametrize(
    ("command", "flag"),
    [(name, f"--{one.opts[0].lstrip('-')}") for name in COMMANDS for one in COMMANDS[name].params],
)
def test_a_commands_option_acts_or_is_refused(command, flag):
    found = entry(COMMAND_LINE, command, flag)
    if callable(found):
        assert found(partial(command_with, command))
        return
    tried, _, needs = found.partition(" | ")
    changed = output_of(command, f"{needs} {tried}")
    if isinstance(changed, str):
        assert tried.split()[0] in changed
    else:
        assert changed != output_of(command, needs)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_repeats_itself_so_that_any_change_is_an_options(command):
    assert not isinstance(output_of(command, ""), str)
    assert output_of(command, "") == output_of(command, " ")


def test_no_message_spells_an_option_as_text():
    names = {option for function in PUBLIC.values() for option in options_of(function)}
    flags = {flag for command in COMMANDS.values() for one in command.params for flag in one.opts}
    spelled = re.compile(
        rf"(?<![\w=,])({'|'.join(names)})=|({'|'.join(f for f in flags if f[0] == '-')})\b"
    )
    root, found = Path(__file__).parents[1], []
    for path in (path for package in PACKAGES for path in (root / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call) and re.search(
                r"(Error|Warning|warn)$", ast.unparse(node.func)
            ):
                parts = [part for part in node.args if not ast.unparse(part).startswith("Option(")]
                found += [
                    (f"{path.relative_to(root)}:{text.lineno}", text.value)
                    for part in parts
                    for text in ast.walk(part)
                    if isinstance(text, ast.Constant) and spelled.search(str(text.value))
                ]
    assert found == []
