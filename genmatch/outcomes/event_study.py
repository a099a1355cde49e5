"""`event_study`: a panel's effects, by the number of periods since treatment started."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import cast

import numpy as np
import pandas as pd

from genmatch.data.columns import as_numbers
from genmatch.data.expressions import Source, column_in, columns_of, name_of
from genmatch.data.timing import Panel
from genmatch.inference.adjustment import weighted_means
from genmatch.inference.analysis import Readers, analyse
from genmatch.inference.effect import Effect, Estimates
from genmatch.inference.findings import Findings, joint_p_value
from genmatch.inference.groups import MatchedGroups, Matchings, datasets_of
from genmatch.inference.omitted import Sensitivity, sensitivities
from genmatch.inference.options import BiasAdjust, EstimateOptions
from genmatch.inference.outcome import in_range
from genmatch.inference.subgroups import By, listed
from genmatch.outcomes.column import Column
from genmatch.presentation.drawing import BLUE, GREY, Axes, axes, literal
from genmatch.presentation.tables import for_notebook, of_estimates
from genmatch.results.design import in_words
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import as_list, require_count, strict
from genmatch_core.progress import showing

SHOWN = ["estimate", "se", "low", "high", "p_value", "restart_sd"]
# By default there are this many leads before the lags, and this many from the start on.
N_PLACEBOS, N_LATER = 2, 4
# Columns whose ranks correlate this closely are one quantity on two scales, but for rounding.
SAME_RANKS, MOST_RANKED = 0.9999, 50_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EventStudy:
    """The effects of starting treatment, by lead. Lead 0 is the first treated period.

    Parameters
    ----------
    outcome, table
        By `lead`: `estimate`, `se`, `low`, `high` and `p_value`; the `n_treated` and `n_controls`
        that are compared, which count unit-periods (in the first of any imputations); and
        `matched_on`, which marks a difference that is no evidence.
    pretrend_p
        The p-value that all placebo leads that were not matched on are 0; NaN if there are none.
    effects, bounds
        Each lead's `Effect`, but for those that were matched on; and from 0 on, its `Sensitivity`.
    subgroups, concerns
        The same within any subgroups, with a `table`; and the matching's and each lead's concerns.

    Examples
    --------
    >>> import genmatch, pandas as pd
    >>> long = pd.DataFrame([dict(id=i // 2, t=i % 2, d=i % 8 == 1, y=i**2 % 11) for i in range(80)])
    >>> panel = genmatch.Sample.from_panel(long, unit="id", time="t", treatment="d", covariates=["y"])
    >>> genmatch.event_study(genmatch.match(panel), "y").table["matched_on"].to_dict()
    {-1: True, 0: False}
    """

    outcome: Hashable
    table: pd.DataFrame
    pretrend_p: float
    effects: dict[int, Effect]
    bounds: dict[int, Sensitivity]
    subgroups: Estimates | None
    concerns: tuple[str, ...]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each lead's effect and interval. Leads that were matched on are hollow."""
        ax, table = axes(ax), self.table
        free, fixed = table[~table["matched_on"]], table[table["matched_on"]]
        ax.vlines(free.index, free["low"], free["high"], color=BLUE)
        ax.plot(free.index, free["estimate"], "o", color=BLUE, label="Estimate")
        ax.plot(fixed.index, fixed["estimate"], "o", c=GREY, fillstyle="none", label="Matched on")
        ax.axhline(0, color=GREY, linewidth=1)
        ax.axvline(-0.5, color=GREY, linestyle=":", linewidth=1)
        ax.locator_params("x", integer=True)
        ax.set(xlabel="Periods since the start", ylabel=literal(f"Effect on {self.outcome}"))
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
        return ax

    @property
    def _title(self) -> str:
        return f"Effects on {self.outcome}, by lead. Placebo test: p = {self.pretrend_p:.3g}."

    def _repr_html_(self) -> str:
        level = next(iter(self.effects.values())).level
        shown = of_estimates(self.table, level).join(self.table.loc[:, "n_treated":])
        return for_notebook("\n".join([self._title, *self.concerns]), shown)

    def __repr__(self) -> str:
        return "\n".join([self._title, self.table.to_string(), *self.concerns])


@strict
@showing("Estimating the effects by lead")
def event_study(
    matched: Matchings,
    outcome: Source,
    *,
    leads: int | Iterable[int] | None = None,
    by: By = None,
    bias_adjust: BiasAdjust = None,
    level: float = 0.95,
    seed: int = 0,
) -> EventStudy:
    """Compare the change in an outcome since the last period before treatment, by lead.

    At each lead, the controls that have started treatment by then leave, as do units that are not
    observed then. Units that stop treatment stay, so effects are those of starting it.
    Errors are clustered by unit.

    Parameters
    ----------
    matched
        A matching of a sample from `Sample.from_panel`, or a list with one for each imputation.
    outcome
        A column, Series or expression of the long data.
    leads
        Periods since treatment started, of which the negative ones are placebos. By default they
        run from two before the lags up to 3, as far as the data go.
    by
        Subgroups, as in `effects`, from the columns of the sample.
    bias_adjust, level, seed
        As in `estimate`.

    Returns
    -------
    EventStudy
        The effects by lead, and a joint test of the placebos.

    Examples
    --------
    >>> import genmatch, pandas as pd
    >>> long = pd.wide_to_long(genmatch.datasets.lalonde().reset_index(), "re", "index", "year")
    >>> long = long.reset_index().eval("wave = year.rank(method='dense')\\ntrained = treat * (year > 75)")
    >>> panel = genmatch.Sample.from_panel(
    ...     long, unit="index", time="wave", treatment="trained", covariates=["age", "re"])
    >>> genmatch.event_study(genmatch.match(panel), "re", leads=0).table["n_treated"].tolist()
    [185]
    """
    options = EstimateOptions(bias_adjust=bias_adjust, level=level, seed=seed)
    datasets, changes_in = datasets_of(matched), cache(partial(Changes, outcome=outcome))
    first = changes_in(datasets[0])
    for lead in as_list(leads):
        require_count("leads", lead, least=-len(first.panel.order))
    shown = sorted(set(map(int, as_list(leads)))) or first.usual_leads
    free: dict[Hashable, int] = {f"lead {at}": at for at in shown if at not in first.matched_on}
    if not free:
        raise OptionError(Option("leads"), " must include one that was not matched on.")
    effects, bounds, placebos = {}, {}, []

    def read(lead: int, groups: MatchedGroups) -> Column:
        return Column(groups, first.name, changes_in(groups).at(lead), options)

    def further(label: Hashable, findings: Findings) -> None:
        effects[free[label]] = findings.effects[0]
        if free[label] < 0:
            placebos.append([(one.sampling, one.contrast(1, 0)) for one in findings.each])
        else:
            bounds[free[label]] = sensitivities(findings)[0]

    readers: Readers = {label: partial(read, lead) for label, lead in free.items()}
    overall = analyse(datasets, readers, None, options, further)
    subgroups = analyse(datasets, readers, by, options) if listed(by) else None
    table = overall.table.filter(SHOWN).rename(free).reindex(shown).rename_axis("lead")
    table = table.assign(n_treated=0, n_controls=0, matched_on=table.index.isin(first.matched_on))
    stopped = []
    for lead in shown:
        part = datasets[0].observed(~np.isnan(changes := first.at(lead)))
        table.loc[lead, ["n_controls", "n_treated"]] = part.sizes
        if lead in first.matched_on and part.sizes.all():
            table.loc[lead, "estimate"] = np.diff(weighted_means(part.shares, changes))[0]
        if lead > 0 and (n_off := np.sum(first.is_off(lead) & (part.target > 0))):
            stopped.append(f"{n_off:,} of {part.n_target:,} at lead {lead}")
    concerns = [*overall.concerns, *(subgroups or overall).concerns]
    if stopped:
        concerns.append(
            f"Some of the treated have stopped treatment: {in_words(stopped)}. The effects are those "
            "of starting it, and may understate those of staying on it."
        )
    return EventStudy(
        outcome=first.name,
        table=table,
        pretrend_p=joint_p_value(placebos) if placebos else np.nan,
        effects=effects,
        bounds=bounds,
        subgroups=subgroups,
        concerns=tuple(dict.fromkeys(concerns)),
    )


class Changes:
    """An outcome's changes in one data set. Those at the leads in `matched_on` are fixed by design."""

    def __init__(self, groups: MatchedGroups, outcome: Source) -> None:
        if not groups.sample.exact or groups.design.estimand != "ATT":
            raise DataError("An event study needs a matching for the ATT, on a Sample.from_panel.")
        self.groups, self.name = groups, name_of(outcome, "outcome")
        self.panel = panel = cast(Panel, groups.sample.timing)
        if groups.sample.treatment in (used := columns_of(panel.source, outcome)):
            raise DataError(f"The outcome {self.name!r} uses the treatment. Name another column.")
        values = in_range(as_numbers(column_in(panel.source, outcome)), self.name)
        self.values, step = values[panel.order], len(values) // MOST_RANKED + 1
        # Where lags of the outcome were balanced, so were the changes between them.
        lagged = panel.source[list(panel.lagged)].iloc[::step].select_dtypes(["number", "bool"])
        copies = [name for name, one in lagged.items() if _ranks_agree(one, values[::step])]
        self.matched_on = range(-panel.lags if panel.lagged.keys() & {*used, *copies} else -1, 0)

    def at(self, lead: int) -> Floats:
        return self.panel.change(self.values, lead)[self.groups.sample.rows]

    def is_off(self, lead: int) -> Flags:
        """Whether a unit is untreated at a lead, as it was before its start."""
        return np.equal(self.panel.change(1.0 * self.panel.is_on, lead)[self.groups.sample.rows], 0)

    @property
    def usual_leads(self) -> list[int]:
        leads = range(-self.panel.lags - N_PLACEBOS, N_LATER)
        return [lead for lead in leads if not np.isnan(self.at(lead)[self.groups.target > 0]).all()]


def _ranks_agree(column: pd.Series, values: Floats) -> bool:
    both = pd.DataFrame({0: column.to_numpy(float, na_value=np.nan), 1: values})
    return bool(abs(both.corr("spearman").to_numpy()[0, 1]) > SAME_RANKS)
