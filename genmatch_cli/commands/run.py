"""`genmatch run`."""

from inspect import signature
from pathlib import Path
from typing import Any

import genmatch
from compare.analysis import Analysis
from genmatch.designs.genetic import Genetic
from genmatch.designs.optimal import Optimal
from genmatch.designs.registry import design_named
from genmatch.inference.options import EstimateOptions
from genmatch_cli import values
from genmatch_cli.commands.rebuild import read_record
from genmatch_cli.commands.results import RUN_FILES, present
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.study import load
from genmatch_cli.options import (
    DataOptions,
    EffectOptions,
    MatchingOptions,
    Names,
    OutputOptions,
    SearchOptions,
)
from genmatch_cli.terminal import wants_progress
from genmatch_core.errors import Option, OptionError

METRIC = ("basis", "metric_weights")
SEARCH_DEFAULTS = {
    "fitness": "smd",
    "seed": 0,
    "restarts": 1,
    "n_jobs": None,
    "device": "cpu",
    "checkpoint": None,
}


def main(
    source: DataOptions,
    constraints: MatchingOptions,
    search: SearchOptions,
    inference: EffectOptions,
    output: OutputOptions,
    design: str,
    bins: Names,
    metric_weights: Names,
    weights_from: Path | None,
    gammas: Names,
    **others: Any,
) -> None:
    kind = design_named(design)
    searches = kind is Genetic
    given = {
        **values.match_keywords(constraints),
        **values.search_keywords(search),
        **{name: value for name, value in others.items() if value != SEARCH_DEFAULTS[name]},
        "bins": values.bins(bins),
        "metric_weights": values.metric_weights(metric_weights),
    }
    given = {name: value for name, value in given.items() if value is not None}
    if weights_from is not None and given.keys() & set(METRIC):
        raise OptionError("--weights-from takes the place of --basis and --metric-weights.")
    given |= _learned(weights_from)
    if kind is Optimal:
        given.pop("replace", None)
    accepted = signature(genmatch.search if searches else kind).parameters
    for name in given:
        if name not in accepted:
            raise OptionError(Option(name), " does not apply to ", Option("design", design), ".")
    estimate_options: Any = values.changed(inference)
    bias_levels = values.numbers(gammas, "--gammas")
    EstimateOptions(**estimate_options)
    is_paired = kind is Optimal or given.get("replace") is False
    if bias_levels and not (is_paired and "n_matches" not in given and min(bias_levels) >= 1):
        raise OptionError(
            "--gammas must be at least 1, and need disjoint 1:1 pairs: pass --no-replace or "
            "--design optimal."
        )
    folder = Folder(output, RUN_FILES, source.path, weights_from)
    study = load(source, given)
    if (estimate_options or bias_levels) and study.outcome is None:
        raise OptionError("The options for the effect need --outcome.")

    result: Any
    if searches:
        result = genmatch.search(study.sample, progress=wants_progress(output), **given)
    else:
        result = kind(**given).apply(study.sample)
    analysis = Analysis(result, study.outcome, estimate_options)
    present(study, analysis, genmatch.record(result), bias_levels, folder, output)


def _learned(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    stored = read_record(path)
    if "basis" not in stored["options"]:
        raise OptionError(f"{path} records no metric weights.")
    return {name: stored["options"][name] for name in METRIC}
