"""The arms' matchings joined into one set of groups."""

from typing import TYPE_CHECKING

import numpy as np

from genmatch.arms.target import part_of
from genmatch.data.cells import Cells
from genmatch.inference.groups import MatchedGroups
from genmatch.results.pairing import Pairing

if TYPE_CHECKING:
    from genmatch.arms.matched import MatchedArms


def joined(matched: "MatchedArms") -> MatchedGroups:
    arms = matched.arms
    return MatchedGroups(
        sample=arms._whole,
        design=next(iter(matched.matches.values())).design,
        levels=arms.levels,
        codes=arms._codes,
        focal=arms._target,
        target=matched._target_weights,
        weights=matched._unit_weights,
        pairing=_pairing(matched),
        estimand=matched.estimand,
        concerns=matched.concerns,
    )


def _pairing(matched: "MatchedArms") -> Pairing | None:
    """All arms' links, between the cells of units that no arm's matching tells apart."""
    weights, each = matched.arms._whole.weights, []
    for arm in matched.matches.values():
        if (pairing := arm.pairing) is None:
            return None
        of_unit = np.full(len(weights), len(pairing.cells))
        of_unit[part_of(arm).units] = pairing.cells.of_unit
        tilts = np.ones(len(pairing.weights)) if pairing.tilts is None else pairing.tilts
        links = pairing.seekers, pairing.partners, pairing.weights * matched._scale(arm), tilts
        each.append(Pairing(Cells(of_unit, weights), *links))
    cells = Cells.of_equal([matched.arms._codes, *(links.cells.of_unit for links in each)], weights)
    parts = [links.split(cells) for links in each]
    fields = "seekers", "partners", "weights", "tilts"
    return Pairing(
        cells, *(np.concatenate([getattr(part, name) for part in parts]) for name in fields)
    )
