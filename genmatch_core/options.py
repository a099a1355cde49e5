"""Checks of options. `of` says which entry of an option is meant, as in " on 'age'"."""

import inspect
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar, get_args

import numpy as np
from pandas.api.types import is_list_like

from genmatch_core.errors import Option, OptionError, suggestion

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

# Only a slip of the finger is this close. "odds_ratio" is not a misspelling of "ratio".
MISSPELLING = 0.8


def as_list(items: object) -> list[Any]:
    """Accept one item where several are allowed."""
    if isinstance(items, Iterable) and is_list_like(items):
        return list(items)
    return [] if items is None else [items]


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        offer = suggestion(value, choices, MISSPELLING)
        raise OptionError("Unknown ", Option(option), f" {value!r}. {offer}")


def require_flag(option: str, value: object) -> None:
    """Refuse anything but True and False; the text "false" would count as true."""
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise OptionError(Option(option), f" must be True or False, not {value!r}.")


def require_count(option: str, value: object, least: int = 1, of: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        fault = f"{of} must be a whole number of at least {least}, not {value!r}."
        raise OptionError(Option(option), fault)


def require_non_negative(option: str, value: object, of: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise OptionError(Option(option), f"{of} must be a number of at least 0, not {value!r}.")


def require_share(option: str, value: object) -> None:
    """Refuse a value that is not strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise OptionError(Option(option), f" must lie strictly between 0 and 1, not {value!r}.")


def require_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            unknown = Option(name, python=repr(name))
            raise OptionError("There is no option ", unknown, f". {suggestion(name, known)}")


def register(kind: type, base: type, registry: dict[str, Any], noun: str) -> None:
    """Enter a plug-in's class under its name, which no other class may have."""
    if not (isinstance(kind, type) and issubclass(kind, base) and "name" in vars(kind)):
        raise OptionError(f"{kind!r} is not a subclass of {base.__name__} with a name of its own.")
    # A notebook cell that is run again makes a new class of the same name.
    earlier = registry.get(name := vars(kind)["name"], kind)
    if (earlier.__module__, earlier.__qualname__) != (kind.__module__, kind.__qualname__):
        raise OptionError(f"Another {noun} is already named {name!r}.")
    registry[name] = kind


def strict(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Make a public function answer an unknown keyword with the nearest known one."""
    known = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        require_options(keywords, known)
        return function(*arguments, **keywords)

    return checked


def forwards_to(
    target: Callable[..., object],
) -> Callable[[Callable[Parameters, Returned]], Callable[Parameters, Returned]]:
    """`strict`, for a function that hands `**options: Unpack[Keywords]` on to `target`.

    Its signature then lists those keywords with their types and defaults, for `help` and for tab
    completion.
    """

    def spell_out(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
        signature, theirs = inspect.signature(function), inspect.signature(target).parameters
        *own, rest = signature.parameters.values()
        handed_on = [theirs[name] for name in get_args(rest.annotation)[0].__annotations__]
        function.__dict__["__signature__"] = signature.replace(parameters=[*own, *handed_on])
        return strict(function)

    return spell_out


Key = TypeVar("Key")
Item = TypeVar("Item")


def grouped(pairs: Iterable[tuple[Key, Item]]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups
