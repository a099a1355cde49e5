"""`survival`: the effect of treatment on the time to an event."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from genmatch.data.expressions import Source
from genmatch.inference.effect import Effect
from genmatch.outcomes.follow_up import FollowUp
from genmatch.outcomes.imputed import Matchings, as_matches, in_imputation
from genmatch.outcomes.pooling import pooled
from genmatch.outcomes.several import effect_row
from genmatch.presentation.survival_plot import survival_plot
from genmatch.presentation.tables import for_notebook, significant
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_share, strict
from genmatch_core.progress import showing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Survival:
    """The matched groups' times to an event. Effects are the treated's against the controls'.

    Parameters
    ----------
    time, horizon
        The times' name, and the time at which risks and means are compared. Durations are in days.
    hazard_ratio
        The marginal hazard ratio over the whole follow-up, from a weighted Cox model.
    risk_difference
        The difference in the risk of an event by the horizon.
    rmst_difference
        The difference in the mean time without an event, up to the horizon.
    curves
        By `group` and `time`: the Kaplan-Meier `survival`, with its `se` and pointwise `low` and
        `high`; the weight `at_risk` and the units, `n_at_risk`; and the weight of the `events`.

    Examples
    --------
    >>> import genmatch
    >>> data = genmatch.datasets.lalonde().eval("weeks = 52 / (1 + re78 / 5000)\\nhired = re78 > 0")
    >>> matched = genmatch.match(genmatch.Sample(data, "treat", ["age", "educ", "re74"]))
    >>> lives = genmatch.survival(matched, time="weeks", event="hired", horizon=26)
    >>> lives.table.index.tolist()
    ['hazard ratio', 'risk difference', 'difference in restricted mean time']
    """

    time: Hashable
    horizon: float
    hazard_ratio: Effect
    risk_difference: Effect
    rmst_difference: Effect
    curves: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """A row for each of the three effects, with the groups' own risks and means."""
        rows = {
            one.contrast: effect_row(one)
            | {"treated": one.treated_mean, "control": one.control_mean}
            for one in self._effects
        }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("contrast")

    @property
    def concerns(self) -> tuple[str, ...]:
        """Reasons for caution, such as few events."""
        return tuple(dict.fromkeys(text for one in self._effects for text in one.concerns))

    @strict
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw both curves with their bands, the horizon, and the weighted numbers at risk.

        Parameters
        ----------
        ax
            The matplotlib axes to draw on; by default new ones.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("weeks = 52 / (1 + re78 / 5000)")
        >>> matched = genmatch.match(genmatch.Sample(data, "treat", ["age", "educ", "re74"]))
        >>> genmatch.survival(matched, time="weeks", event="re78 > 0").plot().get_xlabel()
        'weeks'
        """
        return survival_plot(self.curves, self.time, self.hazard_ratio.outcome, self.horizon, ax)

    @property
    def _effects(self) -> tuple[Effect, ...]:
        return self.hazard_ratio, self.risk_difference, self.rmst_difference

    def _repr_html_(self) -> str:
        return for_notebook("\n".join([self._title(), *self.concerns]), self.table)

    def _title(self) -> str:
        effect = self.hazard_ratio
        return f"{effect.estimand} on {effect.outcome}, with a horizon of {self.horizon:g} in {self.time}"

    def __repr__(self) -> str:
        lines = [
            f"{one.contrast} {significant(one.estimate)} ({100 * one.level:g}% interval "
            f"{' to '.join(map(significant, one.ci))})"
            for one in self._effects
        ]
        return "\n".join([self._title(), *lines, *self.concerns])


@strict
@showing("Estimating survival")
def survival(
    matched: Matchings,
    *,
    time: Source,
    event: Source,
    horizon: float | timedelta | np.timedelta64 | None = None,
    level: float = 0.95,
) -> Survival:
    """Compare the matched groups' times to an event, which may be censored.

    Within each matched group, censoring must be unrelated to the risk. The errors allow for
    matched sets, the reuse of matches, and the sample's clusters and survey strata. No outcome
    model adjusts the estimates, so they rest on the matching's balance.

    Parameters
    ----------
    matched
        A `Match`, or a search's result. A list with one for each imputation is pooled.
    time
        The time from the start of follow-up to the event or to censoring: numbers or durations,
        as a column, a Series or an expression such as `"left - admitted"`.
    event
        In the same ways, 1 or True for an event, and 0 or False for censoring.
    horizon
        When risks and restricted means are compared: a number, which for durations counts days,
        or for those a Timedelta. Choose it before seeing the curves. By default it is the last
        time at which a tenth of each group is still at risk.
    level
        The coverage of the intervals and the bands.

    Returns
    -------
    Survival
        The curves, the hazard ratio, and the differences in risk and in restricted mean.

    Examples
    --------
    >>> import genmatch
    >>> data = genmatch.datasets.lalonde().eval("weeks = 52 / (1 + re78 / 5000)\\nhired = re78 > 0")
    >>> matched = genmatch.match(genmatch.Sample(data, "treat", ["age", "educ", "re74"]))
    >>> genmatch.survival(matched, time="weeks", event="hired", horizon=26).hazard_ratio.is_ratio
    True
    """
    require_share("level", level)
    matches, followed = as_matches(matched), []
    for position, own in enumerate(matches):
        with in_imputation(position, len(matches)):
            followed.append(FollowUp(own, time, event, level))
    end = _horizon(horizon, followed)
    for one in followed:
        one.require_followed(end)
    return Survival(
        time=followed[0].time,
        horizon=end,
        hazard_ratio=pooled([one.hazard_ratio() for one in followed]),
        risk_difference=pooled([one.risk_difference(end) for one in followed]),
        rmst_difference=pooled([one.rmst_difference(end) for one in followed]),
        curves=_curves(followed, level),
    )


def _horizon(given: object, followed: list[FollowUp]) -> float:
    if given is None:
        return min(one.usual_horizon for one in followed)
    horizon = given
    if isinstance(given, timedelta | np.timedelta64):
        if not followed[0].is_duration:
            raise OptionError(
                Option("horizon"), f" is a duration, but {followed[0].time!r} gives plain numbers. "
                "Give it as a number in their units; a difference of dates is in days.",
            )  # fmt: skip
        horizon = pd.Timedelta(given) / pd.Timedelta(days=1)
    if isinstance(horizon, bool) or not isinstance(horizon, Real) or not float(horizon) > 0:
        raise OptionError(Option("horizon"), f" must be a positive time, not {given!r}.")
    return float(horizon)


def _curves(followed: list[FollowUp], level: float) -> pd.DataFrame:
    """The curves, pooled by Rubin's rules, with bands on the log-log scale."""
    times = np.unique(np.concatenate([one.times for one in followed]))
    groups = {}
    by_group = zip(*(one.curves(times) for one in followed), strict=True)
    for name, tables in zip(("treated", "control"), by_group, strict=True):
        shortest = min(tables, key=len)
        stacked = np.array([table.to_numpy()[: len(shortest)] for table in tables])
        table = pd.DataFrame(stacked.mean(axis=0), shortest.index, shortest.columns)
        if len(tables) > 1:
            table["variance"] += (1 + 1 / len(tables)) * stacked[:, :, 0].var(axis=0, ddof=1)
        # A row is needed only at the start, and where some of the group leave.
        groups[name] = table[(table["n_at_risk"].diff(-1) != 0) | (table.index == 0)]
    curves = pd.concat(groups, names=["group"])
    share, se = curves["survival"], np.sqrt(curves.pop("variance"))
    with np.errstate(all="ignore"):
        power = np.exp(special.ndtri((1 + level) / 2) * se / np.abs(share * np.log(share)))
        low, high = (np.where(se == 0, share, share**one) for one in (power, 1 / power))
    for position, (name, column) in enumerate({"se": se, "low": low, "high": high}.items(), 1):
        curves.insert(position, name, column)
    return curves
