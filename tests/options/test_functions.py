"""Every option of every public function acts, or is refused by name. The trials are in library.py."""

import importlib
from functools import cache, partial

import pandas as pd
import pytest
from matplotlib.axes import Axes

import compare
import frontier
import genmatch
from tests.options.shared import PUBLIC, entry, options_of
from tests.shortcuts import skip_figures, skip_scores, spread_in_few_rounds

# Results that the library builds: their fields are findings, not options.
RESULTS = {
    "genmatch.Effect",
    "genmatch.Sensitivity",
    "compare.FrontScore",
    "compare.Score",
    "compare.Comparison",
    "frontier.Curve",
    "fitness.Matchings",
    "fitness.Pairs",
}


@cache
def tables():
    """Imported late: they hold matchings, whose kernels every worker would compile to collect them."""
    return importlib.import_module("tests.options.library")


@pytest.fixture(scope="module", autouse=True)
def _without_scores_or_figures(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        skip_scores(patch, tables().SCORE)
        skip_figures(patch)
        spread_in_few_rounds(patch)
        patch.setattr("genmatch_core.budgets.OPERATIONS_PER_UNIT", 1e7)
        patch.chdir(tmp_path_factory.mktemp("functions"))
        yield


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
        return essence((result.table, result.critical_gamma, result.robustness_value))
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


@cache
def usual(name):
    return result_of(name, {})


def result_of(name, options):
    try:
        return essence(tables().CALLS[name](PUBLIC[name], **options))
    except genmatch.MatchingError as error:
        return error


@pytest.mark.parametrize(
    ("name", "option"),
    [(name, o) for name in sorted(PUBLIC.keys() - RESULTS) for o in options_of(PUBLIC[name])],
)
def test_a_functions_option_acts_or_is_refused(name, option):
    assert name in tables().CALLS, f"Add a call of {name} to the table."
    own = tables().LIBRARY.get(f"{name.partition('.')[2]}:{option}")
    found = own or entry(tables().LIBRARY, name.rpartition(".")[2], option)
    if callable(found):
        assert found(partial(tables().CALLS[name], PUBLIC[name]))
        return
    value, needs = found
    changed = result_of(name, needs | {option: value})
    if isinstance(changed, Exception):
        assert changed.option == option, changed
    else:
        assert changed != (result_of(name, needs) if needs else usual(name))
