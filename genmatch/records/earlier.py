"""Records of earlier formats, read as the current one.

Format 1 holds no units, and its searches are recorded as plain matchings. Formats 1 and 2 do not
list their conventions.
"""

from genmatch.data.conventions import Conventions
from genmatch.data.sample import Sample
from genmatch_core.storage import Json


def upgraded(stored: Json) -> Json:
    """A record of any released format, with the fields of the current one."""
    if stored["format_version"] > 2:
        return stored
    stored = {**stored, "options": _without_tie_rule(stored["options"])}
    if is_first := stored["format_version"] == 1:
        stored["units"] = None
        if stored["search"] or stored["optimised"]:
            stored["design"], stored["options"]["measure"] = "genetic", stored["optimised"]
    own_weights = not is_first and stored["sample"]["own_weights"]
    conventions = Conventions.of_early_releases(own_weights, shortlists=not is_first)
    return {**stored, "conventions": vars(conventions)}


def release_advice(stored: Json) -> str:
    """The way out when an earlier record's sample cannot be made again."""
    return (stored["format_version"] < 3) * (
        f" If the data are unchanged, open the record with genmatch {stored.get('genmatch')}, which "
        "wrote it and read terms as Python. The changelog lists what is read otherwise now."
    )


def label_advice(sample: Sample) -> str:
    """A further reason why an earlier record may give another matching."""
    if sample.conventions.canonical or sample.ids.inferred_type != "string":
        return ""
    other = '"string"' if sample.ids.dtype == object else "object"
    return (
        " Or the index had another dtype, by which that release settled ties between text labels: "
        f"try data.index = data.index.astype({other})."
    )


def _without_tie_rule(options: Json) -> Json:
    """Format 2 gave full matching an option for what is now a convention."""
    return {
        name: value | {"options": _without_tie_rule(value["options"])}
        if isinstance(value, dict) and value.keys() == {"design", "options"}
        else value
        for name, value in options.items()
        if name != "spreads_ties"
    }
