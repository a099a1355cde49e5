"""The errors and the warning that every package raises.

A message is given in parts, so that each interface can spell the options in it its own way
without touching the rest, which may quote a user's text:

    raise DataError("Values are missing. Pass ", Option("missing", "drop"), ".")
"""

import sys
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

PACKAGES = ("genmatch_core", "fitness", "genmatch", "frontier", "compare", "genmatch_cli")


@dataclass(frozen=True)
class Option:
    """A message's mention of an option, perhaps with a value.

    `python` is what a Python caller writes instead, where that is not the keyword.
    """

    name: str
    value: object = None
    python: str | None = None

    def __str__(self) -> str:
        return self.python or (self.name if self.value is None else f"{self.name}={self.value!r}")


class Advice(str):
    """Text for a result to hold. A message that quotes it can still spell its `Option`s."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: object) -> "Advice":
        advice = super().__new__(cls, "".join(map(str, parts)))
        advice.parts = tuple(_flattened(parts))
        return advice

    @classmethod
    def joined(cls, texts: Iterable[str | Option], separator: str = " ") -> "Advice":
        """As `str.join`, which would lose the `Option`s."""
        return cls(*[part for text in texts for part in (separator, text)][1:])

    def spelled(self, spell: Callable[[Option], str]) -> str:
        """The text, with `spell` deciding how each option reads."""
        return MatchingWarning(self).spelled(spell)


class _Message(Exception):
    """Text and `Option`s, and any other messages that it quotes."""

    def spelled(self, spell: Callable[[Option], str] = str) -> str:
        """The message, with `spell` deciding how each option reads."""
        parts = _flattened(self.args)
        return "".join(spell(part) if isinstance(part, Option) else part for part in parts)

    @property
    def option(self) -> str | None:
        """The name of the first option that the message mentions."""
        return next((part.name for part in _flattened(self.args) if isinstance(part, Option)), None)

    def __str__(self) -> str:
        return self.spelled()


def _flattened(parts: Iterable[object]) -> Iterator[str | Option]:
    for part in parts:
        if isinstance(part, _Message | Advice):
            yield from _flattened(part.parts if isinstance(part, Advice) else part.args)
        else:
            yield part if isinstance(part, Option) else str(part)


class MatchingError(_Message, ValueError):
    """The base of every error that the library raises on purpose.

    Attributes
    ----------
    option : str or None
        The option at fault, or the one that offers a way out.
    """


class DataError(MatchingError):
    """The data cannot support what was asked."""


class OptionError(MatchingError):
    """An option has a value that means nothing, conflicts with another, or could not act."""


class FitnessError(MatchingError):
    """A fitness returned something that cannot be ranked."""


class MatchingWarning(_Message, UserWarning):
    """A result is valid, but differs from what the user may assume."""


class ConcernWarning(MatchingWarning):
    """One of a matching's `concerns`, which a later step may yet remove."""


def warn(*parts: object, category: type[MatchingWarning] = MatchingWarning) -> None:
    """Issue a `MatchingWarning` at the line that called into the library."""
    frame, level = sys._getframe(), 1
    # Context managers and cached properties put their own frames between ours.
    inner = (*PACKAGES, "contextlib", "functools")
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in inner:
        frame, level = frame.f_back, level + 1
    warnings.warn(category(*parts), stacklevel=level)


def plain(value: object) -> object:
    """A numpy scalar as Python's own, which prints more simply."""
    return value.item() if isinstance(value, np.generic) else value


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted."""
    shown = [repr(plain(item)) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def unknown_name(option: str, name: object, noun: str, known: Iterable[Hashable]) -> OptionError:
    """The error for an option that names something other than the `known`."""
    offer = suggestion(name, dict.fromkeys(known))
    return OptionError(Option(option), f" names {name!r}, which is not a {noun}. {offer}")


def suggestion(name: object, known: Collection[Hashable], closeness: float = 0.6) -> str:
    """A sentence offering the nearest known names, or else the first few."""
    names = [str(candidate) for candidate in known]
    by_folded = {candidate.casefold().strip(): candidate for candidate in names}
    if near := get_close_matches(str(name).casefold().strip(), by_folded, cutoff=closeness):
        return f"Did you mean {' or '.join(repr(by_folded[key]) for key in near)}?"
    return f"Choose from {listing(names, 20)}."
