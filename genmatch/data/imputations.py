"""Imputed data sets, from a list or from one table that stacks them."""

import re
from collections.abc import Hashable, Iterable
from typing import TypeVar

import pandas as pd

from genmatch.data.columns import ArrowStream, get_column, own_frame, require_rows
from genmatch_core.errors import DataError, Option, OptionError, listing
from genmatch_core.options import as_list, strict
from genmatch_core.progress import showing

Name = TypeVar("Name", bound=Hashable)
# The columns that number the imputations and the rows in mice, Stata's mi and ice, SAS and SPSS.
STACKED = {
    ".imp": ".id",
    "_mi_m": "_mi_id",
    "_mj": "_mi",
    "_imputation_": None,
    "imputation_": None,
}


@strict
@showing("Preparing the imputations")
def imputations(
    data: pd.DataFrame | ArrowStream | Iterable[pd.DataFrame],
    imputation: Hashable = None,
    *,
    id: Hashable = None,
) -> list[pd.DataFrame]:
    """The imputed data sets, checked to have the same rows and columns.

    Parameters
    ----------
    data
        A list of data sets, or one table in which mice, Stata (flong, mlong or ice), SAS or SPSS
        stacked them. There, imputation 0 is the original data, and is not returned.
    imputation
        The column that numbers the imputations in a stacked table; by default `.imp`, `_mi_m`,
        `_mj`, `_Imputation_` or `Imputation_`, in any letter case.
    id
        The column that names the rows, and becomes the index; by default `.id`, `_mi_id` or `_mi`.
        Without one, a list's data sets keep their index, and stacked rows are taken in order.

    Returns
    -------
    list of pandas.DataFrame
        A data set for each imputation, with its rows in the same order.

    Examples
    --------
    >>> import genmatch, pandas
    >>> stacked = pandas.DataFrame({".imp": [0, 1, 2], ".id": 7, "age": [None, 31, 45]})
    >>> [one["age"].to_dict() for one in genmatch.imputations(stacked)]
    [{7: 31.0}, {7: 45.0}]
    """
    if isinstance(data, pd.DataFrame) or hasattr(data, "__arrow_c_stream__"):
        frames = _unstacked(_with_index_levels(own_frame(data)), imputation, id)
    elif imputation is not None:
        raise OptionError(Option("imputation"), " is for stacked data, and not for a list.")
    else:
        frames = {at: _by_id(own_frame(one), id, at) for at, one in enumerate(as_list(data), 1)}
    if len(frames) < 2:
        raise DataError(f"Multiple imputation needs at least 2 data sets, not {len(frames)}.")
    require_same("columns", {label: one.columns for label, one in frames.items()})
    require_same("rows", {label: one.index for label, one in frames.items()})
    rows = next(iter(frames.values())).index
    return [one if one.index.equals(rows) else one.loc[rows] for one in frames.values()]


def stacked_by(data: pd.DataFrame) -> Hashable:
    """The column in which one of the usual programs numbered several imputations, or None."""
    columns = _with_index_levels(data).items()
    return next((key for key, own in columns if _usual(key) in STACKED and own.nunique() > 1), None)


def require_unstacked(data: pd.DataFrame) -> None:
    """As one sample, each unit would count once for every imputation."""
    if data.attrs.get("stacked", True) and (name := stacked_by(data)) is not None:
        raise DataError(
            f"The data stack imputed data sets, which {name!r} numbers. Match in each of "
            "genmatch.imputations(data), and pool the effects. If the rows are one sample, set "
            'data.attrs["stacked"] = False.'
        )


def row_names(imputation: Hashable, columns: Iterable[Name]) -> Name | None:
    """The column in which the program that numbered the imputations names the rows."""
    return _column_called(STACKED.get(_usual(imputation)), columns)


def _usual(name: Hashable) -> str:
    """A name in lower case, without the X that R's read.csv puts before an underscore."""
    return re.sub("^x_", "_", str(name).strip().lower())


def _column_called(usual: str | None, columns: Iterable[Name]) -> Name | None:
    return next((name for name in columns if _usual(name) == usual), None)


def _with_index_levels(data: pd.DataFrame) -> pd.DataFrame:
    """The data with their index as columns, if the imputations are numbered there."""
    levels = [name for name in data.index.names if name not in data.columns]
    return data.reset_index(levels) if any(_usual(name) in STACKED for name in levels) else data


def _unstacked(
    data: pd.DataFrame, imputation: Hashable, id: Hashable
) -> dict[Hashable, pd.DataFrame]:
    if imputation is None and (imputation := stacked_by(data)) is None:
        raise DataError(
            "No column of the data numbers several imputations as mice, Stata, SAS or SPSS do. "
            "Name the one that does in ", Option("imputation"), ".",
        )  # fmt: skip
    if id is None:
        id = row_names(imputation, data.columns)
    labels = get_column(data, imputation)
    require_rows(labels, labels.isna(), f"Every row needs an imputation in {imputation!r}")
    # SPSS gives imputation 0 this label.
    labels = labels.astype(object).mask(labels.astype(str).str.lower() == "original data", 0)
    zero: Hashable = 0
    if (numbers := pd.to_numeric(labels, errors="coerce")).notna().all():
        text = labels.astype(str).str.strip()
        if text.nunique() == numbers.nunique():
            labels = numbers.convert_dtypes()
        else:
            # As numbers, 1.1 and 1.10 would be one imputation.
            labels, zero = text.mask(numbers == 0, "0"), "0"
    frames = {
        label: one.reset_index(drop=True) if id is None else _by_id(one, id, label)
        for label, one in data.groupby(labels.to_numpy(), sort=True)
    }
    if (original := frames.pop(zero, None)) is None:
        return frames
    if id is not None and (mark := _column_called("_mi_miss", data.columns)) is not None:
        # Stata's mlong style repeats only the rows that it marks as incomplete.
        is_complete = pd.to_numeric(original[mark], errors="coerce") == 0
        for label, one in frames.items():
            if not one.index.isin(original.index[is_complete]).any():
                frames[label] = pd.concat([original[is_complete], one])
                frames[label][imputation] = one[imputation].iloc[0]
    require_same("rows", {label: one.index for label, one in ({0: original} | frames).items()})
    return {label: one.loc[original.index] for label, one in frames.items()}


def _by_id(data: pd.DataFrame, id: Hashable, label: Hashable) -> pd.DataFrame:
    if id is None:
        return data
    ids = get_column(data, id)
    rule = f"In imputation {label}, each row needs its own id in {id!r}"
    require_rows(ids, ids.duplicated() | ids.isna(), rule)
    return data.set_index(id)


def require_same(noun: str, labels: dict[Hashable, pd.Index]) -> None:
    if not labels:
        return
    (first_name, usual), *others = labels.items()
    for name, own in others:
        if own.equals(usual):
            continue
        differences = {"lacks": usual.difference(own), "adds": own.difference(usual)}
        faults = [f"{verb} {listing(found)}" for verb, found in differences.items() if len(found)]
        if faults or own.has_duplicates or usual.has_duplicates:
            raise DataError(
                f"The imputations must have the same {noun}, but against the {len(usual):,} of "
                f"imputation {first_name}, imputation {name} has {len(own):,}: it "
                f"{' and '.join(faults) or 'repeats their labels differently'}."
            )
