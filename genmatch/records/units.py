"""A matching's units as JSON, for designs that cannot be replayed."""

import zlib
from base64 import b64decode, b64encode
from typing import Any, Literal

import numpy as np
import pandas as pd

from genmatch.data.cells import Cells
from genmatch.data.sample import Sample
from genmatch.refinement.spreading import N_STEPS
from genmatch.results.design import Design
from genmatch.results.match import Match
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError
from genmatch_core.storage import Json


def units_to_json(matched: Match) -> Json:
    """The weights, the reasons for dropping, and any pairs. Units are positions in the sample."""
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
    return b64encode(zlib.compress(raw.astype(f"<{values.dtype.kind}8").tobytes())).decode()


def _unpack(stored: str | list[float], kind: Literal["i", "f"]) -> Any:
    """What `_pack` stored, or the plain list of an earlier format."""
    if isinstance(stored, list):
        return np.array(stored, dtype=f"{kind}8")
    try:
        values = np.frombuffer(zlib.decompress(b64decode(stored)), f"<{kind}8")
    except (zlib.error, ValueError) as error:
        raise DataError(f"The record is damaged: its units cannot be read ({error}).") from error
    return values.cumsum(dtype=np.int64) if kind == "i" else values.astype(np.float64)
