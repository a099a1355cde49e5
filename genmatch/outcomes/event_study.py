"""`event_study`: a panel's effects, by the number of periods since treatment started."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genmatch.data.columns import as_numbers
from genmatch.data.expressions import Source, column_in, columns_of, name_of
from genmatch.data.panel import Panel
from genmatch.inference.analysis import Reader, analyse
from genmatch.inference.effect import Effect
from genmatch.inference.estimates import Estimates
from genmatch.inference.groups import MatchedGroups, Matchings, datasets_of
from genmatch.inference.options import BiasAdjust, EstimateOptions
from genmatch.inference.reading import in_range
from genmatch.inference.subgroups import By
from genmatch.inference.weighting import weighted_means
from genmatch.outcomes.column import Column
from genmatch.presentation.drawing import BLUE, GREY, axes, literal
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import as_list, require_count, strict
from genmatch_core.progress import showing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN = ["estimate", "se", "low", "high", "p_value"]
# By default there are this many leads before the lags, and this many from the start on.
N_PLACEBOS, N_LATER = 2, 4


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EventStudy:
    """The effects of starting treatment, by lead. Lead 0 is the first treated period.

    Parameters
    ----------
    outcome
        The outcome's name.
    table
        By `lead`: `estimate`, `se`, `low`, `high` and `p_value`; the `n_treated` and `n_controls`
        that are compared (in the first of any imputations); and `matched_on`, which marks a
        difference that is no evidence.
    pretrend_p
        The p-value that all placebo leads that were not matched on are 0; NaN if there are none.
    effects
        Each lead's `Effect`, but for those that were matched on.
    subgroups
        The same within any subgroups. It has a `table`.
    concerns
        Reasons for caution: the matching's and each lead's.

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
        ax.legend(frameon=False)
        return ax

    def __repr__(self) -> str:
        title = f"Effects on {self.outcome}, by lead. Placebo test: p = {self.pretrend_p:.3g}."
        return "\n".join([title, self.table.to_string(), *self.concerns])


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
    observed then. Errors are clustered by unit.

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
    datasets, name = datasets_of(matched), name_of(outcome, "outcome")
    changes, matched_on = changes_by_lead(datasets, outcome, leads)

    def read(lead: int, position: int) -> Column:
        change = Column(datasets[position], name, changes[lead][position], options)
        change.lead = lead
        return change

    free = {lead: f"lead {lead}" for lead in changes if lead not in matched_on}
    readers: dict[Hashable, Reader] = {label: partial(read, lead) for lead, label in free.items()}
    overall = analyse(datasets, readers, None, options)
    has_subgroups = isinstance(by, pd.Series) or as_list(by)
    subgroups = analyse(datasets, readers, by, options) if has_subgroups else None
    table = overall.table[SHOWN].set_axis(list(free)).reindex(list(changes)).rename_axis("lead")
    table[["n_treated", "n_controls"]] = 0
    for lead, (values, *_) in changes.items():
        part = datasets[0].observed(~np.isnan(values))
        table.loc[lead, ["n_controls", "n_treated"]] = part.sizes
        if lead in matched_on and part.sizes.all():
            table.loc[lead, "estimate"] = np.diff(weighted_means(part.shares, values))[0]
    found = overall.results
    return EventStudy(
        outcome=name,
        table=table.assign(matched_on=table.index.isin(matched_on)),
        pretrend_p=overall.placebo_p,
        effects={lead: found[label] for lead, label in free.items() if label in found},  # type: ignore[misc]
        subgroups=subgroups,
        concerns=tuple(dict.fromkeys((*overall.concerns, *(subgroups or overall).concerns))),
    )


def changes_by_lead(
    datasets: list[MatchedGroups], outcome: Source, leads: int | Iterable[int] | None
) -> tuple[dict[int, list[Floats]], range]:
    """Each lead's changes in each data set, and the leads that are fixed by the design."""
    panels = [panel for one in datasets if isinstance(panel := one.sample.timing, Panel)]
    if len(panels) < len(datasets) or datasets[0].design.estimand != "ATT":
        raise DataError("An event study needs a matching for the ATT, on a Sample.from_panel.")
    panel, groups, name = panels[0], datasets[0], name_of(outcome, "outcome")
    used = columns_of(panel.source, outcome)
    if groups.sample.treatment in used:
        raise DataError(f"The outcome {name!r} uses the treatment. Name another column.")
    for lead in as_list(leads):
        require_count("leads", lead, least=-len(panel.order))
    values = [in_range(as_numbers(column_in(one.source, outcome)), name) for one in panels]
    changes = {}
    for lead in sorted(as_list(leads)) or range(-panel.lags - N_PLACEBOS, N_LATER):
        each = zip(panels, values, datasets, strict=True)
        at_lead = [one.change(own, lead)[part.sample.rows] for one, own, part in each]
        if as_list(leads) or not np.isnan(at_lead[0][groups.target > 0]).all():
            changes[int(lead)] = at_lead
    # Where lags of the outcome were balanced, so were the changes between them.
    copies = [one for one in panel.lagged if np.array_equal(values[0], panel.source[one])]
    matched_on = range(-panel.lags if panel.lagged.keys() & {*used, *copies} else -1, 0)
    if set(changes) <= set(matched_on):
        raise OptionError(Option("leads"), " must include one that was not matched on.")
    return changes, matched_on
