"""A run on stacked imputations: their records, and their files stacked likewise."""

import io

import pandas as pd

import genmatch
from compare.toolkit import Further
from genmatch import Match
from genmatch.toolkit import in_imputation
from genmatch_cli.files.exports import as_csv, match_files
from genmatch_cli.files.folder import Files
from genmatch_cli.files.study import Study
from genmatch_cli.terminal import Printer, records
from genmatch_core.errors import DataError
from genmatch_core.storage import Json

IMPUTATION_FILES = ("pooled_balance.csv",)


def describe_imputed(further: Further, printer: Printer) -> Json:
    """The later imputations' matchings, of which the record itself is the first."""
    if further.balance is None:
        return {}
    printer.say(
        f"\nThe sample, balance and scores are those of the first of {len(further.matchings)} "
        "imputations. Each was matched in the same way, and the effects are pooled over all."
    )
    for title, shown in further.printed_balance().items():
        printer.table(title, shown)
    return {
        "pooled_balance": records(further.balance),
        "later_imputations": [genmatch.record(one) for one in further.matchings[1:]],
    }


def rebuild_later(stored: Json, study: Study) -> list[Match]:
    recorded, matchings = stored.get("later_imputations") or [], []
    if len(recorded) != len(study.later):
        raise DataError(
            f"The record has {len(recorded) + 1} imputations, but the file has {len(study.later) + 1}."
        )
    for position, (record, one) in enumerate(zip(recorded, study.later, strict=True), 1):
        with in_imputation(position, len(recorded) + 1):
            matchings.append(genmatch.rebuild(record, one.sample))
    return matchings


def stacked_files(study: Study, further: Further) -> Files:
    """Each CSV holds every imputation's rows. The tables for print are the first imputation's."""
    assert further.balance is not None
    each = list(map(match_files, (study, *study.later), further.matchings))
    files = each[0] | {"pooled_balance.csv": as_csv(further.balance)}
    for name in {name for own in each for name in own if name.endswith(".csv")}:
        tables = {
            number: pd.read_csv(
                io.StringIO(str(own[name])), header=None, dtype=str, na_filter=False
            )
            for number, own in enumerate(each, 1)
            if name in own
        }
        named = {number: one[1:].set_axis(one.iloc[0], axis=1) for number, one in tables.items()}
        stacked = pd.concat(named).droplevel(1)
        label = "match_imputation" if "imputation" in stacked.columns else "imputation"
        files[name] = as_csv(stacked.rename_axis(label))
    return files
