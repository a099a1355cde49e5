"""The ways of matching that a comparison sets side by side."""

from collections.abc import Mapping
from typing import Any

from fitness import MEASURES, Fitness, resolve
from fitness.core.errors import OptionError
from fitness.registry import name_of
from genmatch import Match, MatchOptions, Sample, match, match_propensity
from genmatch.data.columns import as_list

BASELINES = ("unmatched", "mahalanobis", "propensity")


def named_measures(measures: Any) -> dict[str, Fitness]:
    """Fitnesses by name, from a list or a dict of them; by default, every built-in one."""
    if isinstance(measures, Mapping):
        named = [(str(name), resolve(one)) for name, one in measures.items()]
    else:
        resolved = map(resolve, MEASURES if measures is None else as_list(measures))
        named = [(name_of(one), one) for one in resolved]
    names = [*BASELINES, *(name for name, _ in named)]
    for name in names:
        if names.count(name) > 1:
            raise OptionError(
                f"Two methods are named {name!r}. Pass a dict that names each measure."
            )
    return dict(named)


def baseline(name: str, sample: Sample, options: Mapping[str, Any]) -> Match:
    """A plain matching, under those of a search's options that say who may be matched."""
    shared = {key: value for key, value in options.items() if key in vars(MatchOptions())}
    if name == "unmatched":
        return Match.of_units(sample, sample.weights, MatchOptions(**shared).estimand, design=name)
    if name == "mahalanobis":
        return match(sample, **shared)
    # One number would mean a caliper on the score alone there.
    for option in ("caliper", "raw_caliper"):
        if isinstance(shared.get(option), int | float):
            shared[option] = dict.fromkeys(
                [*sample.covariates.sources, *sample.distance.sources], shared[option]
            )
    return match_propensity(sample, **shared)
