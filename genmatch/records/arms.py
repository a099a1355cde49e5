"""Matched arms as plain JSON: each arm's own record, and who sought no match."""

from copy import copy
from dataclasses import replace

from genmatch.arms.matched import MatchedArms
from genmatch.arms.study import Arms
from genmatch.data.conventions import Conventions
from genmatch.data.derived import under
from genmatch.designs.refined import unrefined
from genmatch.records.earlier import upgraded
from genmatch.records.matching import KIND, VERSION, rebuild, record, recorded_search
from genmatch.records.units import reasons_from_json, reasons_to_json
from genmatch_core.errors import DataError, Option, listing
from genmatch_core.storage import Json, digest, jsonable, reporting_damage, require_format, stamped

# No design has this name, so a release without arms refuses the record.
DESIGN = "arms"


def record_arms(matched: MatchedArms) -> Json:
    arms, withdrawn = matched.arms, matched.withdrawn
    by_arm = [record(one) for one in matched.matches.values()]
    for stored, search in zip(by_arm, matched.searches.values(), strict=False):
        stored["search"] = record(search)["search"]
    facts = {
        "treatment": arms.treatment,
        "levels": arms.levels,
        "focal": arms.focal,
        "estimand": matched.estimand,
        "hash": _hash(arms),
        "withdrawn": reasons_to_json(withdrawn),
        "matched": list(matched.matches),
    }
    return stamped(KIND, VERSION, design=DESIGN, options={}, arms=jsonable(facts), matches=by_arm)


def rebuild_arms(stored: Json, arms: Arms) -> MatchedArms:
    require_format(stored, KIND, VERSION, "The record")
    if stored.get("design") != DESIGN:
        raise DataError("The record is of two groups. Rebuild it on their genmatch.Sample.")
    with reporting_damage("The record"):
        facts = stored["arms"]
        if [facts["levels"], facts["focal"]] != jsonable([arms.levels, arms.focal]):
            raise DataError(
                f"The record has the arms {listing(facts['levels'])} and ",
                Option("focal", facts["focal"], f"focal={facts['focal']!r}"),
                f", but these are {listing(arms.levels)}, and their target is {arms.target}.",
            )
        if facts["hash"] != _hash(arms):
            raise DataError("The units or their arms are not the ones that were recorded.")
        withdrawn = reasons_from_json(facts["withdrawn"])
        records = dict(zip(arms._parts, stored["matches"], strict=True))
        if not Conventions(**upgraded(stored["matches"][0])["conventions"]).current_encoding:
            arms = _as_formerly_encoded(arms)
    matches = arms._each(lambda level, part: rebuild(records[level], part), withdrawn)
    searches = {
        level: search
        for level, one in matches.items()
        if (search := recorded_search(records[level], one))
    }
    for level, search in searches.items():
        searches[level] = replace(search, match=unrefined(search.match) or search.match)
    matched = MatchedArms(arms, matches, withdrawn, searches)
    if not matched._agrees:
        raise DataError("The record is damaged: its arms were matched to different targets.")
    return matched


def _as_formerly_encoded(arms: Arms) -> Arms:
    arms = copy(arms)
    arms._whole = under(arms._whole, Conventions(current_encoding=False))
    arms._parts = {
        level: arms._part(level, arms._scales(), part.propensity_model)
        for level, part in arms._parts.items()
    }
    return arms


def _hash(arms: Arms) -> str:
    return digest(arms._codes)
