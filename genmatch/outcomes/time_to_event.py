"""`survival`: the effect of treatment on the time to an event."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, partial
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from genmatch.data.expressions import Source
from genmatch.inference.analysis import Readers, analyse
from genmatch.inference.effect import ArmEffects, Effect, ErrorMethod, Estimates, Key
from genmatch.inference.estimator import Estimator
from genmatch.inference.findings import Findings
from genmatch.inference.groups import MatchedGroups, Matchings, at_index_dates, datasets_of, in_each
from genmatch.inference.influence import Influenced, Sampling
from genmatch.inference.means import Fits
from genmatch.inference.options import BiasAdjust, EstimateOptions
from genmatch.inference.pooling import total_variance
from genmatch.inference.subgroups import By, listed
from genmatch.outcomes.follow_up import FollowUp, LogHazard, RestrictedMean, Risk
from genmatch.outcomes.hazards import RiskSets
from genmatch.presentation.drawing import Axes
from genmatch.presentation.plots import survival_plot
from genmatch.presentation.tables import for_notebook, rounding
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import strict
from genmatch_core.progress import showing
from genmatch_core.threads import one_thread

Horizon: TypeAlias = float | timedelta | np.timedelta64 | None
# The design effect is computed at this many times, or at this many over the number of units.
FEWEST_KNOTS, KNOT_WORK = 25, 2_000_000
# An adjusted curve passes through the adjusted risk where these shares of the events have happened.
ANCHORS = (0.1, 0.3, 0.55, 0.8, 1.0)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Survival:
    """The matched groups' times to an event. Effects are the treated's against the controls'.

    Parameters
    ----------
    time, horizon
        The times' name, and the time at which risks and means are compared. Durations are in days.
    hazard_ratio, risk_difference, rmst_difference
        Everybody's marginal hazard ratio over the whole follow-up; and the differences by the horizon
        in the risk, and in the mean time without an event. Each is an `Effect`, or `ArmEffects`.
    overall, subgroups
        The three effects for everybody, and within any subgroups. Each has a `table`.
    find_curves
        What computes `curves`, when they are first wanted.

    Examples
    --------
    >>> import genmatch
    >>> data = genmatch.datasets.lalonde().eval("weeks = 52 / (1 + re78 / 5000)\\nhired = re78 > 0")
    >>> matched = genmatch.match(genmatch.Sample(data, "treat", ["age", "educ", "re74"]))
    >>> genmatch.survival(matched, time="weeks", event="hired", horizon=26).table.index.tolist()
    ['hazard ratio', 'risk difference', 'difference in restricted mean time']
    """

    time: Hashable
    horizon: float
    hazard_ratio: Effect | ArmEffects
    risk_difference: Effect | ArmEffects
    rmst_difference: Effect | ArmEffects
    overall: Estimates
    subgroups: Estimates | None
    find_curves: Callable[[], pd.DataFrame]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each effect, in each subgroup if there are any, with the groups' own means."""
        return (self.subgroups or self.overall).table

    @cached_property
    def curves(self) -> pd.DataFrame:
        """By `group` and `time`: `survival`, adjusted as the effects are, with its `se`, `low` and
        `high`; the weight `at_risk` and the units, `n_at_risk`; and the weight of the `events`.
        With competing events, the cumulative `incidence` takes the place of `survival`."""
        return self.find_curves()

    @property
    def concerns(self) -> tuple[str, ...]:
        """Reasons for caution: the matching's, few events, and subgroups without an estimate."""
        results = self.hazard_ratio, self.risk_difference, self.rmst_difference
        each = [one.concerns for one in (*results, self.subgroups) if one]
        return tuple(dict.fromkeys(text for texts in each for text in texts))

    @strict
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the curves with their bands, the horizon, and the weighted numbers at risk."""
        return survival_plot(self.curves, self.time, self.hazard_ratio.outcome, self.horizon, ax)

    def _repr_html_(self) -> str:
        return for_notebook("\n".join([self._title(), *self.concerns]), self.table)

    def _title(self) -> str:
        effect = self.hazard_ratio
        levels = ""
        if isinstance(effect, Effect):
            levels = f"; treated level {effect.arm}, against {effect.versus}"
        return (
            f"{effect.estimand} on {effect.outcome}, with a horizon of {self.horizon:g} in {self.time}"
            f"{levels}. Bias adjustment: {effect.adjustment}."
        )

    def __repr__(self) -> str:
        def line(key: Key, effect: Effect) -> str:
            subgroup = f", {key.by} = {key.subgroup}" * (key.by is not None)
            arms = f", {key.arm} against {key.versus}" * isinstance(self.hazard_ratio, ArmEffects)
            shown = rounding((effect.estimate, *effect.ci))
            return (
                f"{effect.contrast}{subgroup}{arms} {shown(effect.estimate)} "
                f"({100 * effect.level:g}% interval {' to '.join(map(shown, effect.ci))})"
            ) + f"; SD over restarts {effect.restart_sd:.3g}" * bool(effect.restarts)

        effects = self.overall.effects | (self.subgroups.effects if self.subgroups else {})
        return "\n".join([self._title(), *map(line, effects, effects.values()), *self.concerns])


@strict
@showing("Estimating survival")
def survival(
    matched: Matchings,
    *,
    time: Source = None,
    event: Source,
    horizon: Horizon = None,
    by: By = None,
    competing: Source = None,
    entry: Source = None,
    bias_adjust: BiasAdjust = None,
    level: float = 0.95,
    seed: int = 0,
) -> Survival:
    """Compare the matched groups' times to an event, which may be censored.

    The estimates and the curves are adjusted like any outcome, for what matching left unequal.
    Censoring may depend on the treatment and the covariates, but given those not on the risk.

    Parameters
    ----------
    matched
        As in `estimate`.
    time
        The time from the start of follow-up to the event or to censoring: numbers or durations,
        as a column, a Series or an expression such as `"left - admitted"`. Risk sets need
        none: theirs runs from the index date to the exit.
    event
        In the same ways, 1 or True for an event, and 0 or False for censoring.
    horizon
        When risks and restricted means are compared: a number, which for durations counts days,
        or for those a Timedelta. Choose it before seeing the curves. By default it is the last
        time at which a tenth of each group is still at risk.
    by
        Subgroups, as in `effects`.
    competing
        Like `event`, for an event that rules it out, such as death from another cause. Risks are
        then cumulative incidences, and the hazard ratio is cause-specific.
    entry
        Like `time`, and on its scale: when a unit came under observation, and so at risk. Entry
        must be unrelated to the risk within each group, and there is no bias adjustment.
    bias_adjust, level, seed
        As in `estimate`. `False` gives the weighted Kaplan-Meier and Cox estimates, which rest on
        the matching's balance, and need censoring to be unrelated to the risk within each group.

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
    if entry is not None and bias_adjust is None:
        bias_adjust = False
    options = EstimateOptions(bias_adjust=bias_adjust, level=level, seed=seed)
    times = {"time": time, "event": event, "competing": competing, "entry": entry}
    followed, end = follow(matched, options, horizon, **times)
    known = {each.groups: each for each in followed}
    datasets = list(known)

    def follow_up(groups: MatchedGroups) -> FollowUp:
        if groups not in known:  # It is another restart's.
            known[groups] = FollowUp(groups, options, **times)
        return known[groups]

    readers: Readers = {
        LogHazard(followed[0]).label: lambda groups: LogHazard(follow_up(groups)),
        Risk.label: lambda groups: Risk(follow_up(groups), end),
        RestrictedMean.label: lambda groups: RestrictedMean(follow_up(groups), end),
    }
    overall = analyse(datasets, readers, None, options, lambda _, one: one.means)
    if overall.failures:
        raise DataError(overall.failures[0])
    hazard_ratio, risk_difference, rmst_difference = overall.results.values()
    return Survival(
        time=followed[0].time,
        horizon=end,
        hazard_ratio=hazard_ratio,
        risk_difference=risk_difference,
        rmst_difference=rmst_difference,
        overall=_with_means(overall),
        subgroups=_with_means(analyse(datasets, readers, by, options)) if listed(by) else None,
        find_curves=partial(survival_curves, followed, end, overall.further[Risk.label]),
    )


