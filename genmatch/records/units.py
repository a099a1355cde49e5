"""A matching's units as JSON, for designs that cannot be replayed."""

import numpy as np
import pandas as pd

from genmatch.data.cells import Cells
from genmatch.data.sample import Sample
from genmatch.results.design import Design
from genmatch.results.match import Match
from genmatch.results.pairing import Pairing
from genmatch_core.storage import Json


def units_to_json(matched: Match) -> Json:
    """The weights, the reasons for dropping, and any pairs. Units are positions in the sample."""
    used, pairing = np.flatnonzero(matched.unit_weights), matched.pairing
    return {
        "used": used.tolist(),
        "weights": matched.unit_weights[used].tolist(),
        "dropped": reasons_to_json(matched.reasons),
        "links": pairing
        and {
            "cells": pairing.cells.of_unit.tolist(),
            "seekers": pairing.seekers.tolist(),
            "partners": pairing.partners.tolist(),
            "weights": pairing.weights.tolist(),
            "tilts": None if pairing.tilts is None else pairing.tilts.tolist(),
        },
    }


def units_from_json(stored: Json, sample: Sample, design: Design) -> Match:
    """The matching that `units_to_json` describes."""
    weights, pairing = np.zeros(len(sample)), None
    weights[stored["used"]] = stored["weights"]
    if links := stored["links"]:
        cells, seekers, partners = (
            np.array(links[part], dtype=np.int64) for part in ("cells", "seekers", "partners")
        )
        shared = np.array(links["weights"], dtype=float)
        tilts = np.array(links["tilts"], dtype=float) if links.get("tilts") else None
        pairing = Pairing(Cells(cells, sample.weights), seekers, partners, shared, tilts)
    reasons = reasons_from_json(stored["dropped"])
    return Match(
        sample=sample, design=design, unit_weights=weights, reasons=reasons, pairing=pairing
    )


def reasons_to_json(reasons: pd.Series) -> Json:
    return {str(why): units.tolist() for why, units in reasons.groupby(reasons).groups.items()}


def reasons_from_json(stored: Json) -> pd.Series:
    by_unit = {unit: reason for reason, units in stored.items() for unit in units}
    return pd.Series(by_unit, np.array(sorted(by_unit), dtype=np.int64), dtype=object)
