"""`Match`: a matched sample, whoever made it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fitness import Measure
from fitness.core.covariates import ESTIMANDS, Estimand, effective_size
from fitness.core.matchings import as_matchings
from genmatch.data.cells import Cells
from genmatch.data.columns import as_numbers, first, per_row
from genmatch.data.sample import Sample, require_sample
from genmatch.distance.constraints import locate_pairs, pair_table
from genmatch.distance.metric import Metric
from genmatch.distance.options import MatchOptions
from genmatch.presentation import plots, tables
from genmatch.results.balance import balance_table
from genmatch.results.concerns import concerns_about
from genmatch.results.pairing import Pairing, share_out
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, OptionError, listing
from genmatch_core.options import require_choice

FOCAL_NOUNS = {"ATT": "treated units", "ATC": "controls", "ATE": "units"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Match:
    """A matched sample.

    Attributes
    ----------
    requested_estimand
        What was asked for; `estimand` says what was feasible.
    unit_weights
        A weight for each unit of the sample.
    pairing
        The pairs, in compact form. A matching that is only weights has none.
    reasons
        Why units were dropped, by their position in the sample.
    metric, options, on_support
        How the matching was made, if it was made here.
    optimised
        The built-in measure that a search optimised to find it, if any.
    design, recipe
        The kind of matching, and the options with which `genmatch.rematch` repeats it.
    sets
        Each unit's stratum or matched set, in the designs that have them.
    """

    sample: Sample
    requested_estimand: Estimand
    unit_weights: Floats
    reasons: pd.Series
    pairing: Pairing | None = None
    metric: Metric | None = None
    options: MatchOptions | None = None
    on_support: Flags | None = None
    optimised: Measure | None = None
    design: str = "imported"
    recipe: Mapping[str, Any] | None = None
    sets: Ints | None = None

    @classmethod
    def from_pairs(cls, sample: Sample, pairs: Any, *, estimand: Estimand = "ATT") -> Self:
        """A matching from another tool's pairs of index labels.

        `pairs` is a list of (treated, control), or a DataFrame with the columns `treated`,
        `control` and optionally `weight`. Without weights, a focal unit's matches share its own.
        Given weights are rescaled to the focal units' total.
        """
        require_sample(sample)
        require_choice("estimand", estimand, ESTIMANDS)
        if estimand == "ATE":
            raise OptionError(
                "Pairs do not say which of their units sought the other, which ATE needs. "
                "Use Match.from_weights."
            )
        table = pair_table(pairs, "pairs")
        units = locate_pairs(sample, table["treated"], table["control"])
        for column, found in zip(("treated", "control"), units.T, strict=True):
            if (found < 0).any():
                labels = listing(table[column][found < 0].unique())
                raise DataError(f"These are not {column} units of the sample: {labels}.")
        seekers, partners = units.T if estimand == "ATT" else units.T[::-1]
        if "weight" in table.columns:
            weights = _checked_weights(table["weight"])
        else:
            weights = share_out(seekers, partners, sample.weights)
        if not weights.any():
            raise DataError("pairs must hold at least one pair with a positive weight.")
        # Tests take the total pair weight as the sample size, so its scale must be ours.
        weights = weights * (sample.weights[np.unique(seekers[weights > 0])].sum() / weights.sum())
        # A pair that is listed twice is one pair, of their total weight.
        totals = pd.Series(weights).groupby([seekers, partners]).sum().loc[lambda total: total > 0]
        seekers, partners = (np.array(totals.index.get_level_values(end)) for end in (0, 1))
        cells = Cells.of_single_units(sample.weights)
        pairing = Pairing(cells, seekers, partners, np.array(totals))
        return cls.of_units(sample, pairing.as_seeker + pairing.as_partner, estimand, pairing)

    @classmethod
    def from_weights(cls, sample: Sample, weights: Any, *, estimand: Estimand = "ATT") -> Self:
        """A matching from another tool's weights, which include any sample weights.

        `weights` is a Series by index label, in which rows left out weigh 0, or a number per row.
        """
        require_sample(sample)
        require_choice("estimand", estimand, ESTIMANDS)
        if isinstance(weights, pd.Series):
            _checked_weights(weights.rename("weights"))
            weights = per_row(sample.data, weights, "weights").fillna(0.0)
        by_row = _checked_weights(per_row(sample.data, weights, "weights"))
        if np.delete(by_row, sample.rows).any():
            raise DataError("weights are positive for rows that the sample drops as incomplete.")
        unit_weights = by_row[sample.rows]
        if not (unit_weights[sample.treated].any() and unit_weights[~sample.treated].any()):
            raise DataError("weights must be positive for at least one unit in each group.")
        return cls.of_units(sample, unit_weights, estimand)

    @classmethod
    def of_units(
        cls,
        sample: Sample,
        unit_weights: Floats,
        estimand: Estimand,
        pairing: Pairing | None = None,
        reason: str = "not in the matching",
        design: str = "imported",
    ) -> Self:
        """A matching from checked weights; focal units without any are dropped for `reason`."""
        lost = np.flatnonzero(sample.to_balance(estimand).focal & (unit_weights == 0))
        return cls(
            sample=sample,
            requested_estimand=estimand,
            unit_weights=unit_weights,
            reasons=pd.Series(reason, index=lost, dtype=object),
            pairing=pairing,
            design=design,
        )

    @property
    def pairs(self) -> pd.DataFrame:
        """A row per pair: the `treated` and `control` index labels, and the pair's `weight`."""
        if self.pairing is None:
            raise DataError("This matching has weights but no pairs. Use .weights or .data().")
        listed, ids = (
            as_matchings(*self.pairing.unit_pairs(), self.sample.treated),
            self.sample.ids.to_flat_index(),
        )
        treated, controls = listed.treated, listed.controls
        return pd.DataFrame(
            {"treated": ids[treated.rows], "control": ids[controls.rows], "weight": treated.weights}
        )

    @property
    def weights(self) -> pd.Series:
        """Every row's weight, which is 0 where it is unused."""
        weights = np.zeros(len(self.sample.data))
        weights[self.sample.rows] = self.unit_weights
        return pd.Series(weights, index=self.sample.data.index, name="weight")

    @property
    def dropped(self) -> pd.DataFrame:
        """The `reason` for each row that is incomplete, off the support, or focal but unmatched.

        Units that nobody needed as a match are not listed; their weight is 0.
        """
        sample = self.sample
        of_units = self.reasons.set_axis(sample.rows[self.reasons.index])
        reasons = pd.concat([sample.excluded, of_units]).sort_index()
        return pd.DataFrame({"reason": reasons.to_numpy()}, index=sample.data.index[reasons.index])

    @cached_property
    def n_lost(self) -> int:
        """How many focal units are dropped, incomplete rows included."""
        sample, estimand = self.sample, self.requested_estimand
        n_incomplete = sample.n_excluded_treated * (estimand != "ATC")
        n_incomplete += sample.n_excluded_controls * (estimand != "ATT")
        return n_incomplete + int(sample.to_balance(estimand).focal[self.reasons.index].sum())

    @property
    def estimand(self) -> str:
        """The estimand; `"FSATT"`, `"FSATC"` or `"FSATE"` once focal units are dropped."""
        return f"FS{self.requested_estimand}" if self.n_lost else self.requested_estimand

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
        """What a reader of the result should know: the sample's notices, then any losses."""
        if not self.n_lost:
            return self.sample.notices
        counts = self.dropped["reason"].value_counts()
        return (
            *self.sample.notices,
            f"{self.n_lost} of the {FOCAL_NOUNS[self.requested_estimand]} were dropped, so the "
            f"estimand is the feasible one, {self.estimand}: the effect among those that remain. "
            f"Rows dropped from both groups: {'; '.join(f'{reason} ({n})' for reason, n in counts.items())}.",
        )

    @cached_property
    def concerns(self) -> tuple[str, ...]:
        """Reasons not to trust the matching: poor balance, or weight that rests on a few units."""
        return concerns_about(self.sample.to_balance(self.requested_estimand), self.unit_weights)

    def data(self, weight_column: str = "weight") -> pd.DataFrame:
        """The rows that are used, with all of their columns and their weights."""
        # Renaming silently would let a regression run on body weight instead.
        if weight_column in self.sample.data.columns:
            raise DataError(
                f"The data already have a column {weight_column!r}. Name the matching weights "
                "otherwise, as in .data(weight_column='match_weight')."
            )
        used = self.unit_weights > 0
        rows = self.sample.data.iloc[self.sample.rows[used]]
        return rows.assign(**{weight_column: self.unit_weights[used]})

    def balance(
        self, *, denominator: Any = "focal", ks_simulations: int = 0, seed: int = 0
    ) -> pd.DataFrame:
        """Each balance term's statistics after matching and, as `*_before`, before it.

        Parameters
        ----------
        denominator
            The SMD's: `"focal"` or `"pooled"`. Its value is the column `smd_denominator`.
        ks_simulations, seed
            With a positive count, `p_ks` is simulated, which is right for tied values too.
        """
        return balance_table(
            self.sample.to_balance(self.requested_estimand),
            self.unit_weights,
            self.pairing,
            denominator=denominator,
            ks_simulations=ks_simulations,
            seed=seed,
        )

    def composition(self) -> pd.DataFrame:
        """Who remains against who left: the focal units' means, and their difference in SDs."""
        covariates = self.sample.to_balance(self.requested_estimand)
        table = pd.DataFrame(index=pd.Index(covariates.names, name="covariate"))
        is_used = self.unit_weights > 0
        for label, rows in (("remained", is_used), ("left", ~is_used)):
            weights = covariates.sample_weights * (rows & covariates.focal)
            table[label] = weights @ covariates.values / weights.sum() if weights.any() else np.nan
        return table.assign(smd=(table["remained"] - table["left"]) / covariates.focal_sd)

    def balance_latex(self) -> str:
        """The balance table's main columns, as a LaTeX `tabular`."""
        return tables.to_latex(tables.for_print(self.balance()))

    def balance_markdown(self) -> str:
        """The balance table's main columns, as a Markdown table."""
        return tables.to_markdown(tables.for_print(self.balance()))

    def plot_balance(self, ax: Any = None, *, measure: str = "smd") -> Any:
        """Draw a Love plot of `smd`, `ks` or `hellinger`. Returns the matplotlib axes."""
        return plots.love_plot(self.balance(), measure, ax)

    def plot_distribution(self, covariate: Hashable, ax: Any = None) -> Any:
        """Draw each group's distribution function before and after matching."""
        covariates = self.sample.to_balance(self.requested_estimand)
        return plots.distribution_plot(covariates, self.unit_weights, covariate, ax)

    def _repr_html_(self) -> str:
        return tables.for_notebook(repr(self), tables.for_print(self.balance()))

    def __repr__(self) -> str:
        summary = (
            f"Match({self.estimand}: {self.n_treated} treated and {self.n_controls} controls, "
            f"{len(self.reasons) + len(self.sample.excluded)} rows dropped)"
        )
        return "\n".join([summary, *self.notices, *self.concerns])


def _checked_weights(column: pd.Series) -> Floats:
    weights = as_numbers(column)
    if (wrong := ~(weights >= 0)).any():
        raise DataError(f"Weights must be numbers of at least 0, but {first(column, wrong)}.")
    return weights
