"""Matching the names and labels that users type to those in their files."""

import codecs
import re
import unicodedata
from collections.abc import Sequence

from genmatch_core.errors import DataError, Option, OptionError, suggestion

MISSING = ("", ".", "na", "n/a", "#n/a", "nan", "null", "<na>")


def tidy(text: object) -> str:
    """Text without stray, doubled or invisible spaces."""
    return " ".join(
        unicodedata.normalize("NFC", str(text))
        .replace("\ufeff", "")
        .replace("\u200b", "")
        .replace("\0", "")
        .split()
    )


def folded(text: object) -> str:
    """Text without what only spells it differently: case, wide letters, a closing full stop."""
    return re.sub(r"(?<=\w)\.$", "", unicodedata.normalize("NFKC", tidy(text)).casefold())


def position_of(name: str, header: Sequence[str]) -> int:
    """The column of that name or, failing that, the one that differs only in spaces or case."""
    for form in (tidy, folded):
        found = [position for position, own in enumerate(header) if form(own) == form(name)]
        if len(found) == 1:
            return found[0]
        if found:
            places = " and ".join(str(position + 1) for position in found)
            raise DataError(f"Columns {places} are both named {name!r}. Rename one of them.")
    raise DataError(
        f"There is no column {name!r}. {suggestion(name, [own for own in header if own])}"
    )


def codec_named(encoding: str) -> codecs.CodecInfo:
    try:
        return codecs.lookup(encoding)
    except LookupError:
        raise OptionError(
            Option("encoding", encoding), " is not a known encoding, such as cp1252 or latin-1."
        ) from None
