"""`Match`: a matched sample, whoever made it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol, Self

import numpy as np
import pandas as pd

from fitness.toolkit import Estimand, as_matchings, effective_size
from genmatch.data.cells import Cells
from genmatch.data.columns import as_numbers, per_row, require_rows
from genmatch.data.derived import require_whole_pool, under
from genmatch.data.labels import Labels
from genmatch.data.own_weights import pair_factors
from genmatch.data.sample import Sample, require_sample
from genmatch.distance.constraints import locate_pairs, pair_table
from genmatch.distance.metric import Metric
from genmatch.distance.options import LabelPairs
from genmatch.distance.table import entries
from genmatch.presentation import plots, tables
from genmatch.presentation.drawing import Axes
from genmatch.results.audit import audit_shares
from genmatch.results.balance import balance_table
from genmatch.results.characteristics import Groups, table_one
from genmatch.results.concerns import concerns_about
from genmatch.results.design import Design, Imported, fitting_estimand
from genmatch.results.overlap import overlap_concerns, overlap_scores, overlap_table
from genmatch.results.pairing import Pairing, share_out
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError, listing, warn
from genmatch_core.options import strict

FOCAL_NOUNS = {"ATT": "treated units", "ATC": "controls", "ATE": "units", "ATO": "units"}


class WeightedSample(ABC):
    """What a `Match` and matched arms share: a weight for each unit, and why some were dropped."""

    sample: Sample
    unit_weights: Floats
    reasons: pd.Series

    @property
    @abstractmethod
    def requested_estimand(self) -> Estimand: ...

    @property
    @abstractmethod
    def _table_groups(self) -> Groups: ...

    @abstractmethod
    def balance(self) -> pd.DataFrame: ...

    @property
    def weights(self) -> pd.Series:
        """Every row's weight, which is 0 where it is unused."""
        weights = np.zeros(len(self.sample.data))
        weights[self.sample.rows] = self.unit_weights
        return pd.Series(weights, index=self.sample.data.index, name="weight")

    @property
    def dropped(self) -> pd.DataFrame:
        """The `reason` for each row that is incomplete, off the support, or focal but unmatched.

        Units that nobody needed as a match are not listed; their weight is 0. Among arms, a unit
        that has left the target may still be the match of another, and so have weight.
        """
        reasons = self._row_reasons
        return pd.DataFrame({"reason": reasons.to_numpy()}, self.sample.data.index[reasons.index])

    @property
    def _row_reasons(self) -> pd.Series:
        of_units = self.reasons.set_axis(self.sample.rows[self.reasons.index])
        return pd.concat([self.sample.excluded, of_units]).sort_index()

    @cached_property
    def n_lost(self) -> int:
        """How many focal units are dropped, incomplete rows included."""
        sample, treated = self.sample, self.sample.treated[self.reasons.index]
        n_treated = sample.n_excluded_treated + int(treated.sum())
        n_controls = sample.n_excluded_controls + int((~treated).sum())
        by_group = {"ATT": n_treated, "ATC": n_controls}
        return by_group.get(self.requested_estimand, n_treated + n_controls)

    @strict
    def table_one(
        self,
        *,
        labels: Labels | None = None,
        extra: Hashable | Iterable[Hashable] = None,
        denominator: Literal["focal", "pooled"] = "focal",
    ) -> pd.DataFrame:
        """A paper's Table 1: n (%) or mean (SD) in each group, and SMDs, before and after matching.

        Each n counts units once, whatever their weights. Percentages, means and SDs are weighted.

        Parameters
        ----------
        labels
            What to show for a column, a term or a level, in addition to the sample's own labels.
        extra, denominator
            As in `balance`.

        Returns
        -------
        pandas.DataFrame
            Rows by variable and level. The SMDs are numbers, and the other cells text. Arms have
            a column each, as in `"low before"`, and the `"Largest SMD"` between two of them.
            `attrs["note"]` is its footnote, which `genmatch.to_latex` and the like print.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> table = genmatch.match(sample).table_one(labels={"educ": "Years of school"})
        >>> table.loc[("Years of school", "mean (SD)"), "Treated after"]
        '10.35 (2.01)'
        """
        groups = self._table_groups
        return table_one(self.sample, groups, self.unit_weights, labels, extra, denominator)

    @strict
    def plot_balance(
        self, ax: "Axes | None" = None, *, measure: Literal["smd", "ks", "hellinger"] = "smd"
    ) -> "Axes":
        """Draw a Love plot: each balance term's `measure`, before and after matching."""
        return plots.love_plot(self.balance(), measure, self.sample.labels, ax)

    def _repr_html_(self) -> str:
        return tables.for_notebook(repr(self), tables.for_print(self.balance()))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Match(WeightedSample):
    """A matched sample.

    Parameters
    ----------
    sample
        The units that were matched.
    design
        How they were matched. `genmatch.rematch` applies it to another sample.
    unit_weights
        A weight for each unit of the sample; `weights` has them by index label.
    reasons
        Why units were dropped, by their position in the sample; `dropped` has them by label.
    pairing
        The pairs in compact form, or None for a matching that is only weights.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> matched = genmatch.match(sample)
    >>> matched.estimand, matched.n_treated, list(matched.pairs.columns)
    ('ATT', 185, ['treated', 'control', 'weight'])
    """

    sample: Sample
    design: Design
    unit_weights: Floats
    reasons: pd.Series
    pairing: Pairing | None

    def __post_init__(self) -> None:
        design, pairing, sample = self.design, self.pairing, self.sample
        require_whole_pool(sample, design.estimand)
        design.confirm(self)
        # Sets give the groups equal shares by construction, until they are tilted.
        is_evident = design.has_sets and (pairing is None or pairing.tilts is None)
        if sample.conventions.exact_shares and not is_evident:
            audit_shares(design.margins(sample), self.unit_weights, sample.treated)

    @classmethod
    @strict
    def from_pairs(cls, sample: Sample, pairs: LabelPairs, *, estimand: Estimand = "ATT") -> Self:
        """A matching from another tool's pairs.

        Parameters
        ----------
        sample
            The units that were matched.
        pairs
            A list of (treated, control) index labels, or a DataFrame with the columns `treated`,
            `control` and optionally `weight`. Without weights, a focal unit's matches share its
            own. Given weights are rescaled to the focal units' total.
        estimand
            `"ATT"` if the treated sought the controls, or `"ATC"`.

        Returns
        -------
        Match
            The matching, in which focal units without a pair are dropped.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> genmatch.Match.from_pairs(sample, [(0, 200), (1, 300)]).estimand
        'FSATT'
        """
        require_sample(sample)
        design = Imported(estimand=estimand)
        if estimand not in ("ATT", "ATC"):
            raise OptionError(
                f"Pairs do not say which of their units sought the other, which {estimand} needs. Give the "
                "matching's weights, with ", Option("weights", python="Match.from_weights"), ".",
            )  # fmt: skip
        table = pair_table(pairs, "pairs")
        units = locate_pairs(sample, table["treated"], table["control"])
        for column, found in zip(("treated", "control"), units.T, strict=True):
            if (found < 0).any():
                labels = listing(table[column][found < 0].unique())
                raise DataError(f"These are not {column} units of the sample: {labels}.")
        seekers, partners = units.T if estimand == "ATT" else units.T[::-1]
        weights = _checked_weights(table["weight"]) if "weight" in table.columns else None
        return cls.of_pairs(sample, design, seekers, partners, weights)

    @classmethod
    @strict
    def from_weights(
        cls,
        sample: Sample,
        weights: pd.Series | Sequence[float] | np.ndarray,
        *,
        estimand: Estimand | Literal["ATO"] | None = None,
    ) -> Self:
        """A matching from another tool's weights.

        Parameters
        ----------
        sample
            The units that were matched.
        weights
            A Series by index label, in which rows left out weigh 0, or a number per row. They
            include any sample weights.
        estimand
            Whose effect the weights are for: `"ATT"`, `"ATC"` or `"ATE"`, by default the first
            that they fit; or `"ATO"` for overlap weights. Weights that fit none are refused.

        Returns
        -------
        Match
            A matching without pairs.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> genmatch.Match.from_weights(sample, genmatch.match(sample).weights).n_treated
        185
        """
        require_sample(sample)
        if isinstance(weights, pd.Series):
            _checked_weights(weights.rename("weights"))
            weights = per_row(sample.data, weights, "weights").fillna(0.0)
        by_row = _checked_weights(per_row(sample.data, weights, "weights"))
        if np.delete(by_row, sample.rows).any():
            raise DataError("weights are positive for rows that the sample drops as incomplete.")
        given = cls.of_units(sample, Imported(estimand=estimand or "ATT"), by_row[sample.rows])  # type: ignore[arg-type]
        if estimand == "ATO":
            return given
        design = Imported(estimand=fitting_estimand(sample, given.unit_weights, estimand))
        return cls.of_units(sample, design, given.unit_weights)

    @classmethod
    def of_units(
        cls,
        sample: Sample,
        design: Design,
        unit_weights: Floats,
        pairing: Pairing | None = None,
        reason: str = "not in the matching",
    ) -> Self:
        """What a design returns when it has a weight for each unit.

        Parameters
        ----------
        sample, design, unit_weights, pairing
            As in `Match`.
        reason
            Why the focal units without weight are dropped.

        Returns
        -------
        Match
            The design's matching.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> matched = genmatch.match(sample)
        >>> genmatch.Match.of_units(sample, matched.design, matched.unit_weights).n_treated
        185
        """
        weights, treated = np.asarray(unit_weights, dtype=np.float64), sample.treated
        if weights.shape != treated.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise DataError(f"A matching needs {len(sample)} weights of at least 0, one per unit.")
        if not (weights[treated].any() and weights[~treated].any()):
            raise DataError("weights must be positive for at least one unit in each group.")
        focal = design.is_for_overlap or sample.to_balance(design.estimand).focal
        lost = np.flatnonzero(focal & (weights == 0))
        reasons = pd.Series(reason, index=lost, dtype=object)
        return cls(
            sample=sample, design=design, unit_weights=weights, reasons=reasons, pairing=pairing
        )

    @classmethod
    def of_pairs(
        cls,
        sample: Sample,
        design: Design,
        seekers: Ints | Sequence[int],
        partners: Ints | Sequence[int],
        weights: Floats | Sequence[float] | None = None,
    ) -> Self:
        """What a design returns when it has pairs.

        Parameters
        ----------
        sample, design
            As in `Match`.
        seekers, partners
            The positions in the sample of each pair's focal unit, and of its match.
        weights
            Each pair's weight, on any scale. By default a focal unit's matches share its own.

        Returns
        -------
        Match
            The design's matching.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> matched = genmatch.match(sample)
        >>> len(genmatch.Match.of_pairs(sample, matched.design, [0, 1], [200, 300]).pairs)
        2
        """
        seekers, partners = np.asarray(seekers, np.int64), np.asarray(partners, np.int64)
        ends = np.append(seekers, partners)
        if seekers.shape != partners.shape or not ((ends >= 0) & (ends < len(sample))).all():
            raise DataError(f"Each pair needs two positions from 0 to {len(sample) - 1}.")
        is_focal = sample.to_balance(design.estimand).focal[seekers]
        if not (is_focal & (sample.treated[seekers] != sample.treated[partners])).all():
            raise DataError("Each pair needs a focal unit first, and then one of the other group.")
        weights = share_out(seekers, partners, sample.weights) if weights is None else weights
        weights = np.asarray(weights, np.float64)
        if weights.shape != seekers.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise DataError(f"Each of the {len(seekers)} pairs needs a finite weight of 0 or more.")
        if not weights.any():
            raise DataError("pairs must hold at least one pair with a positive weight.")
        # Tests take the total pair weight as the sample size, so its scale must be ours.
        weights = weights * (sample.weights[np.unique(seekers[weights > 0])].sum() / weights.sum())
        # A pair that is listed twice is one pair, of their total weight.
        totals = pd.Series(weights).groupby([seekers, partners]).sum().loc[lambda total: total > 0]
        seekers, partners = (np.array(totals.index.get_level_values(end)) for end in (0, 1))
        units, strata = Cells.of_single_units(sample.weights), design.strata(sample)
        pairing = Pairing(units, seekers, partners, np.array(totals))
        factors = pair_factors(sample, design.estimand, strata, design.matches_on_score)
        pairing = with_exact_shares(pairing.tilted(factors, sample.treated), sample, design)
        return cls.of_units(sample, design, pairing.unit_weights, pairing)

    @property
    def requested_estimand(self) -> Estimand:
        """What was asked for; `estimand` says what was feasible. For the ATO it is `"ATE"`."""
        return "ATE" if self.design.is_for_overlap else self.design.estimand

    @property
    def _table_groups(self) -> Groups:
        treated, estimand = self.sample.treated, self.requested_estimand
        focal = {"ATT": treated, "ATC": ~treated}.get(estimand)
        name = "treated units'" if estimand == "ATT" else "controls'"
        return Groups({"Treated": treated, "Controls": ~treated}, focal, name, is_signed=True)

    @cached_property
    def metric(self) -> Metric:
        """The design's distance, on this sample."""
        return self.design.metric(self.sample)

    @property
    def pairs(self) -> pd.DataFrame:
        """A row per pair: the `treated` and `control` index labels, and the pair's `weight`.

        That is the focal unit's sample weight, shared among its matches. Under sample weights a
        match's entry in `weights` counts its own as well, and so is not the sum over its pairs.
        """
        listed = as_matchings(*self._unit_pairs(), self.sample.treated)
        ids = self.sample.ids.to_flat_index()
        treated, controls = listed.treated, listed.controls
        return pd.DataFrame(
            {"treated": ids[treated.rows], "control": ids[controls.rows], "weight": treated.weights}
        )

    @property
    def distances(self) -> pd.Series:
        """The distance within each row of `pairs`, not squared, in the design's own metric.

        On a score it is the difference in probability. A design without a metric has Mahalanobis's.
        """
        return pd.Series(self._distances, name="distance", copy=True)

    @cached_property
    def _distances(self) -> Floats:
        seekers, partners, _ = self._unit_pairs()
        if (table := self.design.table(self.sample)) is not None:
            return entries(table, self.sample.treated, seekers, partners)
        axes = self.design.coordinates(self.sample).T
        return np.sqrt(sum((axis[seekers] - axis[partners]) ** 2 for axis in axes))

    def _unit_pairs(self) -> tuple[Ints, Ints, Floats]:
        if self.pairing is None:
            raise DataError("This matching has weights but no pairs. Use .weights or .data().")
        return self.pairing.unit_pairs()

    @property
    def estimand(self) -> str:
        """The estimand; `"FSATT"`, `"FSATC"` or `"FSATE"` once focal units are dropped."""
        return f"FS{self.design.estimand}" if self.n_lost else self.design.estimand

    @property
    def n_treated(self) -> int:
        """How many treated units are used."""
        return int(np.count_nonzero(self.unit_weights[self.sample.treated]))

    @property
    def n_controls(self) -> int:
        """How many controls are used."""
        return int(np.count_nonzero(self.unit_weights[~self.sample.treated]))

    @property
    def effective_sizes(self) -> tuple[float, float]:
        """(Σw)²/Σw² of the treated and of the controls."""
        weights, treated = self.unit_weights, self.sample.treated
        return effective_size(weights[treated]), effective_size(weights[~treated])

    @property
    def notices(self) -> tuple[str, ...]:
        """What a reader of the result should know: the sample's notices, the design's, and losses."""
        notices = (*self.sample.notices, *self.design.notices(self))
        if not self.n_lost:
            return notices
        return (
            *notices,
            f"{self.n_lost} of the {FOCAL_NOUNS[self.requested_estimand]} were dropped, so the "
            f"estimand is the feasible one, {self.estimand}: the effect among those that remain. "
            f"Rows dropped from both groups: {counted(self._row_reasons)}.",
        )

    @cached_property
    def concerns(self) -> tuple[str, ...]:
        """Reasons not to trust the matching: poor balance or overlap, or weight on a few units."""
        sample, estimand, weights = self.sample, self.requested_estimand, self.unit_weights
        lacking = [] if self.design.is_for_overlap else overlap_concerns(sample, estimand, weights)
        return (*concerns_about(sample.to_balance(estimand), weights), *lacking)

    @strict
    def data(self, weight_column: str = "weight", *, set_column: str | None = None) -> pd.DataFrame:
        """The rows that are used, with all of their columns, their weights and any matched sets.

        Parameters
        ----------
        weight_column
            The name of the new column, which the data must not have already.
        set_column
            The same for the sets' numbers, from 1, which are given where no unit can be in two
            sets. By default it is `"set"`, or `"match_set"` if that is taken.

        Returns
        -------
        pandas.DataFrame
            The matched rows, under their own index labels.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> int(genmatch.match(sample).data().query("treat == 0")["weight"].sum().round())
        185
        """
        used = self.unit_weights > 0
        rows = self.sample.data.iloc[self.sample.rows[used]]
        rows = with_weight_column(rows, weight_column, self.unit_weights[used])
        if (sets := disjoint_sets(self)) is None:
            if set_column is not None:
                raise OptionError(
                    Option("set_column"), " needs disjoint sets, as ATT or ATC with ",
                    Option("replace", False), " gives, or full matching, or strata.",
                )  # fmt: skip
            return rows
        if set_column in rows.columns and set_column is not None:
            taken = f"There is already a column {set_column!r}."
            raise DataError(f"{taken} Choose another ", Option("set_column"), ".")
        name = set_column or "set"
        while name in rows.columns:
            name = f"match_{name}"
        if set_column is None and name != "set":
            warn(
                f"There is already a column 'set', so the matched sets are in {name!r}. Choose ",
                "their name with ", Option("set_column"), ".",
            )  # fmt: skip
        return rows.assign(**{name: pd.factorize(sets[used])[0] + 1})

    @strict
    def balance(
        self,
        *,
        extra: Hashable | Iterable[Hashable] = None,
        denominator: Literal["focal", "pooled"] = "focal",
        ks_simulations: int = 0,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Each balance term's statistics after matching and, as `*_before`, before it.

        Parameters
        ----------
        extra
            Further columns or formula terms to check, which the matching never saw. A number with
            missing values is compared on the observed ones, above a row for the share missing.
            Name only what was fixed before treatment: a difference in an outcome is no imbalance.
        denominator
            The SMD's: `"focal"` or `"pooled"`. Its value is the column `smd_denominator`.
        ks_simulations, seed
            With a positive count, `p_ks` is simulated, which is right for tied values too.

        Returns
        -------
        pandas.DataFrame
            A row per balance term.

        Examples
        --------
        >>> import genmatch
        >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
        >>> genmatch.match(sample).balance().loc["educ", ["smd_before", "smd"]].round(2).tolist()
        [0.13, 0.03]
        """
        return balance_table(self, extra, denominator, ks_simulations, seed)

    def overlap(self) -> pd.DataFrame:
        """The levels and ranges in which focal units have no counterpart in the other group.

        Each row has the `group`, its units there (`n`, `n_kept` by this matching, and their
        `share`), and whether that `matters`. No matching that keeps every focal unit balances the
        column better than `least_smd` and `least_ks`.
        """
        return overlap_table(self.sample, self.requested_estimand, self.unit_weights)

    def composition(self) -> pd.DataFrame:
        """By balance term, the means of the focal units that `remained` and `left`, and their `smd`.

        The last two are NaN if nobody was dropped.
        """
        covariates = self.sample.to_balance(self.requested_estimand)
        table = pd.DataFrame(index=pd.Index(covariates.names, name="covariate"))
        is_used = self.unit_weights > 0
        for label, rows in (("remained", is_used), ("left", ~is_used)):
            weights = covariates.sample_weights * (rows & covariates.focal)
            table[label] = weights @ covariates.values / weights.sum() if weights.any() else np.nan
        return table.assign(smd=(table["remained"] - table["left"]) / covariates.focal_sd)

    def balance_latex(self) -> str:
        """The balance table's main columns, as a LaTeX `tabular` that needs no package."""
        return tables.to_latex(tables.for_print(self.balance()))

    def balance_markdown(self) -> str:
        """The balance table's main columns, as a Markdown pipe table."""
        return tables.to_markdown(tables.for_print(self.balance()))

    @strict
    def plot_distribution(self, covariate: Hashable, ax: "Axes | None" = None) -> "Axes":
        """Draw each group's distribution function, or bars for 0/1, before and after matching.

        `covariate` is a balance term, as the balance table names it.
        """
        covariates = self.sample.to_balance(self.requested_estimand)
        labels = self.sample.labels
        return plots.distribution_plot(covariates, self.unit_weights, covariate, labels, ax)

    @strict
    def plot_overlap(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each group's propensity scores before and after matching.

        A logit is fitted if the sample has no score. If the covariates separate the groups
        perfectly, the plot says so.
        """
        sample, scores = self.sample, overlap_scores(self.sample)
        return plots.overlap_plot(scores, sample.treated, sample.weights, self.unit_weights, ax)

    def __repr__(self) -> str:
        summary = (
            f"Match({self.estimand}: {self.n_treated} treated and {self.n_controls} controls, "
            f"{len(self._row_reasons)} rows dropped; {self.sample._contrast})"
        )
        return "\n".join([summary, *self.notices, *self.concerns])


class HoldsMatch(Protocol):
    """A result with a matching in it, such as a search's."""

    @property
    def match(self) -> Match: ...


Matched = Match | HoldsMatch


def as_match(result: Matched) -> Match:
    """A matching itself, or the one that a result holds."""
    if hasattr(result, "arms"):
        raise DataError(
            "This takes one matching of two groups. Matched arms have their own .effects(), "
            ".estimate() and .balance(), and each arm's matching is in .matches."
        )
    matched = getattr(result, "match", result)
    if not isinstance(matched, Match):
        raise DataError(
            f"Expected a Match or a search's result, not a {type(result).__name__}. Another tool's "
            "pairs or weights become one through genmatch.Match.from_pairs or from_weights."
        )
    return matched


def counted(reasons: pd.Series) -> str:
    return "; ".join(f"{reason} ({n})" for reason, n in reasons.value_counts().items())


def with_weight_column(rows: pd.DataFrame, name: str, weights: Floats) -> pd.DataFrame:
    # Renaming silently would let a regression run on body weight instead.
    if name in rows.columns:
        fault = f"The data already have a column {name!r}."
        other = Option("weight_column", "match_weight")
        raise DataError(fault, " Name the matching weights otherwise, as in ", other, ".")
    return rows.assign(**{name: weights})


def size_of_matches(matched: Match) -> float:
    """The effective size of the group that supplies the matches; for ATE, the sum of both."""
    treated, controls = matched.effective_sizes
    return {"ATT": controls, "ATC": treated, "ATE": treated + controls}[matched.requested_estimand]


def disjoint_sets(matched: Match) -> Ints | None:
    """Each unit's matched set, unless a unit was free to be in several."""
    design, pairing = matched.design, matched.pairing
    if pairing is None:
        return None
    # For ATE a unit is in the set that it sought, and in those of others.
    overlap = design.estimand == "ATE" or design.may_reuse(pairing)
    return pairing.sets if design.has_sets or not overlap else None


def with_exact_shares(pairing: Pairing, sample: Sample, design: Design) -> Pairing:
    """Tilted pairs, rescaled so that what the design matches exactly is balanced exactly."""
    if pairing.tilts is None or not sample.conventions.exact_shares:
        return pairing
    return pairing.keeping_shares(design.margins(sample), sample.treated)


def mended(matched: Match) -> Match:
    """A matching from before exact strata kept their totals, with its pairs weighed as today."""
    sample = under(matched.sample, replace(matched.sample.conventions, exact_shares=True))
    pairing = matched.pairing and with_exact_shares(matched.pairing, sample, matched.design)
    if pairing is None or np.allclose(pairing.unit_weights, matched.pairing.unit_weights):  # type: ignore[union-attr]
        return replace(matched, sample=sample)
    warn(
        "The stored matching's sample weights gave the groups unequal shares of its exact strata. "
        "Its pairs are kept and its weights are corrected, so its balance and effect change."
    )
    return replace(matched, sample=sample, pairing=pairing, unit_weights=pairing.unit_weights)


def announced(matched: Match) -> Match:
    """Warn if matching lost focal units, which changes the estimand."""
    if matched.sample.to_balance(matched.requested_estimand).focal[matched.reasons.index].any():
        warn(matched.notices[-1])
    return matched


def _checked_weights(column: pd.Series) -> Floats:
    weights = as_numbers(column)
    require_rows(column, ~(weights >= 0), "Weights must be numbers of at least 0")
    return weights
