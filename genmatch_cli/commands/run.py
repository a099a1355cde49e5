"""`genmatch run`."""

from pathlib import Path
from typing import Any

import genmatch
from compare.analysis import Analysis
from genmatch.designs.registry import DESIGNS
from genmatch.inference.effect import check_estimate_options
from genmatch.records import stored_weights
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
from genmatch_core.errors import OptionError
from genmatch_core.options import require_choice

LIMITS = ("estimand", "caliper", "raw_caliper", "exact", "common_support", "seed")
PAIRING, METRIC = ("n_matches", "replace", "order"), ("basis", "metric_weights")
ACCEPTED = {
    "nearest": (*LIMITS, *PAIRING, *METRIC, "tie_tolerance"),
    "propensity": (*LIMITS, *PAIRING, "tie_tolerance"),
    "exact": ("estimand",),
    "coarsened": ("estimand", "bins"),
    "optimal": (*LIMITS, *METRIC, "n_matches"),
    "full": (*LIMITS, *METRIC),
}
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
    require_choice("design", design, ("genetic", *ACCEPTED))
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
    if design == "optimal":
        given.pop("replace", None)
    for name in given:
        if (
            name in ("bins", "metric_weights")
            if design == "genetic"
            else name not in ACCEPTED[design]
        ):
            raise OptionError(f"--{name} does not apply to --design {design}.")
    estimate_options, bias_levels = values.changed(inference), values.numbers(gammas, "--gammas")
    check_estimate_options(**estimate_options)
    is_paired = design == "optimal" or (given.get("replace") is False and design != "full")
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
    if design == "genetic":
        result = genmatch.search(study.sample, progress=wants_progress(output), **given)
    else:
        result = DESIGNS[design](study.sample, **given)
    analysis = Analysis(result, study.outcome, estimate_options)
    present(study, analysis, genmatch.record(result), bias_levels, folder, output)


def _learned(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    stored = read_record(path)
    if not (weights := stored["options"].get("metric_weights")):
        raise OptionError(f"{path} records no metric weights.")
    return {"basis": stored["options"]["basis"], "metric_weights": stored_weights(weights)}
