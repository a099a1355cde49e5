"""A matching as plain JSON, from which it is rebuilt without searching again."""

import platform
import zlib
from base64 import b64decode, b64encode
from copy import copy
from dataclasses import replace
from importlib.metadata import version
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from fitness.toolkit import measure_to_json
from genmatch.arms.matched import MatchedArms
from genmatch.arms.study import Arms
from genmatch.data.cells import Cells
from genmatch.data.conventions import Conventions
from genmatch.data.derived import under
from genmatch.data.sample import Sample, require_sample
from genmatch.designs.refined import unrefined
from genmatch.designs.registry import design_from_json, design_named
from genmatch.evolution.genetic import SearchResult
from genmatch.records.earlier import label_advice, release_advice, upgraded
from genmatch.refinement.spreading import N_STEPS
from genmatch.results.design import Design
from genmatch.results.match import Match, Matched, as_match, mended
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError, listing
from genmatch_core.options import strict
from genmatch_core.progress import showing
from genmatch_core.storage import Json, digest, jsonable, reporting_damage, require_format, stamped

KIND, VERSION = "genmatch run", 3
# No design has this name, so a release without arms refuses the record.
ARMS = "arms"
LIBRARIES = ("numpy", "scipy", "pandas", "numba", "deap", "scikit-learn")
SEARCH_FACTS = ("fitness_name", "seed", "n_evaluations", "stop_reason")


@strict
def record(result: Matched | MatchedArms) -> Json:
    """The design, options, learned weights and seed, with versions and hashes to check them by.

    Where a design cannot be replayed exactly, the record holds the matched units too.

    Parameters
    ----------
    result
        A `Match`, a search's result, or matched arms.

    Returns
    -------
    dict
        Only JSON's types, ready for `json.dump`.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> stored = genmatch.record(genmatch.match(sample))
    >>> stored["design"], stored["matching"]["n_treated"]
    ('nearest', 185)
    """
    if isinstance(result, MatchedArms):
        return _record_arms(result)
    matched = as_match(result)
    sample, design = matched.sample, matched.design
    if design_named(design.name) is not type(design):
        raise OptionError(
            f"{type(design).__name__} would be rebuilt as {design.name!r}. Give it a name of its "
            "own, and pass it to genmatch.register_design."
        )
    contents = stamped(
        KIND,
        VERSION,
        versions={"python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        sample={
            "treatment": sample.treatment,
            "covariates": sample.covariates.names,
            "balance": sample.balance.names,
            "missing": sample.missing,
            "propensity": sample.propensity_model,
            **({"timing": sample.timing.options} if sample.timing else {}),
            "n_units": len(sample),
            "hash": _sample_hash(sample),
        },
        conventions=sample.conventions,
        **design.to_json(),
        optimised=measure_to_json(design.optimised),
        search=_search_to_json(result) if isinstance(result, SearchResult) else None,
        matching={
            "estimand": matched.estimand,
            "n_treated": matched.n_treated,
            "n_controls": matched.n_controls,
            "hash": _matching_hash(matched),
        },
    )
    # Which of several equally good assignments a solver finds may change with its version.
    replays = design.replays and design.options.order != "optimal" and not design.supplied
    return {**jsonable(contents), "units": None if replays else units_to_json(matched)}