def follow(
    matched: Matchings, options: EstimateOptions, horizon: Horizon, **times: Source
) -> tuple[list[FollowUp], float]:
    """Each data set's times, and the horizon, which all of them reach."""
    datasets = datasets_of(matched)
    if not datasets[0].sample.windows and times["time"] is None:
        raise OptionError(Option("event"), " needs ", Option("time"), ".")
    for name in ("time", "entry") if datasets[0].sample.windows else ():
        if times[name] is not None:
            raise OptionError(Option(name), " is set by the risk sets themselves. Leave it out.")
    if times["entry"] is not None and options.bias_adjust not in (None, False):
        fault = " has no model of delayed ", Option("entry"), ". Leave it out."
        raise OptionError(Option("bias_adjust"), *fault)
    followed = in_each(lambda one: FollowUp(at_index_dates(one), options, **times), datasets)
    end = min(each.usual_horizon for each in followed) if horizon is None else horizon
    if isinstance(end, timedelta | np.timedelta64):
        if not followed[0].is_duration:
            raise OptionError(
                Option("horizon"), f" is a duration, but {followed[0].time!r} gives plain numbers. "
                "Give it as a number in their units; a difference of dates is in days.",
            )  # fmt: skip
        end = pd.Timedelta(end) / pd.Timedelta(days=1)
    is_time = isinstance(end, Real) and not isinstance(end, bool) and float(end) > 0
    if horizon is not None and not is_time:
        raise OptionError(Option("horizon"), f" must be a positive time, not {horizon!r}.")
    for each in followed:
        each.require_followed(each.groups, float(end))
    return followed, float(end)


