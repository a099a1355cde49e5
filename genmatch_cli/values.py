"""Turning the text of options into the library's arguments."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from fitness import MEASURES, Measure
from frontier.toolkit import PER_COVARIATE
from genmatch.toolkit.analysis import BiasAdjust, EstimateOptions
from genmatch_cli.invocation import ADJUSTMENTS
from genmatch_cli.options import EffectOptions, MeasureOptions, Names
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_choice
from genmatch_core.storage import Json

# A date, or a number that cannot be a count of bins.
ONE_CUT = r"\d{4}-\d\d-\d\d|[+-]?\d*\.\d+|-\d+"
BinRule = str | int | list[float | str]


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
        raise OptionError(Option(option), f" needs a number, not {text!r}.") from None


def numbers(given: Names, option: str) -> list[float]:
    return [number(item, option) for item in split(given)]


def by_column(given: Names, option: str) -> str | dict[str, str] | None:
    """None, one bare value as text, or a dict of text from name=value items."""
    items = split(given)
    if len(items) == 1 and "=" not in items[0]:
        return items[0]
    if not all("=" in item for item in items):
        fault = f" takes one value, or name=value items, not {','.join(items)!r}."
        raise OptionError(Option(option), fault)
    values: dict[str, str] = {}
    for name, _, value in (item.rpartition("=") for item in items):
        if name.strip() in values:
            raise OptionError(Option(option), f" names {name.strip()!r} twice. Keep one.")
        values[name.strip()] = value
    return values or None


def numbers_by_column(given: Names, option: str) -> float | dict[str, float] | None:
    values = by_column(given, option)
    if isinstance(values, dict):
        return {name: number(value, option) for name, value in values.items()}
    return None if values is None else number(values, option)


def raw_caliper(given: Names) -> float | dict[str, float | str | list[float | str]] | None:
    """One number, or by column a width or low:high. The library reads durations such as 12h."""
    widths = by_column(given, "raw_caliper")
    if not isinstance(widths, dict):
        return None if widths is None else number(widths, "raw_caliper")
    return {
        name: [_cut_point(end) for end in text.split(":")] if ":" in text else _cut_point(text)
        for name, text in widths.items()
    }


def bins(given: Names) -> BinRule | dict[str, BinRule] | None:
    rules = by_column(given, "bins")
    if isinstance(rules, dict):
        return {name: _bin_rule(text.strip()) for name, text in rules.items()}
    return None if rules is None else _bin_rule(rules)


def _bin_rule(text: str) -> BinRule:
    if ":" in text or re.fullmatch(ONE_CUT, text):
        return [_cut_point(cut.strip()) for cut in text.split(":") if cut.strip()]
    return int(text) if text.isdecimal() else text


def _cut_point(text: str) -> float | str:
    """A number, or else text that the library reads by the kind of its column."""
    try:
        return int(text) if re.fullmatch(r"-?\d{16,}", text) else float(text)
    except ValueError:
        return text


def metric_weights(given: Names) -> dict[str, float] | None:
    weights = numbers_by_column(given, "metric_weights")
    if not isinstance(weights, dict | None):
        fault = " takes name=weight items, such as age=9,educ=1."
        raise OptionError(Option("metric_weights"), fault)
    return weights


def bias_adjust(text: str | None) -> BiasAdjust:
    if text is None:
        return None
    require_choice("bias_adjust", text, ADJUSTMENTS)
    return "flexible" if text == "flexible" else text == "linear"


PARSERS: dict[str, Callable[..., object]] = {
    "bias_adjust": bias_adjust,
    "at_most": lambda given: numbers_by_column(given, "at_most"),
    "bins": bins,
    "caliper": lambda given: numbers_by_column(given, "caliper"),
    "raw_caliper": raw_caliper,
    "estimand": str.upper,
    "differ": lambda given: split(given) or None,
    "exact": lambda given: split(given) or None,
    "metric_weights": metric_weights,
    "tie_tolerance": lambda text: text if text == "search" else number(text, "tie_tolerance"),
}


def keywords(given: Collection[str], *groups: object) -> Json:
    """The given options of some groups, as the library takes them."""
    found = {
        name: PARSERS[name](value) if name in PARSERS else value
        for group in groups
        for name, value in vars(group).items()
        if name in given
    }
    if "order" in found and found.get("replace", True):
        order = Option("order", found["order"])
        raise OptionError(order, " applies only with ", Option("replace", False), ".")
    return found


def effect_keywords(given: Collection[str], options: EffectOptions, seed: int = 0) -> Json:
    """The same for the effect, refusing what no matching could make valid."""
    found = keywords(given, options)
    if options.method == "subsampling":
        found["seed"] = seed
    EstimateOptions(**found)
    if "quantile" in found and options.contrast != "quantile":
        raise OptionError(Option("quantile"), " needs ", Option("contrast", "quantile"), ".")
    return found


def require_outcome(outcome: str | None, names: Iterable[str]) -> None:
    """Refuse options for an effect that will not be estimated."""
    if outcome is None and (name := next(iter(names), None)):
        raise OptionError(Option(name), " needs ", Option("outcome"), ".")


def measure_and_keywords(options: MeasureOptions, default: str) -> tuple[str | Measure, Json]:
    found = keywords([name for name, value in vars(options).items() if value is not None], options)
    measure = found.pop("measure", default)
    if "aggregate" in found:
        if measure not in PER_COVARIATE:
            chosen = Option("measure", measure)
            raise OptionError(Option("aggregate"), " does not apply to ", chosen, ".")
        measure = replace(MEASURES[measure], aggregate=found.pop("aggregate"))
    return measure, found
