"""The ways of matching that a comparison sets side by side."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from fitness import (
    KS,
    MEASURES,
    Fitness,
    KSPValue,
    Matchings,
    MeanDifference,
    PValues,
    TPValue,
    resolve,
)
from fitness.toolkit import (
    FitnessLike,
    as_matchings,
    both_tests,
    is_built_in,
    loss_rows,
    name_of,
    with_shape,
)
from genmatch import Match, MatchOptions, Sample
from genmatch.toolkit.data import seen_by
from genmatch.toolkit.designs import Propensity, Tests, Unmatched, plain_match
from genmatch_core.errors import Option, OptionError, listing
from genmatch_core.options import as_list, require_flag

BASELINES = ("unmatched", "mahalanobis", "propensity")
Measures: TypeAlias = FitnessLike | Iterable[FitnessLike] | Mapping[str, FitnessLike] | None


def named_measures(measures: Measures) -> dict[str, Fitness]:
    """Fitnesses by name, from a list or a dict of them; by default, every built-in one."""
    if isinstance(measures, Mapping):
        named = [(str(name), resolve(one)) for name, one in measures.items()]
    else:
        resolved = map(resolve, MEASURES if measures is None else as_list(measures))
        named = [(name_of(one), one) for one in resolved]
    names = [*BASELINES, *(name for name, _ in named)]
    for name in names:
        if names.count(name) > 1:
            way_out = " Give each of ", Option("measures"), " a name of its own, as a dict does."
            raise OptionError(f"Two methods are named {name!r}.", *way_out)
    return dict(named)


def baseline(name: str, sample: Sample, options: MatchOptions) -> Match:
    """A plain matching, under those of a search's options that say who may be matched."""
    if name == "unmatched":
        return Unmatched(estimand=options.estimand).apply(sample)
    if name == "mahalanobis":
        return plain_match(sample, options)
    # On a score, one number or True would mean a constraint on the score alone.
    return Propensity(**vars(options.by_column(sample))).apply(sample)


def first_loss(matched: Match, fitness: Fitness) -> float:
    """The first entry of a fitness's loss, for any matching; NaN if it needs pairs and has none."""
    covariates = seen_by(fitness, matched.sample, matched.requested_estimand)
    if not is_built_in(fitness):
        if matched.pairing is None:
            return np.nan
        units = matched.pairing.between_units()
        pairs = as_matchings(
            units.seekers, units.partners, units.weights, covariates.treated, tilts=units.tilts
        )
        return float(loss_rows(fitness.bind(covariates)(pairs), 1)[0, 0])
    matching = Matchings.from_weights(matched.unit_weights, covariates.treated)
    if not isinstance(fitness, PValues | TPValue | KSPValue):
        return float(loss_rows(fitness.bind(covariates)(matching), 1)[0, 0])
    # These are the right tests with and without pairs, and need no list of them.
    gap, ks = (one.statistic(covariates)(matching)[0] for one in (MeanDifference(), KS()))
    tests = Tests.of(covariates, matching, matched.pairing, gap, ks)
    has_shape = with_shape(covariates)
    statistics = {
        TPValue: tests.t[None],
        KSPValue: tests.ks[None],
        PValues: both_tests(tests.t[None], tests.ks[None, has_shape], has_shape),
    }
    return float(fitness.summarise(statistics[type(fitness)])[0, 0])


def refined_names(fitnesses: Mapping[str, Fitness | None], refine: bool) -> dict[str, str]:
    """By the name of each refined solution, the search that it refines."""
    require_flag("refine", refine)
    if not refine:
        return {}
    names = {f"{name} refined": name for name, one in fitnesses.items() if one is not None}
    if not names:
        raise OptionError(Option("refine", True), " needs a measure to search under.")
    if taken := fitnesses.keys() & names.keys():
        raise OptionError(f"Two methods are named {listing(taken)}. Rename the measure.")
    return names