def _with_means(estimates: Estimates) -> Estimates:
    """The table as survival shows it: by contrast, with the two groups' own risks and means."""
    table = estimates.table.drop(columns=["n", "n_missing", "estimand", "contrast", "method"])
    has_arms = table.index.names[-1] == "versus"
    names = ("arm_mean", "versus_mean") if has_arms else ("treated", "control")
    means = [(effect.treated_mean, effect.control_mean) for effect in estimates.effects.values()]
    for position, (name, values) in enumerate(zip(names, np.transpose(means), strict=True), 5):
        table.insert(position, name, np.nan)
        table.iloc[np.flatnonzero(table["estimate"].notna()), position] = values
    return replace(estimates, table=table.rename_axis(["contrast", *table.index.names[1:]]))


def survival_curves(followed: list[FollowUp], horizon: float, risk: pd.DataFrame) -> pd.DataFrame:
    """Kaplan and Meier's curves, or those adjusted from them, with bands on the log-log scale.

    `risk` has each group's at the horizon, and its error.
    """
    groups, times = followed[0].groups, np.unique(np.concatenate([each.times for each in followed]))
    tables = {
        level: _pooled([_kaplan_meier(each, each.whole[code], times) for each in followed])
        for code, level in enumerate(groups.levels)
    }
    if followed[0].adjusts:
        anchors = {time: _risks(followed, time) for time in _anchors(followed, horizon)}
        risks = {horizon: risk} | anchors
        for code, table in enumerate(tables.values()):
            by_time = pd.DataFrame([each.iloc[code] for each in risks.values()], list(risks))
            _adjust(table, by_time.set_axis(by_time.index + followed[0].tolerance))
    shown = tables if groups.has_arms else dict(reversed(tables.items()))
    curves, level = pd.concat(shown, names=["group"]), followed[0].options.level
    share, se = curves["survival"], curves["se"]
    with np.errstate(all="ignore"):
        power = np.exp(special.ndtri((1 + level) / 2) * se / special.entr(share))
        curves.insert(2, "low", np.where(se == 0, share, share**power))
        curves.insert(3, "high", np.where(se == 0, share, share ** (1 / power)))
    if followed[0].competing.any():
        curves[["survival", "low", "high"]] = 1 - curves[["survival", "high", "low"]].to_numpy()
        return curves.rename(columns={"survival": "incidence"})
    return curves


def _anchors(followed: list[FollowUp], horizon: float) -> Floats:
    """The times of the `ANCHORS`, but for the one nearest to the horizon."""
    first, last = followed[0], min(each.usual_horizon for each in followed)
    shares = sum(sets.n_events * (first.times <= last) for sets in first.whole).cumsum()  # type: ignore[union-attr]
    places = shares.searchsorted(np.array(ANCHORS) * shares[-1])
    places = np.delete(places, np.abs(shares[places] - shares[first.slot_of(horizon)]).argmin())
    return np.setdiff1d(first.times[places], horizon)


