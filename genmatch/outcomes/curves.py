"""The groups' survival curves with their bands: Kaplan and Meier's, and those adjusted from them."""

import numpy as np
import pandas as pd
from scipy import special

from genmatch.inference.effect import ErrorMethod
from genmatch.inference.estimator import Estimator
from genmatch.inference.findings import Findings
from genmatch.inference.influence import Influenced, Sampling
from genmatch.inference.means import Fits
from genmatch.inference.pooling import total_variance
from genmatch.outcomes.censored import Risk
from genmatch.outcomes.follow_up import FollowUp
from genmatch.outcomes.hazards import RiskSets
from genmatch_core.arrays import Floats
from genmatch_core.threads import one_thread

# The design effect is computed at this many times, or at this many over the number of units.
FEWEST_KNOTS, KNOT_WORK = 25, 2_000_000
# An adjusted curve passes through the adjusted risk where these shares of the events have happened.
ANCHORS = (0.1, 0.3, 0.55, 0.8, 1.0)


def survival_curves(followed: list[FollowUp], horizon: float, risk: pd.DataFrame) -> pd.DataFrame:
    """`risk` has each group's at the horizon, and its error. Bands are on the log-log scale."""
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
