"""Turning the text of options into the library's arguments."""

import re
from dataclasses import asdict, replace
from typing import Any

from fitness import MEASURES
from frontier.measures import PER_COVARIATE
from genmatch_cli.options import (
    EffectOptions,
    MatchingOptions,
    MeasureOptions,
    Names,
    SearchOptions,
)
from genmatch_core.errors import OptionError
from genmatch_core.options import require_choice


def split(given: Names) -> list[str]:
    """The items of a repeatable option, split at commas outside brackets and double quotes."""
    items = []
    for text in given or []:
        depth, is_quoted, current = 0, False, ""
        for character in f"{text},":
            is_quoted ^= character == '"'
            depth += 0 if is_quoted else (character in "([") - (character in ")]")
            if character == "," and depth <= 0 and not is_quoted:
                items.append(current)
                current = ""
            else:
                current += character
        items.append(current[:-1])
    return [re.sub(r'^"(.*)"$', r"\1", item.strip()) for item in items if item.strip()]


def number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise OptionError(f"{option} needs a number, not {text!r}.") from None


def numbers(given: Names, option: str) -> list[float]:
    return [number(item, option) for item in split(given)]


def by_column(given: Names, option: str) -> Any:
    """None, one bare value as text, or a dict of text from name=value items."""
    items = split(given)
    if len(items) == 1 and "=" not in items[0]:
        return items[0]
    if not all("=" in item for item in items):
        raise OptionError(
            f"{option} takes one value, or name=value items, not {','.join(items)!r}."
        )
    return {
        name.strip(): value for name, _, value in (item.rpartition("=") for item in items)
    } or None


def numbers_by_column(given: Names, option: str) -> Any:
    values = by_column(given, option)
    if isinstance(values, dict):
        return {name: number(value, option) for name, value in values.items()}
    return None if values is None else number(values, option)


def bins(given: Names) -> Any:
    def rule(text: str) -> Any:
        if ":" in text:
            return [number(cut, "--bins") for cut in text.split(":") if cut.strip()]
        return int(text) if text.strip().isdecimal() else text.strip()

    rules = by_column(given, "--bins")
    return (
        {name: rule(text) for name, text in rules.items()}
        if isinstance(rules, dict)
        else rules and rule(rules)
    )


def match_keywords(options: MatchingOptions) -> dict[str, Any]:
    """The options that differ from their defaults."""
    keywords = changed(options)
    for option in ("caliper", "raw_caliper"):
        keywords[option] = numbers_by_column(getattr(options, option), f"--{option}")
    keywords["exact"] = split(options.exact) or None
    if "estimand" in keywords:
        keywords["estimand"] = options.estimand.upper()
    return {name: value for name, value in keywords.items() if value is not None}


def metric_weights(given: Names) -> dict[str, float] | None:
    weights = numbers_by_column(given, "--metric-weights")
    if not isinstance(weights, dict | None):
        raise OptionError("--metric-weights takes name=weight items, such as age=9,educ=1.")
    return weights


def search_keywords(options: SearchOptions) -> dict[str, Any]:
    keywords = changed(options)
    if options.tie_tolerance not in (None, "search"):
        keywords["tie_tolerance"] = number(str(options.tie_tolerance), "--tie-tolerance")
    return keywords


def measure_and_keywords(options: MeasureOptions, default: str) -> tuple[Any, dict[str, Any]]:
    measure: Any = options.measure or default
    if options.aggregate is not None:
        require_choice("measure for --aggregate", measure, PER_COVARIATE)
        aggregate: Any = options.aggregate
        measure = replace(MEASURES[measure], aggregate=aggregate)
    keywords = changed(options) | {
        "bins": bins(options.bins),
        "metric_weights": metric_weights(options.metric_weights),
        "measure": None,
        "aggregate": None,
    }
    return measure, {name: value for name, value in keywords.items() if value is not None}


def changed(
    options: MatchingOptions | SearchOptions | EffectOptions | MeasureOptions,
) -> dict[str, Any]:
    defaults = asdict(type(options)())
    return {
        name: value for name, value in asdict(options).items() if value not in (defaults[name], [])
    }