@overload
def rebuild(stored: Json, sample: Sample) -> Match: ...
@overload
def rebuild(stored: Json, sample: Arms) -> MatchedArms: ...
@strict
@showing("Rebuilding the matching")
def rebuild(stored: Json, sample: Sample | Arms) -> Match | MatchedArms:
    """The matching of a record, on the same sample. Any difference in either is an error.

    Parameters
    ----------
    stored
        What `record` returned, or a `run.json`, from this release or an earlier one.
    sample
        The sample that was recorded, or the `Arms`.

    Returns
    -------
    Match
        The recorded matching.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> matched = genmatch.match(sample)
    >>> genmatch.rebuild(genmatch.record(matched), sample).pairs.equals(matched.pairs)
    True
    """
    if not isinstance(sample, Arms):
        require_sample(sample)
    require_format(stored, KIND, VERSION, "The record")
    if stored.get("design") == ARMS:
        if not isinstance(sample, Arms):
            raise DataError("The record is of several arms. Rebuild it on their genmatch.Arms.")
        return _rebuild_arms(stored, sample)
    if isinstance(sample, Arms):
        raise DataError("The record is of two groups. Rebuild it on their genmatch.Sample.")
    with reporting_damage("The record"):
        stored = upgraded(stored)
        recorded_sample, recorded_matching = stored["sample"]["hash"], stored["matching"]["hash"]
        sample = under(sample, Conventions(**stored["conventions"]))
        if recorded_sample != _sample_hash(sample):
            terms = f" So may the reading of {listing(map(str, sample._terms))}."
            advice = release_advice(stored) if sample._terms else ""
            raise DataError(
                "The sample is not the one that was recorded: its units, treatment, covariates or "
                "sample weights differ." + (advice and terms + advice)
            )
        # The record's units stand in for the design, which would have fitted this score itself.
        fitted_logit = stored["units"] and stored["sample"]["propensity"] == "logit"
        if fitted_logit and sample.propensity_model != "logit":
            sample = sample.with_propensity()
        design = design_from_json(stored, sample)
        matched = units_from_json(stored["units"], sample, design) if stored["units"] else None
    matched = matched or design.apply(sample)
    if recorded_matching != _matching_hash(matched):
        raise DataError(
            "The recorded options give another matching here. A column that only a caliper or "
            "stratum uses may have changed, or the propensity model, or the record itself. Or "
            f"genmatch {stored.get('genmatch')} made it with a fault that the changelog lists."
            + label_advice(sample)
        )
    return matched if sample.conventions.exact_shares else mended(matched)


def _record_arms(matched: MatchedArms) -> Json:
    arms, withdrawn = matched.arms, matched.withdrawn
    by_arm = [record(one) for one in matched.matches.values()]
    for stored, search in zip(by_arm, matched.searches.values(), strict=False):
        stored["search"] = record(search)["search"]
    facts = {
        "treatment": arms.treatment,
        "levels": arms.levels,
        "focal": arms.focal,
        "estimand": matched.estimand,
        "hash": digest(arms._codes),
        "withdrawn": reasons_to_json(withdrawn),
        "matched": list(matched.matches),
    }
    return stamped(KIND, VERSION, design=ARMS, options={}, arms=jsonable(facts), matches=by_arm)


def _rebuild_arms(stored: Json, arms: Arms) -> MatchedArms:
    with reporting_damage("The record"):
        facts = stored["arms"]
        if [facts["levels"], facts["focal"]] != jsonable([arms.levels, arms.focal]):
            raise DataError(
                f"The record has the arms {listing(facts['levels'])} and ",
                Option("focal", facts["focal"], f"focal={facts['focal']!r}"),
                f", but these are {listing(arms.levels)}, and their target is {arms.target}.",
            )
        if facts["hash"] != digest(arms._codes):
            raise DataError("The units or their arms are not the ones that were recorded.")
        withdrawn = reasons_from_json(facts["withdrawn"])
        records = dict(zip(arms._parts, stored["matches"], strict=True))
        if not Conventions(**upgraded(stored["matches"][0])["conventions"]).current_encoding:
            arms, model = copy(arms), next(iter(arms._parts.values())).propensity_model
            arms._whole = under(arms._whole, Conventions(current_encoding=False))
            arms._parts = dict(arms._split(model))
    matches = arms._each(lambda level, part: rebuild(records[level], part), withdrawn)
    searches = {
        level: replace(search, match=unrefined(one) or one)
        for level, one in matches.items()
        if (search := recorded_search(records[level], one))
    }
    matched = MatchedArms(arms, matches, withdrawn, searches)
    if not matched._agrees:
        raise DataError("The record is damaged: its arms were matched to different targets.")
    return matched


def first_options(stored: Json) -> Json:
    """The options of the design with which a record's matching began, before any refinement."""
    options: Json = stored["options"]
    return first_options(options["base"]) if "base" in options else options


def recorded_search(stored: Json, matched: Match) -> SearchResult | None:
    """The search that a record describes, around its rebuilt matching."""
    if not (search := stored.get("search")):
        return None
    return SearchResult(
        match=matched,
        loss=tuple(map(float, search["loss"])),
        history=pd.DataFrame(search["history"]).set_index("generation"),
        settings=search["options"],
        **{fact: search[fact] for fact in SEARCH_FACTS},
    )


def _search_to_json(result: SearchResult) -> Json:
    # Of the history, the steps at which a basis improved are enough to draw it.
    history = result.history.reset_index()
    improves = ~history.duplicated(["basis", "basis_loss"])
    is_last = ~history.duplicated("basis", keep="last")
    return {
        **{fact: getattr(result, fact) for fact in SEARCH_FACTS},
        "loss": result.loss,
        "options": result.settings,
        "history": history[improves | is_last].to_dict("list"),
    }


def _sample_hash(sample: Sample) -> str:
    return digest(sample.covariates.values, sample.treated, sample.weights)


def _matching_hash(matched: Match) -> str:
    return digest(np.round(matched.unit_weights * np.pi, 6))


def units_to_json(matched: Match) -> Json:
    """For a design that cannot be replayed: the weights, reasons and any pairs, by position."""
    used, pairing = np.flatnonzero(matched.unit_weights), matched.pairing
    return {
        "used": _pack(used),
        "weights": _pack(matched.unit_weights[used]),
        "dropped": reasons_to_json(matched.reasons),
        "links": pairing and _links_to_json(pairing),
        **({"distances": _pack(matched._distances)} if matched.design.supplied else {}),
    }


def _links_to_json(pairing: Pairing) -> Json:
    """Spread weights are whole steps of their seeker's largest, and so take a byte each."""
    largest = pd.Series(pairing.weights).groupby(pairing.seekers).transform("max").to_numpy()
    steps = np.rint(pairing.weights / largest * N_STEPS)
    is_on_grid = (largest * (steps / N_STEPS) == pairing.weights).all()
    return {
        "cells": _pack(pairing.cells.of_unit),
        "seekers": _pack(pairing.seekers),
        "partners": _pack(pairing.partners),
        "weights": _pack(largest if is_on_grid else pairing.weights),
        "steps": _pack(steps.astype(np.int64)) if is_on_grid else None,
        "tilts": None if pairing.tilts is None else _pack(pairing.tilts),
    }


def units_from_json(stored: Json, sample: Sample, design: Design) -> Match:
    weights, pairing = np.zeros(len(sample)), None
    weights[_unpack(stored["used"], "i")] = _unpack(stored["weights"], "f")
    if links := stored["links"]:
        cells, seekers, partners = (
            _unpack(links[part], "i") for part in ("cells", "seekers", "partners")
        )
        shared = _unpack(links["weights"], "f")
        if links.get("steps"):
            shared *= _unpack(links["steps"], "i") / N_STEPS
        tilts = _unpack(links["tilts"], "f") if links.get("tilts") else None
        pairing = Pairing(Cells(cells, sample.weights), seekers, partners, shared, tilts)
    reasons = reasons_from_json(stored["dropped"])
    matched = Match(
        sample=sample, design=design, unit_weights=weights, reasons=reasons, pairing=pairing
    )
    if design.supplied:
        vars(matched)["_distances"] = _unpack(stored["distances"], "f")
    return matched


def reasons_to_json(reasons: pd.Series) -> Json:
    return {str(why): units.tolist() for why, units in reasons.groupby(reasons).groups.items()}


def reasons_from_json(stored: Json) -> pd.Series:
    by_unit = {unit: reason for reason, units in stored.items() for unit in units}
    return pd.Series(by_unit, np.array(sorted(by_unit), dtype=np.int64), dtype=object)


def _pack(values: Floats | Ints) -> str:
    """Little-endian 8-byte numbers, deflated, in base 64. Integers are stored as differences."""
    raw = np.diff(values, prepend=0) if values.dtype.kind == "i" else values
    return b64encode(zlib.compress(raw.astype(f"<{values.dtype.kind}8").tobytes(), 3)).decode()


def _unpack(stored: str | list[float], kind: Literal["i", "f"]) -> Any:
    """What `_pack` stored, or the plain list of an earlier format."""
    if isinstance(stored, list):
        return np.array(stored, dtype=f"{kind}8")
    try:
        values = np.frombuffer(zlib.decompress(b64decode(stored)), f"<{kind}8")
    except (zlib.error, ValueError) as error:
        raise DataError(f"The record is damaged: its units cannot be read ({error}).") from error
    return values.cumsum(dtype=np.int64) if kind == "i" else values.astype(np.float64)
