"""A matching as plain JSON, from which it is rebuilt without searching again."""

import platform
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from fitness import MEASURES
from genmatch.data.sample import Sample, require_sample
from genmatch.designs.registry import DESIGNS
from genmatch.distance.constraints import pair_table
from genmatch.evolution.genetic import SearchResult
from genmatch.results.match import Match
from genmatch_core.errors import DataError, OptionError
from genmatch_core.options import require_choice
from genmatch_core.storage import digest, jsonable, require_format, stamped

KIND, VERSION = "genmatch run", 1
LIBRARIES = ("numpy", "scipy", "pandas", "numba", "deap", "scikit-learn")


def record(result: SearchResult | Match) -> dict[str, Any]:
    """The design, options, learned weights and seed, with versions and hashes to check them by."""
    matched = result.match if isinstance(result, SearchResult) else result
    if matched.recipe is None:
        raise OptionError(f"A matching of the kind {matched.design!r} has no recipe to record.")
    sample, options = matched.sample, dict(matched.recipe)
    if options.get("forbidden") is not None:
        pairs = pair_table(options["forbidden"], "forbidden")
        options["forbidden"] = list(zip(pairs["treated"], pairs["control"], strict=True))
    search, measure = None, matched.optimised
    if isinstance(result, SearchResult):
        facts = ("fitness_name", "seed", "loss", "n_evaluations", "stop_reason")
        search = {**{fact: getattr(result, fact) for fact in facts}, "options": result.settings}
        # Of the history, the steps at which a basis improved are enough to draw it.
        history = result.history.reset_index()
        is_step = ~history.duplicated(["basis", "basis_loss"]) | ~history.duplicated(
            "basis", keep="last"
        )
        search["history"] = history[is_step].to_dict("list")
    contents = stamped(
        KIND,
        VERSION,
        versions={
            "python": platform.python_version(),
            **{name: version(name) for name in LIBRARIES},
        },
        sample={
            "treatment": sample.treatment,
            "covariates": sample.covariates.names,
            "balance": sample.balance.names,
            "missing": sample.missing,
            "propensity": sample.propensity_model,
            "n_units": len(sample),
            "hash": sample_hash(sample),
        },
        design=matched.design,
        options=options,
        optimised=measure and {"name": measure.name, **jsonable(measure)},
        search=search,
        matching={
            "estimand": matched.estimand,
            "n_treated": matched.n_treated,
            "n_controls": matched.n_controls,
            "hash": _matching_hash(matched),
        },
    )
    return dict(jsonable(contents))


def rebuild(stored: Mapping[str, Any], sample: Sample) -> Match:
    """The matching of a record, on the same sample. Any difference in either is an error."""
    require_format(stored, KIND, VERSION, "The record")
    require_sample(sample)
    try:
        design, options, optimised = stored["design"], dict(stored["options"]), stored["optimised"]
        hashes = stored["sample"]["hash"], stored["matching"]["hash"]
    except (KeyError, TypeError) as error:
        raise DataError(f"The record is damaged: it lacks {error}.") from error
    if hashes[0] != sample_hash(sample):
        raise DataError(
            "The sample is not the one that was recorded: its units, treatment, covariates or "
            "sample weights differ."
        )
    require_choice("design", design, DESIGNS)
    if options.get("metric_weights"):
        options["metric_weights"] = stored_weights(options["metric_weights"])
    if options.get("model") not in (None, "logit"):
        if sample.propensity is None:
            raise DataError(
                f"The score came from {options['model']}. Pass it as the Sample's propensity=."
            )
        options["model"] = None
    for option in ("caliper", "raw_caliper"):
        if isinstance(widths := options.get(option), Mapping):
            options[option] = {name: float(width) for name, width in widths.items()}
    if options.get("forbidden"):
        options["forbidden"] = _labels(options["forbidden"], sample)
    matched = DESIGNS[design](sample, **options)
    if hashes[1] != _matching_hash(matched):
        raise DataError(
            "The recorded options give another matching here. A column that only a caliper or "
            "stratum uses may have changed, or the propensity model, or the record itself."
        )
    if optimised and optimised["name"] in MEASURES:
        measure = MEASURES[optimised["name"]]
        matched = replace(
            matched, optimised=replace(measure, **{key: optimised[key] for key in vars(measure)})
        )
    return matched


def recorded_search(stored: Mapping[str, Any], matched: Match) -> SearchResult | None:
    """The search that a record describes, around its rebuilt matching."""
    if not (search := stored.get("search")) or matched.metric is None:
        return None
    return SearchResult(
        match=matched,
        basis=matched.metric.basis,
        metric_weights=matched.metric.weights,
        tie_tolerance=matched.metric.tie_tolerance,
        loss=tuple(map(float, search["loss"])),
        history=pd.DataFrame(search["history"]).set_index("generation"),
        settings=search["options"],
        **{fact: search[fact] for fact in ("fitness_name", "seed", "n_evaluations", "stop_reason")},
    )


def stored_weights(weights: Mapping[str, Any]) -> Any:
    """Metric weights from their JSON form, in which a matrix is a dict of rows."""
    is_matrix = isinstance(next(iter(weights.values())), Mapping)
    return pd.DataFrame.from_dict(weights, "index") if is_matrix else weights


def sample_hash(sample: Sample) -> str:
    return digest(sample.covariates.values, sample.treated, sample.weights)


def _matching_hash(matched: Match) -> str:
    return digest(np.round(matched.unit_weights * np.pi, 6))


def _labels(pairs: list[Any], sample: Sample) -> list[Any]:
    """JSON has no tuples or dates, so labels are found again by their JSON form."""
    by_form = {str(jsonable(label)): label for label in sample.data.index}
    return [[by_form.get(str(label), label) for label in pair] for pair in pairs]
