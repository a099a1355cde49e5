"""Another tool's matching, read from a table of pairs or of matched rows, and its distances."""

from pathlib import Path

import numpy as np
import pandas as pd

from genmatch.toolkit.data import as_numbers, first, is_text
from genmatch_cli.files.cells import Interpreter, settled
from genmatch_cli.files.formats import read_table
from genmatch_cli.files.study import Study
from genmatch_cli.files.table import Table, folded, ids_in
from genmatch_cli.options import DataOptions
from genmatch_core.errors import DataError, Option, OptionError, warn
from genmatch_core.storage import Json

# Where a table has several of these, the first holds the matching's weights.
WEIGHT_NAMES = ("match_weight", "weights", "weight")
ROLES = ("treated", "control")


def read_pairs(path: Path, study: Study) -> pd.DataFrame:
    """The pairs, by the sample's labels, with their weights if the table has any."""
    table, known = read_table(path, ROLES, study.options.encoding), study.sample.data.index
    pairs = pd.DataFrame({role: _labels(table.column(role), known, study, path) for role in ROLES})
    if names := [name for name in WEIGHT_NAMES if name in map(folded, table.header)]:
        if len(names) > 1:
            warn(f"The pairs' weights are taken from {names[0]!r}, not from {names[1]!r}.")
        pairs["weight"] = _numbers(table, names[0], study).to_numpy()
    return pairs


def read_weights(path: Path, name: str | None, study: Study) -> pd.Series:
    """Weights by id. R's write.csv leaves the row names in a first column without a header."""
    own, known = study.table, study.sample.data.index
    wanted = [name] if name else list(WEIGHT_NAMES)
    wanted.append(study.options.id or str(study.sample.treatment))
    table = read_table(path, wanted, study.options.encoding)
    header = list(map(folded, table.header))
    # A column that the data have too, such as body weight, cannot be the matching's.
    added = [one for one in WEIGHT_NAMES if one in header and one not in map(folded, own.header)]
    key = study.options.id or next((one for one in ("", "match_row", "row") if one in header), None)
    if key is None or not (name or added):
        what, option = ("id column", "id") if key is None else ("weights", "weights")
        fault = f"It is not evident how {path} lists the matching."
        raise OptionError(fault, f" Name its {what} with ", Option(option), ".")
    if key == "" == own.header[0]:
        known = ids_in(own.rows.iloc[:, 0])
    labels = _labels(table.column(key), known, study, path)
    if study.options.id is None:
        _require_same_units(table, labels, study, path)
    weights = _numbers(table, name or added[0], study)
    return weights.set_axis(labels).groupby(level=0).sum(min_count=1)


def with_distances(keywords: Json, study: Study) -> Json:
    """A measure's options, with the table in place of a `distance` that names a file."""
    path = Path(keywords.get("distance", ""))
    return keywords | {"distance": read_distances(path, study)} if path.suffix else keywords


def read_distances(path: Path, study: Study) -> pd.DataFrame:
    """A table with the treated's ids in its first column, and the controls' in its header."""
    table = read_table(path, list(map(str, study.sample.ids)), study.options.encoding)
    ids, columns = ids_in(table.rows.iloc[:, 0]), table.header[1:]
    # As one column, all cells share one decimal mark, and are read at once.
    cells = settled(pd.Series(table.rows.iloc[:, 1:].to_numpy().ravel(), name="distance"))
    is_forbidden = cells.isin([np.inf]).to_numpy()
    if is_text(cells):
        text = cells.astype("string[pyarrow]").str.strip().str.lower()
        is_forbidden = text.isin(["inf", "+inf", "infinity"]).to_numpy(bool)
    stacked = Table(cells.mask(is_forbidden).to_frame(), table.separator)
    stacked.rows.index = pd.MultiIndex.from_product([ids, columns])
    values = np.where(is_forbidden, np.inf, _numbers(stacked, "distance", study))
    return pd.DataFrame(values.reshape(len(ids), -1), ids, columns)


def _numbers(table: Table, name: str, study: Study) -> pd.Series:
    column = settled(table.column(name))
    if is_text(column):
        in_use = {name, *map(str, study.sample.variables)}
        evidence = [other for other in table.header if folded(other) in map(folded, in_use)]
        interpreter = Interpreter(table, evidence, DataOptions(decimal=study.options.decimal))
        column = interpreter.typed(column)
        for sentence in interpreter.inferred:
            warn(sentence)
    return pd.Series(as_numbers(column), column.index, name=name)


def _labels(column: pd.Series, known: pd.Index, study: Study, path: Path) -> pd.Index:
    """The sample's labels for a column of another file's ids, which `known` lists for the data."""
    places = known.astype(str).get_indexer(ids_in(column, unique=False))
    if (places < 0).any():
        by_number = ("row numbers, counted from 1. Name an id column with ", Option("id"))
        fault = f"In {path}, {first(column, places < 0)}, which is not one of the data's "
        raise DataError(fault, *(("ids",) if study.options.id else by_number), ".")
    return study.sample.data.index[places]


def _require_same_units(table: Table, labels: pd.Index, study: Study, path: Path) -> None:
    """Row numbers shift when a file is sorted, so the covariates that are known must agree."""
    data, header = study.sample.data, set(map(folded, table.header))
    for covariate in study.sample.variables:
        if folded(covariate) in header and pd.api.types.is_numeric_dtype(data[covariate]):
            theirs = _numbers(table, str(covariate), study)
            ours = as_numbers(data.loc[labels, covariate])
            if (differs := ~np.isclose(theirs, ours, rtol=1e-4) & ~np.isnan(ours)).any():
                fault = f"The ids in {path} do not point at the same units as the data's: "
                example = f"for {covariate!r}, its {first(theirs, differs)}."
                raise DataError(fault, example, " Name a shared column with ", Option("id"), ".")
