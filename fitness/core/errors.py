"""The errors and the warning that every package raises."""

from collections.abc import Collection, Hashable
from difflib import get_close_matches
from numbers import Integral, Real


class MatchingError(ValueError):
    """The base of every error that the library raises on purpose."""


class DataError(MatchingError):
    """The data cannot support what was asked."""


class OptionError(MatchingError):
    """An option has a value that means nothing, or conflicts with another."""


class FitnessError(MatchingError):
    """A fitness returned something that cannot be ranked."""


class MatchingWarning(UserWarning):
    """A result is valid, but differs from what the user may assume."""


def suggestion(name: object, known: Collection[Hashable], most: int = 20) -> str:
    """A sentence offering the nearest known names, or else the first few."""
    names = [str(candidate) for candidate in known]
    by_folded = {candidate.casefold().strip(): candidate for candidate in names}
    if near := get_close_matches(str(name).casefold().strip(), by_folded):
        return f"Did you mean {' or '.join(repr(by_folded[key]) for key in near)}?"
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return f"Choose from {', '.join(map(repr, names[:most]))}{rest}."


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"Unknown {option} {value!r}. {suggestion(value, choices)}")


def require_options(given: Collection[str], known: Collection[str]) -> None:
    """Refuse keyword arguments that are not known."""
    for name in given:
        if name not in known:
            raise OptionError(f"There is no option {name!r}. {suggestion(name, known)}")


def require_count(option: str, value: object, least: int = 1) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def require_non_negative(option: str, value: object) -> None:
    """Refuse a value that is not a number of at least 0."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise OptionError(f"{option} must be a number of at least 0, not {value!r}.")


def require_share(option: str, value: object) -> None:
    """Refuse a value that is not strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise OptionError(f"{option} must lie strictly between 0 and 1, not {value!r}.")
