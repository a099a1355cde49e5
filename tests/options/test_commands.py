"""Every option of every command acts, or is refused by name.

A new option needs one line in `COMMAND_LINE`, under its flag, or under "command:flag" where that
command needs another trial.
"""

# ruff: noqa: E501
import json
import re
import shlex
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import compare
import genmatch
from compare.reporting import sections
from compare.toolkit import Page, Section, records
from tests.genmatch_cli.running import invoke
from tests.options.shared import (
    COMMANDS,
    DATA,
    LONG,
    NAMES,
    STACKED,
    asks_for_workers,
    entry,
)
from tests.shortcuts import skip_figures, skip_scores, spread_in_few_rounds


@pytest.fixture(scope="module", autouse=True)
def _among_the_files(tmp_path_factory):
    sample = genmatch.Sample(DATA, "treat", NAMES)
    with pytest.MonkeyPatch.context() as patch:
        skip_scores(patch, compare.score(genmatch.match(sample), "ks"))
        skip_figures(patch)
        spread_in_few_rounds(patch)
        patch.chdir(tmp_path_factory.mktemp("commands"))
        write_files(sample)
        yield


def write_files(sample):
    STACKED.drop(columns="_mi_m").to_csv("stacked.csv", index=False)
    DATA.to_csv("data.csv", index=False)
    LONG.to_parquet("long.parquet", index=False)
    DATA.to_parquet("data.parquet", index=False)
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
    genmatch.match(sample).pairs.drop(columns="weight").add(1).to_csv("pairs.csv", index=False)
    pd.DataFrame(np.arange(1600).reshape(40, 40) % 23, DATA.index + 1, DATA.index + 1).to_csv(
        "distances.csv"
    )
    matched = genmatch.match(sample, replace=False).data()
    matched.set_axis(matched.index + 1).to_csv("matched.csv", index_label="row")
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
# What most options act without. A trial that shows no change is repeated with less left out, and
# at last in full. Columns that have their types are read faster than text.
PARQUET = "--path data.parquet"
LEAN = {
    "run": [f"{PARQUET} --no-refine !--outcome", f"{PARQUET} --no-refine"],
    "front": [f"{PARQUET} !--outcome !--at", PARQUET],
    "frontier": [f"{PARQUET} !--outcome"],
    "score": [f"{PARQUET} !--outcome"],
    "compare": [f"{PARQUET} --no-refine !--outcome"],
    "simulate": [f"{PARQUET} --no-bias-adjust"],
    "rebuild": [],
}
NO_FRONT_SCORE = Mock(table=pd.DataFrame(), measure="", notes=())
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
    "--competing": "--competing site+grade==0 | --time out --event site",
    "--entry": "--entry out-4 | --time out --event site",
    "--onset": "--onset onset | !--treatment !--outcome --time out --event site",
    "--censor-at-onset": "--no-censor-at-onset | !--treatment !--outcome --onset onset --time out --event site",
    "--unit": "--unit unit | --path long.parquet --time period",
    "--lags": "--lags 2 | --covariates x,out --path long.parquet --unit unit --time period",
    "--leads": "--leads 0 | --path long.parquet --unit unit --time period",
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
    "run:--distance": "--distance distances.csv | --design nearest !--population !--max-evaluations",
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
    "--negative-controls": "--negative-controls other",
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
    "--propensity-column": "--propensity-column seen",
    "score:--propensity-column": "--propensity-column seen | --measure ami",
    "score:--propensity": "--propensity | --measure ami",
    "--quantile": "--quantile 0.25 | --contrast quantile",
    "--raw-caliper": "--raw-caliper x=0.3",
    "--record": "--record formula/run.json",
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
    "--score": "--no-score",
    "--verbose": lambda call: len(call("!--json --verbose").stdout) > 2 * len(call("!--json").stdout),
    "rebuild:--verbose": lambda call: command_with("run", "--out brief").exit_code == 0 and len(call("--record brief/run.json !--json --verbose").stdout) > 2 * len(call("--record brief/run.json !--json").stdout),
    "--config": fails_with("--config absent.toml", "absent.toml cannot be read"),
    "--search-rows": "--search-rows 24",
    "--shortlist": "--shortlist 1 | --path data.parquet",
    "run:--scheduler": lambda call: reaches(genmatch, "shortlist", "scheduler", lambda flag: call(f"{flag} --shortlist 1")),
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


@contextmanager
def solving_little(command, is_lean):
    """No option needs a frontier to be exact, least of all a front's, which has many sizes."""
    with pytest.MonkeyPatch.context() as patch:
        if is_lean or command == "front":
            patch.setattr("genmatch_core.budgets.OPERATIONS_PER_UNIT", 1e6)
        if is_lean and command == "front":
            patch.setattr(compare, "score", lambda _: NO_FRONT_SCORE)
        yield patch


def table_alone(comparison):
    return Page("", [Section(record={"table": records(comparison.table)})])


@cache
def output_of(command, words, lean=""):
    def without_echoes(found):
        return {key: item for key, item in found.items() if key not in {*ECHOES, "seconds"}}

    with solving_little(command, bool(lean)) as patch:
        if lean:  # A change in part of the record is a change in the whole.
            patch.setattr(sections, "OF_MATCHING", sections.OF_MATCHING[:2])
            patch.setattr("genmatch_cli.commands.compare.comparison_page", table_alone)
        result = command_with(command, f"{lean} {words}")
    if result.exit_code:
        return result.stderr.splitlines()[-1]
    written = sorted(path.name for path in Path("at").glob("*")) if "--out at" in words else []
    return json.loads(result.stdout, object_hook=without_echoes), written


def acts_in_a_lean_run(command, tried, needs):
    flag = tried.split()[0].removeprefix("--").removeprefix("no-")
    for lean in LEAN[command]:
        if flag in re.findall(r"--(?:no-)?(\S+)", lean):
            continue
        changed = output_of(command, f"{needs} {tried}", lean)
        if not isinstance(changed, str) and changed != output_of(command, needs, lean):
            return True
    return False


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        (name, f"--{one.opts[0].lstrip('-')}")
        for name in COMMANDS
        for one in COMMANDS[name].params
        if not one.hidden
    ],
)
def test_a_commands_option_acts_or_is_refused(command, flag):
    found = entry(COMMAND_LINE, command, flag)
    if callable(found):
        with solving_little(command, is_lean=True):
            lean = "" if flag == "--verbose" else "".join(LEAN[command][:1])
            assert found(lambda words: command_with(command, f"{lean} {words}"))
        return
    tried, _, needs = found.partition(" | ")
    if acts_in_a_lean_run(command, tried, needs):
        return
    changed = output_of(command, f"{needs} {tried}")
    if isinstance(changed, str):
        assert tried.split()[0] in changed
    else:
        assert changed != output_of(command, needs)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_repeats_itself_so_that_any_change_is_an_options(command):
    for lean in ["", *LEAN[command]]:
        assert not isinstance(output_of(command, "", lean), str)
        assert output_of(command, "", lean) == output_of(command, " ", lean)
