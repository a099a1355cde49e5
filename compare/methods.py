"""The ways of matching that a comparison sets side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitness import MEASURES, Fitness, KSPValue, Matchings, PValues, TPValue, resolve
from fitness.core.matchings import as_matchings
from fitness.core.protocol import loss_rows
from fitness.registry import is_built_in, name_of
from genmatch import Match, MatchOptions, Sample
from genmatch.designs.nearest import Nearest
from genmatch.designs.propensity import Propensity
from genmatch.designs.unmatched import Unmatched
from genmatch_core.errors import OptionError
from genmatch_core.options import as_list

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


def baseline(name: str, sample: Sample, options: MatchOptions) -> Match:
    """A plain matching, under those of a search's options that say who may be matched."""
    if name == "unmatched":
        return Unmatched(estimand=options.estimand).apply(sample)
    # On a score, one number or True would mean a constraint on the score alone.
    design = Nearest if name == "mahalanobis" else Propensity
    return design(**vars(options.by_column(sample))).apply(sample)


def first_loss(matched: Match, fitness: Fitness) -> float:
    """The first entry of a fitness's loss, for any matching; NaN if it needs pairs and has none."""
    covariates = matched.sample.to_balance(matched.requested_estimand)
    kind: Any = type(fitness)
    if isinstance(fitness, PValues | TPValue | KSPValue):
        # The table knows the right test with and without pairs, and needs no list of them.
        table = matched.balance()
        for_shape = table["p_ks"].where(covariates.n_levels > 2, table["p_t"])
        tests = {TPValue: [table["p_t"]], KSPValue: [table["p_ks"]]}.get(
            kind, [table["p_t"], for_shape]
        )
        with np.errstate(divide="ignore"):
            return float(fitness.summarise(np.log(np.concatenate(tests))[None])[0, 0])
    if is_built_in(fitness):
        matchings = Matchings.from_weights(matched.unit_weights, covariates.treated)
    elif matched.pairing is None:
        return np.nan
    else:
        matchings = as_matchings(*matched.pairing.unit_pairs(), covariates.treated)
    return float(loss_rows(fitness.bind(covariates)(matchings), 1)[0, 0])