def _risks(followed: list[FollowUp], time: float) -> pd.DataFrame:
    fits = [Fits(each.predictors, Risk(each, time), each.options) for each in followed]
    with one_thread():
        return Findings([Estimator(one.predictors.groups, one) for one in fits]).means


def _adjust(curve: pd.DataFrame, risks: pd.DataFrame) -> None:
    """Stretch a curve between the times of some adjusted risks, of which the first has priority."""
    plain = curve.iloc[curve.index.searchsorted(risks.index, "right") - 1]
    before, errors = 1 - plain["survival"].to_numpy(), plain["se"].to_numpy()
    points = risks.assign(plain=before, ratio=risks["se"] / errors)
    points = points[points["plain"].between(0, 1, "neither")].drop_duplicates("plain")
    if points.empty:
        return
    fixed, points = points.iloc[0], points.sort_values("plain")
    risen, held = points["estimate"].to_numpy(), fixed["estimate"]
    rising = np.where(points["plain"] >= fixed["plain"], risen.clip(held), risen.clip(max=held))
    risk = 1 - curve["survival"]
    adjusted = np.interp(risk, [0, *points["plain"], 1], [0, *np.maximum.accumulate(rising), 1])
    curve["survival"] = 1 - adjusted
    curve["se"] *= np.interp(risk, points["plain"], points["ratio"])


def _pooled(tables: list[pd.DataFrame]) -> pd.DataFrame:
    shortest = min(tables, key=len)
    stacked = np.array([table.to_numpy()[: len(shortest)] for table in tables])
    table = pd.DataFrame(stacked.mean(axis=0), shortest.index, shortest.columns)
    table["se"] = np.sqrt(total_variance(stacked[:, :, 0], stacked[:, :, 1] ** 2))
    # A row is needed only at the start, and where some of the group enter or leave.
    changes = (table["n_at_risk"].diff(-1) != 0) | (table["events"] > 0)
    return table[changes | (table.index == 0)].copy()


def _kaplan_meier(follow_up: FollowUp, sets: RiskSets, times: Floats) -> pd.DataFrame:
    before = follow_up.times.searchsorted(times, "right") - 1
    after = follow_up.times.searchsorted(times)
    table = {
        "survival": sets.survival[before],
        "se": np.sqrt(_variances(sets, follow_up.predictors.sampling))[before],
        "at_risk": np.append(sets.at_risk, 0)[after],
        "n_at_risk": np.append(sets.remaining(1.0 * (sets.weights > 0)), 0)[after],
        "events": np.where(before == after, sets.n_events[before], 0),
    }
    return pd.DataFrame(table, pd.Index(times, name="time")).loc[: sets.last]


def _variances(sets: RiskSets, sampling: Sampling) -> Floats:
    """With the matching held fixed. In large data, the design effect is interpolated."""
    independent = sets.independent_variance
    drops = np.flatnonzero((sets.n_events > 0) & (independent > 0))
    is_plain = not (sets.competing.any() or sets.firsts.any())
    if (is_plain and sampling.method == ErrorMethod()) or not len(drops):
        return independent
    knots = np.arange(len(drops))
    if len(drops) > (n_knots := max(FEWEST_KNOTS, KNOT_WORK // len(sets.weights))):
        # Closer together at both ends, where few events or few units make it jump.
        places = np.sin(np.linspace(0, np.pi / 2, n_knots)) ** 2 * knots[-1]
        knots = np.unique(places.round().astype(np.int64))
    slots, ratios = np.arange(len(sets.times)), []
    for slot in drops[knots]:
        at_knot = Influenced(*sets.area(1.0 * (slots == slot)), sets.weights)
        ratios.append(sampling.covariance([at_knot])[0, 0] / independent[slot])
    at_drops = independent[drops] * np.interp(np.arange(len(drops)), knots, ratios)
    return np.append(0, at_drops)[drops.searchsorted(slots, "right")] * (independent > 0)
