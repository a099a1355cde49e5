"""The last check of a matching: its constraints, against the values that the user gave.

It shares no arithmetic with the encoding or the matcher. A link between two cells stands for all
pairs of their units, so each cell's least and greatest values decide.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genmatch.data.cuts import Cut, cut_numbers, for_cutting, width_number, window_numbers
from genmatch.data.kinds import Kind
from genmatch.data.named import Named, has_finite, look_up
from genmatch.data.rounding import as_decimals
from genmatch.data.sample import Sample
from genmatch.distance.constraints import forbidden_units, named_widths, named_windows
from genmatch.distance.options import MatchOptions
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import EPSILON, Flags, Floats, Ints
from genmatch_core.errors import MatchingError
from genmatch_core.options import as_list


@dataclass(frozen=True)
class Audit:
    """A sample's pairs, and the checks that raise if any of them breaks a constraint."""

    sample: Sample
    pairing: Pairing

    def rules(self, options: MatchOptions) -> None:
        sample, pairing = self.sample, self.pairing
        if not len(pairing.seekers):
            return
        options = options.by_column(sample)
        self.exact([*as_list(options.exact), *sample.exact])
        supported = np.ones(len(sample), dtype=bool)
        for name in as_list(options.common_support or None):
            supported &= self._supported(look_up(sample, name))
            _refuse(~supported & (pairing.unit_weights > 0), f"the common support on {name!r}")
        for option, name, given in named_widths(options):
            named = look_up(sample, name)
            if np.isfinite(width := width_number(named, option, given)):
                counted = supported & has_finite(sample, name)
                for values in _lines(named):
                    scale = self._sd(named, values, counted) if option == "caliper" else 1.0
                    if option == "raw_caliper" and named.is_single:
                        values = as_decimals(values)
                    self._within(values, width * scale, f"the caliper on {name!r}")
        if options.forbidden is not None:
            one, other = pairing.cells.of_unit[forbidden_units(sample, options.forbidden)].T
            n_cells = len(pairing.cells)
            banned = np.append(one * n_cells + other, other * n_cells + one)
            links = pairing.seekers * n_cells + pairing.partners
            _refuse(np.isin(links, banned), "forbidden pairs")
        for name, window in named_windows(options):
            ends = window_numbers(named := look_up(sample, name), window)
            for values in _lines(named) if ends != (-np.inf, np.inf) else ():
                values = as_decimals(values) if named.is_single else values
                self._between(values, *ends, f"the caliper on {name!r}")
        for name in as_list(options.differ):
            self._differ(look_up(sample, name))
        if options.min_matches is not None:
            counts = np.bincount(pairing.seekers, pairing.cells.counts[pairing.partners])
            most = np.inf if options.replace else options.n_matches
            broken = (counts < options.min_matches) | (counts > most)
            _refuse(broken[pairing.seekers], "the number of matches")
        if not options.replace:
            _refuse(np.array(pairing.reuses_matches), "the rule against reuse")

    def exact(self, names: Iterable[Hashable]) -> None:
        for name in names:
            named = look_up(self.sample, name)
            for values in _lines(named) if named.variable is None else [named.variable.values]:
                self._within(pd.factorize(values)[0] * 1.0, 0.0, f"exact matching on {name!r}")

    def bins(self, rules: Mapping[str, int | Sequence[Cut] | Floats]) -> None:
        for name, rule in rules.items():
            named, constraint = look_up(self.sample, name), f"the bins of {name!r}"
            if named.kind == Kind.ID or (rule == 1 if isinstance(rule, int) else not len(rule)):
                continue
            # The range over which a term is cut includes the values of filled rows.
            whole = self.sample.covariates.values[:, self.sample.covariates.find(name)[0]]
            (values,) = _lines(named)
            if named.unknown.all():
                continue
            if isinstance(rule, int):
                span = float(np.ptp(values[~named.unknown] if named.variable else whole))
                self._within(values, span / rule, constraint, noise=16 * EPSILON * span)
                continue
            if named.kind == Kind.DATE:
                values = values + whole[np.nanargmin(values)]
            cuts = cut_numbers(named, values, rule)
            values = for_cutting(named, values)
            on_or_above = np.searchsorted(cuts * (1 - 4 * EPSILON * np.sign(cuts)), values, "right")
            self._within(np.where(named.unknown, np.nan, on_or_above), 0.0, constraint)

    def set_sizes(self, min_controls: int, max_controls: float, max_treated: float) -> None:
        sets, treated = self.pairing.sets, self.sample.treated
        n_treated, n_controls = (
            np.unique(sets[group & (sets >= 0)], return_counts=True)[1]
            for group in (treated, ~treated)
        )
        is_too_large = (n_controls > max_controls) | (n_treated > max_treated)
        _refuse(is_too_large | (n_controls < min_controls), "the limits on a set's size")

    def finite(self, distances: Floats) -> None:
        _refuse(np.isinf(distances), "the pairs that the distance forbids")

    def intervals(self, scores: Floats) -> None:
        by_set = pd.Series(scores).groupby(self.pairing.sets).agg(["min", "max"])
        lows, highs = by_set.drop(-1, errors="ignore").sort_values("min").to_numpy().T
        _refuse(lows[1:] <= highs[:-1], "the subclasses of the score")

    def _within(self, values: Floats, width: float, constraint: str, noise: float = 0.0) -> None:
        reach = width + noise + 1e-8 * width
        self._between(values, -reach, reach, constraint)

    def _between(self, values: Floats, low: float, high: float, constraint: str) -> None:
        """The match's value less the focal unit's lies between two ends, or both are missing."""
        if (unknown := np.isnan(values)).any():
            self._between(unknown * 1.0, 0.0, 0.0, constraint)
        cells, pairing = self.pairing.cells, self.pairing
        least, greatest = np.full((2, len(cells)), np.nan)
        np.fmin.at(least, cells.of_unit, values)
        np.fmax.at(greatest, cells.of_unit, values)
        for of_seeker, of_match in ((least, greatest), (greatest, least)):
            start, end = of_seeker[pairing.seekers], of_match[pairing.partners]
            gaps, slack = end - start, 8 * EPSILON * np.maximum(np.abs(start), np.abs(end))
            _refuse((gaps < low - slack) | (gaps > high + slack), constraint)

    def _differ(self, named: Named) -> None:
        from scipy.sparse import csr_array

        pairing = self.pairing
        columns = _lines(named) if named.variable is None else [named.variable.values.array]
        table = pd.DataFrame(dict(enumerate(columns)))
        levels = table.groupby(list(table), dropna=False, observed=True, sort=False).ngroup()
        holds = csr_array((np.ones(len(levels)), (pairing.cells.of_unit, levels)))
        shared = holds[pairing.seekers] * holds[pairing.partners]
        _refuse(shared.data > 0, f"the rule that {named.name!r} must differ")

    def _sd(self, named: Named, values: Floats, counted: Flags) -> float:
        """The SD, with unknown values at the mean."""
        if named.unknown.all() or not counted.any():
            return 0.0
        values = np.where(np.isnan(values), np.nanmean(values), values)[counted]
        weights = self.sample.weights[counted]
        deviations = values - values[0]
        deviations -= np.average(deviations, weights=weights)
        return float(np.sqrt(np.average(deviations**2, weights=weights)))

    def _supported(self, named: Named) -> Flags:
        inside = np.ones(len(self.sample), dtype=bool)
        for group in (self.sample.treated, ~self.sample.treated):
            if named.variable is not None and named.is_unordered:
                codes = pd.factorize(named.variable.values)[0]
                inside &= np.isin(codes, codes[group])
                continue
            for values in _lines(named):
                known = values[group & ~named.unknown]
                low, high = known.min(initial=np.inf), known.max(initial=-np.inf)
                meets_gap = named.unknown & named.unknown[group].any()
                inside &= meets_gap | ((values >= low) & (values <= high))
        return inside


def audit_shares(margins: Iterable[Ints], weights: Floats, treated: Flags) -> None:
    """Each class of each margin must have the same share of both groups' weights."""
    signed = weights / np.where(treated, weights @ treated, -(weights @ ~treated))
    for classes in margins:
        _refuse(np.abs(np.bincount(classes, signed)) > 1e-8, "the equal shares of exact strata")


def _lines(named: Named) -> Iterator[Floats]:
    """The user's values as numbers, NaN where unknown. A term or a score has only its columns."""
    if named.variable is None:
        assert named.encoded is not None
        yield from np.where(named.unknown, np.nan, named.encoded.T)
        return
    values = named.variable.values
    if named.kind == Kind.ORDERED:
        values = values.cat.codes.where(values.notna())
    elif named.kind == Kind.DATE:
        values = (values - values.min()) / np.timedelta64(1, "D")
    elif named.kind == Kind.DURATION:
        values = values / np.timedelta64(1, "D")
    yield values.to_numpy(dtype=np.float64, na_value=np.nan)


def _refuse(broken: Flags, constraint: str) -> None:
    if broken.any():
        raise MatchingError(
            f"The matching breaks {constraint}, so it is not returned. This is a fault in "
            "genmatch, or in a design added to it. Please report it."
        )
