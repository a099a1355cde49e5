"""`MatchedArms`: every arm's matching to the one target."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self, TypedDict, Unpack, cast

import numpy as np
import pandas as pd

from fitness.toolkit import FitnessLike, effective_size
from genmatch.arms.groups import joined
from genmatch.arms.tables import balance_of, flow_of
from genmatch.arms.target import first_reasons, in_arm, losses, part_of
from genmatch.data.labels import Labels
from genmatch.designs.refined import refine
from genmatch.evolution.genetic import SearchResult
from genmatch.inference.estimates import ArmEffects
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.options import BiasAdjust, Contrast
from genmatch.outcomes.effects import estimate
from genmatch.presentation import plots, tables
from genmatch.results.match import Match, with_weight_column
from genmatch.results.table_one import Groups, table_one
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import warn
from genmatch_core.options import forwards_to, strict
from genmatch_core.progress import showing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from genmatch.arms.study import Arms


class ArmEstimateKeywords(TypedDict, total=False):
    """The options of `genmatch.estimate` that act on arms."""

    bias_adjust: BiasAdjust
    contrast: Contrast
    level: float
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class MatchedArms:
    """Arms that are weighted to stand for the same units. `Arms.match` and `Arms.search` make it.

    Parameters
    ----------
    arms
        The units and their target.
    matches
        For each arm but a focal one, its `Match`. There the arm's units are the controls, and the
        units of the target that are in other arms are the treated.
    withdrawn
        By position among the units, why some sought no match in any arm; `dropped` has them all.
    searches
        Each of those arms' `SearchResult`, if there was a search.

    Examples
    --------
    >>> import genmatch
    >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
    >>> matched = genmatch.Arms(data, "arm", ["age", "educ"]).match()
    >>> matched.weights.groupby(data["arm"]).sum().round().tolist()
    [445.0, 445.0, 445.0]
    """

    arms: "Arms"
    matches: Mapping[Hashable, Match]
    withdrawn: pd.Series
    searches: Mapping[Hashable, SearchResult]

    @property
    def weights(self) -> pd.Series:
        """Every row's weight, which is 0 where it is unused. Each arm's add up to the target's."""
        whole = self.arms._whole
        weights = np.zeros(len(whole.data))
        weights[whole.rows] = self._unit_weights
        return pd.Series(weights, index=whole.data.index, name="weight")

    @property
    def dropped(self) -> pd.DataFrame:
        """The `reason` for each row that is incomplete, off the support, or has left the target.

        A unit that has left the target may still be the match of another, and so have weight.
        """
        reasons = self._row_reasons
        index = self.arms._whole.data.index[reasons.index]
        return pd.DataFrame({"reason": reasons.to_numpy()}, index=index)

    @property
    def pairs(self) -> pd.DataFrame:
        """A row per pair: the `arm`, the labels of the `target` unit and its `match`, the `weight`."""
        found = []
        for level, matched in self.matches.items():
            pairs = matched.pairs.rename(columns={"treated": "target", "control": "match"})
            pairs.insert(0, "arm", level)
            found.append(pairs.assign(weight=pairs["weight"] * self._scale(matched)))
        return pd.concat(found, ignore_index=True)

    @property
    def flow(self) -> pd.DataFrame:
        """By arm, how many rows were given, dropped for each reason, in the target, and used."""
        return flow_of(self)

    @property
    def effective_sizes(self) -> pd.Series:
        """Each arm's (Σw)²/Σw²."""
        levels = self.arms.levels
        sizes = [effective_size(self._unit_weights[self.arms._in(level)]) for level in levels]
        return pd.Series(sizes, pd.Index(levels, name="arm"), name="effective_size")

    @property
    def n_lost(self) -> int:
        """How many units have left the target, incomplete rows included."""
        arms = self.arms
        incomplete = arms._whole.n_excluded_treated
        if arms.focal is None:
            incomplete += arms._whole.n_excluded_controls
        return incomplete + int((arms._target & ~self._kept).sum())

    @property
    def estimand(self) -> str:
        """`"ATE"`, or with a focal arm `"ATT"`; `"FSATE"` or `"FSATT"` once the target loses units."""
        requested = "ATE" if self.arms.focal is None else "ATT"
        return f"FS{requested}" if self.n_lost else requested

    @property
    def notices(self) -> tuple[str, ...]:
        """What a reader of the result should know: the data's notices, and the target's losses."""
        if not self.n_lost:
            return self.arms.notices
        counts = "; ".join(f"{why} ({n})" for why, n in self._row_reasons.value_counts().items())
        return (
            *self.arms.notices,
            f"{self.n_lost} of the target's units were dropped for all arms, so the estimand is the "
            f"feasible one, {self.estimand}: the effects among the {self._kept.sum():,} that remain. "
            f"Rows dropped: {counts}.",
        )

    @cached_property
    def concerns(self) -> tuple[str, ...]:
        """Reasons not to trust an arm's matching, as in `Match.concerns`."""
        return tuple(
            in_arm(level, concern)
            for level, matched in self.against_target.items()
            for concern in matched.concerns
        )

    @cached_property
    def groups(self) -> MatchedGroups:
        """The arms as every estimate sees them."""
        return joined(self)

    @cached_property
    def against_target(self) -> dict[Hashable, Match]:
        """For each arm in `matches`, a `Match` of the whole target (treated) and its full weights.

        It is what is checked and scored. When the target is everybody it has no pairs, and holds
        the arm's units twice, so it is not for estimating an effect.
        """
        if self.arms.focal is not None:
            return dict(self.matches)
        whole, found = self.arms._whole, {}
        for level, matched in self.matches.items():
            both = part_of(matched).with_own_target(whole)
            weights = np.append(self._target_weights, self._unit_weights[self.arms._in(level)])
            weights *= both.weights[0] / whole.weights[0]
            found[level] = Match.of_units(both, matched.design, weights, reason="left the target")
        return found

    @strict
    @showing("Refining the matching")
    def refine(
        self,
        fitness: FitnessLike | None = None,
        *,
        spread: bool | None = None,
        max_stretch: float | None = None,
    ) -> Self:
        """Re-choose the partners in each arm, to improve its balance. The target stays the same.

        Parameters
        ----------
        fitness, spread, max_stretch
            As in `genmatch.refine`.

        Returns
        -------
        MatchedArms
            The refined arms.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
        >>> genmatch.Arms(data, "arm", ["age", "educ"]).match().refine().matches[0].design.name
        'refined'
        """
        refined = {
            level: refine(matched, fitness, spread=spread, max_stretch=max_stretch)
            for level, matched in self.matches.items()
        }
        return replace(self, matches=refined)

    @strict
    def data(self, weight_column: str = "weight") -> pd.DataFrame:
        """The rows that are used, with all of their columns, and their weights in a new one."""
        data, weights = self.arms._whole.data, self.weights.to_numpy()
        return with_weight_column(data[weights > 0], weight_column, weights[weights > 0])

    @strict
    def balance(
        self,
        *,
        extra: Hashable | Iterable[Hashable] = None,
        denominator: Literal["focal", "pooled"] = "focal",
    ) -> pd.DataFrame:
        """Each arm against the target, after matching and, as `*_before`, before it.

        Parameters
        ----------
        extra
            As in `Match.balance`.
        denominator
            The SMD's, which all arms share: the target's SD before matching (`"focal"`), or the
            root of the arms' mean variance (`"pooled"`).

        Returns
        -------
        pandas.DataFrame
            A row per arm and balance term, but for a focal arm. Differences are arm minus target.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
        >>> genmatch.Arms(data, "arm", ["age"], focal=2).match().balance().index.tolist()
        [(0, 'age'), (1, 'age')]
        """
        return balance_of(self, extra, denominator)

    @strict
    def table_one(
        self,
        *,
        labels: Labels | None = None,
        extra: Hashable | Iterable[Hashable] = None,
        denominator: Literal["focal", "pooled"] = "focal",
    ) -> pd.DataFrame:
        """A paper's Table 1: each arm, and the largest SMD of two arms, before and after matching.

        Parameters
        ----------
        labels, extra
            As in `Match.table_one`.
        denominator
            As in `balance`.

        Returns
        -------
        pandas.DataFrame
            As from `Match.table_one`, with columns such as `"low before"` and `"Largest SMD after"`.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
        >>> genmatch.Arms(data, "arm", ["age"]).match().table_one().columns[:4].tolist()
        ['0 before', '1 before', '2 before', 'Largest SMD before']
        """
        arms, weights = self.arms, self._unit_weights
        members = {str(level): arms._in(level) for level in arms.levels}
        groups = Groups(members, arms._target, "target's")
        return table_one(arms._whole, groups, weights, labels, extra, denominator)

    @strict
    def plot_balance(
        self, ax: "Axes | None" = None, *, measure: Literal["smd", "ks", "hellinger"] = "smd"
    ) -> "Axes":
        """Draw a Love plot of each arm against the target: hollow before matching, filled after."""
        return plots.love_plot(self.balance(), measure, self.arms._whole.labels, ax)

    @forwards_to(estimate)
    def estimate(self, outcome: Hashable, **options: Unpack[ArmEstimateKeywords]) -> ArmEffects:
        """Estimate the target's mean outcome under each arm, and every contrast of those means.

        Parameters
        ----------
        outcome, bias_adjust, contrast, level, seed
            As in `genmatch.estimate`, which takes arms too. Errors come from influence values.

        Returns
        -------
        ArmEffects
            The contrasts with their covariance, the means, and a test that all are equal.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
        >>> genmatch.Arms(data, "arm", ["age", "educ"]).match().estimate("re78").covariance.shape
        (3, 3)
        """
        return cast(ArmEffects, estimate(self, outcome, **options))

    @forwards_to(estimate)
    def effects(self, outcome: Hashable, **options: Unpack[ArmEstimateKeywords]) -> pd.DataFrame:
        """The table of `estimate`, whose concerns are issued as warnings.

        Parameters
        ----------
        outcome, bias_adjust, contrast, level, seed
            As in `estimate`.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `se`, `low`, `high` and `p_value`, by `arm` and `versus`, later level first.

        Examples
        --------
        >>> import genmatch
        >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
        >>> genmatch.Arms(data, "arm", ["age", "educ"]).match().effects("re78").index.tolist()
        [(1, 0), (2, 0), (2, 1)]
        """
        effects = self.estimate(outcome, **options)
        for concern in effects.concerns:
            warn(concern)
        return effects.table

    @cached_property
    def _reasons(self) -> pd.Series:
        return first_reasons(self.withdrawn, losses(self.matches))

    @property
    def _row_reasons(self) -> pd.Series:
        whole = self.arms._whole
        return first_reasons(
            whole.excluded, self._reasons.set_axis(whole.rows[self._reasons.index])
        )

    @cached_property
    def _kept(self) -> Flags:
        """The units that remain in the target."""
        kept = self.arms._target.copy()
        kept[self._reasons.index] = False
        return kept

    @property
    def _agrees(self) -> bool:
        """Whether no arm has matched a unit that has left the target."""
        return not any(
            (one.sample.treated & (one.unit_weights > 0) & ~self._kept[part_of(one).units]).any()
            for one in self.matches.values()
        )

    @property
    def _target_weights(self) -> Floats:
        return self.arms._whole.weights * self._kept

    @cached_property
    def _unit_weights(self) -> Floats:
        """A unit of the target stands for itself, and any unit for those that it is the match of."""
        weights = self._target_weights
        for matched in self.matches.values():
            part = part_of(matched)
            weights[part.units] += matched.unit_weights * ~part.treated * self._scale(matched)
        return weights

    def _scale(self, matched: Match) -> float:
        """Each arm's sample has weights of mean 1, and this takes them back to the common scale."""
        part = part_of(matched)
        return float(self.arms._whole.weights[part.units[0]] / part.weights[0])

    def _repr_html_(self) -> str:
        return tables.for_notebook(repr(self), tables.for_print(self.balance()))

    def __repr__(self) -> str:
        summary = (
            f"MatchedArms({self.estimand}: {len(self.arms.levels)} arms stand for "
            f"{self._kept.sum()} units, {len(self._row_reasons)} rows dropped)"
        )
        return "\n".join([summary, *self.notices, *self.concerns])
