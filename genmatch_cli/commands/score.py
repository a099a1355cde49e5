"""`genmatch score`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import compare
from compare.analysis import scores_table
from genmatch import Match
from genmatch.data.columns import as_numbers, first, is_text
from genmatch_cli import values
from genmatch_cli.commands.results import score_facts
from genmatch_cli.files.cells import Interpreter
from genmatch_cli.files.folder import MATCH_FILES, Folder, as_png, match_files
from genmatch_cli.files.formats import Table, read_table
from genmatch_cli.files.names import folded, position_of
from genmatch_cli.files.study import Study, ids_in, load
from genmatch_cli.options import DataOptions, MeasureOptions, OutputOptions
from genmatch_cli.terminal import Printer, as_json
from genmatch_core.errors import DataError, OptionError

WEIGHT_NAMES = ("match_weight", "weights", "weight")


def main(
    source: DataOptions,
    yardstick: MeasureOptions,
    output: OutputOptions,
    pairs: Path | None,
    matched: Path | None,
    weights: str | None,
    estimand: Any,
) -> None:
    if (pairs is None) == (matched is None and weights is None):
        raise OptionError(
            "Give the matching in one way: --pairs FILE, --matched FILE or --weights COLUMN."
        )
    estimand = estimand.upper()
    measure, keywords = values.measure_and_keywords(
        yardstick, "ami" if estimand == "ATE" else "smd"
    )
    folder = Folder(output, ("score.json", "score.png", *MATCH_FILES), source.path, pairs, matched)
    study = load(source, also=[weights] if weights and matched is None else [])
    if pairs is not None:
        outside = Match.from_pairs(study.sample, _pairs(pairs, study), estimand=estimand)
    else:
        given = study.sample.data[weights] if matched is None else _weights(matched, weights, study)
        outside = Match.from_weights(study.sample, given, estimand=estimand)
    main_score = compare.score(outside, measure, **keywords)
    scores, printer = [main_score, *main_score.related], Printer(output)

    printer.say(
        f"{outside.estimand}: {outside.n_treated} treated units and {outside.n_controls} controls."
    )
    printer.table("Against the frontier: the best balance at the same size", scores_table(scores))
    share = main_score.share_achieved
    if not np.isnan(share):
        printer.say(
            f"\nThe matching reached {share:.1%} of the achievable improvement on {main_score.before:.4g}."
        )
    printer.say(
        f"The frontier keeps a size of {round(main_score.larger_size, 1):,g} at the same balance."
    )
    for note in main_score.notes:
        printer.say(note)
    summary = score_facts(main_score) | {
        "estimand": outside.estimand,
        "before": main_score.before,
        "share_achieved": share,
        "larger_size": main_score.larger_size,
        "related": list(map(score_facts, main_score.related)),
    }
    if folder.path is not None:
        files: dict[str, str | bytes] = {
            "score.json": as_json(summary),
            "score.png": as_png(main_score.plot),
        }
        folder.write(files | match_files(study, main_score.best))
        printer.say(f"\nThe better matching is in {folder.path}.")
    printer.finish(summary)


def _column(table: Table, name: str) -> pd.Series:
    return table.rows.iloc[:, position_of(name, list(table.rows.columns))]


def _numbers(table: Table, name: str, study: Study) -> pd.Series:
    column = _column(table, name)
    column = (
        Interpreter(table, study.options.decimal, None).typed(column) if is_text(column) else column
    )
    return pd.Series(as_numbers(column), column.index, name=name)


def _labels(column: pd.Series, known: pd.Index, study: Study, path: Path) -> pd.Index:
    """The sample's labels for a column of another file's ids, which `known` lists for the data."""
    ids = ids_in(column, unique=False)
    places = known.astype(str).get_indexer(ids)
    if (places < 0).any():
        kind = (
            "ids"
            if study.options.id
            else "row numbers, counted from 1; name an id column with --id"
        )
        raise DataError(
            f"In {path}, {first(column, places < 0)}, which is not one of the data's {kind}."
        )
    return study.sample.data.index[places]


def _pairs(path: Path, study: Study) -> pd.DataFrame:
    table = read_table(path, ["treated", "control"], study.options.encoding, None)
    known = study.sample.data.index
    pairs = pd.DataFrame(
        {role: _labels(_column(table, role), known, study, path) for role in ("treated", "control")}
    )
    for name in set(WEIGHT_NAMES) & set(map(folded, table.rows.columns)):
        pairs["weight"] = _numbers(table, name, study).to_numpy()
    return pairs


def _weights(path: Path, name: str | None, study: Study) -> pd.Series:
    """Weights by id. R's write.csv leaves the row names in a first column without a header."""
    sample, own = study.sample, study.interpreter.table.rows
    table = read_table(path, [name] if name else WEIGHT_NAMES, study.options.encoding, None)
    header, known = list(map(folded, table.rows.columns)), sample.data.index
    # A column that the data have too, such as body weight, cannot be the matching's.
    added = [one for one in WEIGHT_NAMES if one in header and one not in map(folded, own.columns)]
    key = study.options.id or next((one for one in ("", "match_row", "row") if one in header), None)
    if key is None or not (name or added):
        wanted = "its id column with --id" if key is None else "its weights with --weights"
        raise OptionError(f"It is not evident how {path} lists the matching. Name {wanted}.")
    if key == "" == own.columns[0]:
        known = ids_in(own.iloc[:, 0])
    labels = _labels(_column(table, key), known, study, path)
    for covariate in sample.variables:
        if folded(covariate) in header and pd.api.types.is_numeric_dtype(sample.data[covariate]):
            theirs, ours = (
                _numbers(table, str(covariate), study),
                sample.data.loc[labels, covariate],
            )
            if (
                differs := ~np.isclose(theirs, ours.astype(float), rtol=1e-4, equal_nan=True)
            ).any():
                raise DataError(
                    f"The ids in {path} do not point at the same units as the data's: for "
                    f"{covariate!r}, its {first(theirs, differs)}. Name a shared column with --id."
                )
    return (
        _numbers(table, name or added[0], study).set_axis(labels).groupby(level=0).sum(min_count=1)
    )
