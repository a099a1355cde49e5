"""The words that tables and plots show in place of columns' names and codes."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import pandas as pd

from genmatch_core.errors import Option, OptionError, unknown_name

Labels: TypeAlias = Mapping[Hashable, str] | Mapping[str, str]

# Where pandas.read_spss leaves a file's labels, and the name that Stata's reader gives them.
ATTRIBUTES = ("column_names_to_labels", "variable_labels")
# Where the command leaves the labels of codes, and where pandas.read_spss does.
VALUE_LABELS, SPSS_VALUE_LABELS = "value_labels", "variable_value_labels"
ValueLabels: TypeAlias = Mapping[Any, str]


def value_labels_in(data: pd.DataFrame, name: Hashable) -> ValueLabels:
    """The labels of a column's codes. The column may hold either."""
    if labels := data.attrs.get(SPSS_VALUE_LABELS, {}).get(name):
        # pandas reads floats or labels, so anything else was recoded since, and the labels are stale.
        held = pd.api.types.infer_dtype(data[name].dropna().unique().tolist())
        return {} if held in ("integer", "boolean") else dict(labels)
    return dict(data.attrs.get(VALUE_LABELS, {}).get(name, {}))


def codes_of(levels: Iterable[Hashable], labels: ValueLabels) -> dict[Hashable, Any]:
    """Each level's code; none at all if some label has several codes, or is unknown."""
    codes = {}
    for level in levels:
        candidates = [code for code, label in labels.items() if label == level]
        if not candidates and (level in labels or not isinstance(level, str)):
            candidates = [level]
        if len(candidates) != 1:
            return {}
        codes[level] = candidates[0]
    return codes


def labels_in(data: pd.DataFrame) -> dict[str, str]:
    return {
        str(name): label.strip()
        for key in ATTRIBUTES
        if isinstance(data.attrs.get(key), Mapping)
        for name, label in data.attrs[key].items()
        if isinstance(label, str) and label.strip()
    }


def checked_labels(given: Labels | None, known: Iterable[Hashable]) -> dict[str, str]:
    """A user's labels, by the text of their names."""
    if given is None:
        return {}
    option, names = Option("labels"), dict.fromkeys(map(str, known))
    if not isinstance(given, Mapping):
        raise OptionError(option, f" must map names to text, not be a {type(given).__name__}.")
    for name, label in given.items():
        if str(name) not in names:
            raise unknown_name("labels", name, "column or term", names)
        if not isinstance(label, str) or not label.strip():
            raise OptionError(option, f" needs text for {name!r}, not {label!r}.")
    return {str(name): label for name, label in given.items()}


def labelled(names: Iterable[str], labels: Mapping[str, str]) -> dict[str, str]:
    """What to show for each name. Those that would read alike keep their own names too."""
    shown = {name: _label(name, labels) for name in names}
    counts = Counter(shown.values())
    return {
        name: label if counts[label] == 1 or label == name else f"{label} ({name})"
        for name, label in shown.items()
    }


def _label(name: str, labels: Mapping[str, str]) -> str:
    if name in labels:
        return labels[name]
    if name.endswith("]") and "]:" not in name:
        for variable, label in labels.items():
            for spelling in (variable, f"C({variable})", f"factor({variable})"):
                if name.startswith(f"{spelling}["):
                    return f"{label}: {name[len(spelling) + 1 : -1]}"
    return name
