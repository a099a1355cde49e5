"""Coarsening the covariates into the bins of a multivariate histogram."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from fitness.joint.binned import l1
from fitness.measures.hellinger import MOST_DISCRETE_LEVELS
from genmatch.data.cells import combine_codes
from genmatch.data.sample import Sample
from genmatch_core.arrays import EPSILON, Flags, Floats, Ints
from genmatch_core.errors import OptionError, suggestion
from genmatch_core.options import require_choice, require_count

N_RANDOM_BINNINGS = 51
FEWEST_BINS, MOST_BINS = 2, 12

BinRule = str | int | Sequence[float]
BinRules = BinRule | Mapping[Hashable, BinRule]


@dataclass(frozen=True, eq=False)
class Bins:
    """Each unit's bin, and each column's cut points. A value on a cut point lies above it."""

    of_unit: Ints
    cut_points: dict[str, Floats]

    @classmethod
    def of(cls, sample: Sample, bins: Any) -> Self:
        """Bins by one rule, or by a dict of rules in which columns left out take `"sturges"`.

        A rule is a count of equal-width bins, `"sturges"` for 1 + log2(n) of them, or the cut
        points. `"median"` is the binning whose L1 is the median among random ones (Iacus, King
        and Porro 2011).
        """
        columns = sample.covariates
        if isinstance(bins, str) and bins == "median":
            rules = _median_rules(sample)
        elif isinstance(bins, Mapping):
            rules = ["sturges"] * len(columns.names)
            for name, rule in bins.items():
                if not (positions := columns.find(name)):
                    raise OptionError(
                        f"bins names {name!r}, which is not a covariate. "
                        + suggestion(name, dict.fromkeys(columns.sources))
                    )
                for position in positions:
                    rules[position] = rule
        else:
            rules = [bins] * len(columns.names)
        cuts = [
            _cut_points(column, rule) for column, rule in zip(columns.values.T, rules, strict=True)
        ]
        coded = map(_codes, columns.values.T, cuts)
        return cls(combine_codes(coded, len(sample)), dict(zip(columns.names, cuts, strict=True)))

    def __len__(self) -> int:
        return int(self.of_unit.max()) + 1

    def totals(self, weights: Any) -> Floats:
        """Add up a weight per unit within each bin."""
        return np.asarray(np.bincount(self.of_unit, weights), dtype=np.float64)

    def histograms(self, weights: Floats, treated: Flags) -> tuple[Floats, Floats]:
        """The shares of the treated, and of the controls, in each bin."""
        one, other = self.totals(weights * treated), self.totals(weights * ~treated)
        return one / one.sum(), other / other.sum()

    def overlap(self, treated: Flags) -> Flags:
        """The units whose bins hold both groups."""
        return ((self.totals(treated) > 0) & (self.totals(~treated) > 0))[self.of_unit]


def _cut_points(column: Floats, rule: Any) -> Floats:
    if isinstance(rule, str):
        require_choice("rule for bins", rule, ("sturges",))
        rule = int(np.ceil(np.log2(len(column)) + 1))
    if np.ndim(rule) == 0:
        require_count("A count of bins", rule)
        return np.linspace(column.min(), column.max(), rule + 1)[1:-1]
    try:
        cuts = np.unique(np.asarray(rule, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise OptionError(f"Cut points must be numbers, not {rule!r}.") from error
    if np.isnan(cuts).any():
        raise OptionError(f"Cut points must be numbers, not {rule!r}.")
    return cuts


def _codes(column: Floats, cuts: Floats) -> tuple[Any, int]:
    # A value that is on a cut point up to rounding falls the same way in any units.
    rounding = 4 * EPSILON * max(abs(column.min()), abs(column.max()))
    codes = np.searchsorted(cuts - rounding, column, side="right")
    return codes.astype(np.min_scalar_type(len(cuts))), len(cuts) + 1


def _median_rules(sample: Sample) -> list[Any]:
    """Numbers with few values keep them; each other column draws a count of equal-width bins."""
    values, n_units = sample.covariates.values, len(sample)
    levels = sample.to_balance().levels[: values.shape[1]]
    rules: list[Any] = [(some[1:] + some[:-1]) / 2 for some in levels]
    few = [at for at, some in enumerate(levels) if len(some) <= MOST_DISCRETE_LEVELS]
    # In order of name, so that the order of the columns does not change the draws.
    many = sorted(set(range(len(levels))) - set(few), key=sample.covariates.names.__getitem__)
    fixed = combine_codes((_codes(values[:, at], rules[at]) for at in few), n_units)

    @cache
    def coded(position: int, count: int) -> tuple[Any, int]:
        column = values[:, position].copy()
        return _codes(column, _cut_points(column, count))

    def imbalance(counts: Ints) -> float:
        columns = [(fixed, int(fixed.max()) + 1), *map(coded, many, counts.tolist())]
        bins = Bins(combine_codes(columns, n_units), {})
        return round(l1(*bins.histograms(sample.weights, sample.treated)), 12)

    shape = N_RANDOM_BINNINGS if many else 1, len(many)
    draws = sorted(
        np.random.default_rng(0).integers(FEWEST_BINS, MOST_BINS + 1, shape), key=imbalance
    )
    for position, count in zip(many, draws[len(draws) // 2].tolist(), strict=True):
        rules[position] = count
    return rules
