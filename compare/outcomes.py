"""What an analysis holds beyond one effect: several outcomes, subgroups, survival and imputations."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

import pandas as pd

import genmatch
from genmatch import Match, MatchingWarning, Survival
from genmatch.toolkit import POOR_SMD, AllEstimateKeywords, EstimateOptions, Source, significant
from genmatch_core.errors import Advice, Option, OptionError, warn

BALANCE_HEADINGS = {
    "smd_before": "Mean SMD before",
    "smd": "Mean SMD after",
    "smd_worst": "Worst SMD after",
    "ks_before": "Mean KS before",
    "ks": "Mean KS after",
    "ks_worst": "Worst KS after",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Further:
    """Each finding is computed once, and is None where it was not asked for.

    There is one of `matchings` for each imputation. `has_single` says that the one outcome is a
    column, whose effect the analysis gives in full.
    """

    matchings: tuple[Match, ...] = ()
    outcomes: Mapping[Hashable, Source] = field(default_factory=dict)
    has_single: bool = False
    by: Source = None
    time: Source = None
    event: Source = None
    horizon: float | timedelta | None = None
    options: AllEstimateKeywords = field(default_factory=AllEstimateKeywords)
    notes: list[str] = field(default_factory=list, init=False)

    @property
    def is_imputed(self) -> bool:
        return len(self.matchings) > 1

    @property
    def level(self) -> float:
        return EstimateOptions(**self.options).level

    @cached_property
    def balance(self) -> pd.DataFrame | None:
        return genmatch.pooled_balance(self.matchings) if self.is_imputed else None

    @cached_property
    def effects(self) -> pd.DataFrame | None:
        if self.has_single or not self.outcomes:
            return None
        return self._noting(lambda: genmatch.effects(self._matched, self.outcomes, **self.options))

    @cached_property
    def subgroups(self) -> pd.DataFrame | None:
        if self.by is None:
            return None
        return self._noting(
            lambda: genmatch.effects(self._matched, self.outcomes, by=self.by, **self.options)
        )

    @cached_property
    def subgroup_balance(self) -> pd.DataFrame | None:
        return None if self.by is None else genmatch.subgroup_balance(self._matched, self.by)

    @cached_property
    def survival(self) -> Survival | None:
        if self.time is None:
            return None
        return genmatch.survival(
            self._matched, time=self.time, event=self.event, horizon=self.horizon, level=self.level
        )

    @property
    def concerns(self) -> tuple[str, ...]:
        """Poor balance in any imputation, which the first alone might not show."""
        if self.balance is None or (worst := self.balance["smd_worst"]).max() <= POOR_SMD:
            return ()
        return (
            f"Balance is poor in at least one imputation: the SMD of {worst.idxmax()!r} reaches "
            f"{worst.max():.2f}.",
        )

    def printed_balance(self) -> dict[str, pd.DataFrame]:
        """Under its title, any balance across the imputations."""
        if self.balance is None:
            return {}
        shown = self.balance.rename(columns=BALANCE_HEADINGS).rename_axis("Covariate")
        return {f"Balance across {len(self.matchings)} imputations": shown}

    def printed_effects(self) -> dict[str, pd.DataFrame]:
        """Under their titles, the tables of outcomes and subgroups as a paper shows them."""
        tables = {}
        if self.effects is not None:
            facts = self.effects[["n", "n_missing", "estimand", "contrast"]]
            tables["Effects"] = self.for_print(self.effects).join(facts).rename(columns=_heading)
        if (found := self.subgroups) is not None and self.subgroup_balance is not None:
            by = found.index.names[1]
            shown = self.for_print(found).join(found[["n", "largest_smd"]].rename(columns=_heading))
            shown["Against the first"] = [
                "" if pd.isna(gap) else f"{significant(gap)} ({_interval(low, high)})"
                for gap, low, high in found.filter(regex="^difference").to_numpy()
            ]
            shown["p, all equal"] = found["p_difference"].map(p_in_print)
            tables[f"Effects by {by}"] = shown
            tables[f"SMDs within each subgroup of {by}"] = self.subgroup_balance
        return tables

    def for_print(self, table: pd.DataFrame) -> pd.DataFrame:
        columns = {
            "Estimate": table["estimate"].map(significant),
            f"{100 * self.level:g}% interval": table["low"].combine(table["high"], _interval),
            "p": table["p_value"].map(p_in_print),
        }
        return pd.DataFrame(columns)

    def printed_survival(self, lives: Survival) -> pd.DataFrame:
        means = lives.table[["treated", "control"]].rename(columns=_heading)
        return self.for_print(lives.table).join(means).rename_axis(None)

    @property
    def _matched(self) -> Match | tuple[Match, ...]:
        return self.matchings if self.is_imputed else self.matchings[0]

    def _noting(self, find: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Keep a table's warnings for the record and the report, and issue them as well."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            table = find()
        for one in caught:
            if not isinstance(one.message, MatchingWarning):
                warnings.warn(one.message, stacklevel=2)
            elif str(one.message) not in self.notes:
                self.notes.append(Advice(*one.message._parts()))
                warn(one.message)
        return table


def require_needs(given: Mapping[str, object], effect_options: Mapping[str, object]) -> None:
    """Refuse an option that lacks another. `given` has None for those that were left out."""
    needs = {"by": "outcome", "time": "event", "event": "time", "horizon": "time"}
    needs |= dict.fromkeys(effect_options, "outcome")
    if given["time"] is not None:
        needs.pop("level", None)
    for name, needed in needs.items():
        if (name in effect_options or given[name] is not None) and given[needed] is None:
            raise OptionError(Option(name), " needs ", Option(needed), ".")


def p_in_print(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _interval(low: float, high: float) -> str:
    return f"{significant(low)} to {significant(high)}"


def _heading(name: str) -> str:
    special = {"n_missing": "Lost to gaps", "largest_smd": "Largest SMD", "n": "n", "p": "p"}
    return special.get(name, name.capitalize())
