"""`MatchedArms`: every arm's matching to the one target."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self, TypedDict, Unpack, cast

import numpy as np
import pandas as pd

from fitness.toolkit import Estimand, FitnessLike, effective_size
from genmatch.arms.target import first_reasons, in_arm, losses, part_of
from genmatch.data.cells import Cells
from genmatch.data.sample import Sample
from genmatch.designs.refined import RefineKeywords, refine
from genmatch.evolution.genetic import SearchResult
from genmatch.inference.effect import ArmEffects
from genmatch.inference.groups import MatchedGroups
from genmatch.inference.options import BiasAdjust, Contrast
from genmatch.outcomes.effects import estimate
from genmatch.results.characteristics import Groups
from genmatch.results.match import Match, WeightedSample, counted, with_weight_column
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import Option, OptionError, warn
from genmatch_core.options import as_list, forwards_to, strict
from genmatch_core.progress import showing

if TYPE_CHECKING:
    from genmatch.arms.study import Arms


class ArmEstimateKeywords(TypedDict, total=False):
    bias_adjust: BiasAdjust
    contrast: Contrast
    level: float
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class MatchedArms(WeightedSample):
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

    @cached_property
    def sample(self) -> Sample:  # type: ignore[override]
        """The units of all arms. Its treated are the focal arm, or else the first."""
        return self.arms._whole

    @cached_property
    def reasons(self) -> pd.Series:
        return first_reasons(self.withdrawn, losses(self.matches))

    @property
    def requested_estimand(self) -> Estimand:
        return "ATE" if self.arms.focal is None else "ATT"

    @property
    def _table_groups(self) -> Groups:
        members = {str(level): self.arms._in(level) for level in self.arms.levels}
        return Groups(members, self.arms._target, "target's")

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
        arms, n_columns = self.arms, len(self.arms.levels) + 1
        codes = {"in the data": arms._row_codes}
        for reason, own in self._row_reasons.groupby(self._row_reasons):
            codes[f"dropped: {reason}"] = arms._row_codes[own.index]
        codes["in the target"] = arms._codes[self._kept]
        codes["with weight"] = arms._codes[self.unit_weights > 0]
        # Rows without an arm have the code −1, and are counted last.
        rows = {key: np.bincount(at % n_columns, minlength=n_columns) for key, at in codes.items()}
        rows["effective size"] = np.append(self.effective_sizes, 0).round().astype(np.int64)
        table = pd.DataFrame.from_dict(rows, "index", columns=[*arms.levels, "(no arm)"])
        return table.loc[table.any(axis=1), table.any()]

    @property
    def effective_sizes(self) -> pd.Series:
        """Each arm's (Σw)²/Σw²."""
        levels = self.arms.levels
        sizes = [effective_size(self.unit_weights[self.arms._in(level)]) for level in levels]
        return pd.Series(sizes, pd.Index(levels, name="arm"), name="effective_size")

    @property
    def estimand(self) -> str:
        """`"ATE"`, or with a focal arm `"ATT"`; `"FSATE"` or `"FSATT"` once the target loses units."""
        return f"FS{self.requested_estimand}" if self.n_lost else self.requested_estimand

    @property
    def notices(self) -> tuple[str, ...]:
        """What a reader of the result should know: the data's notices, and the target's losses."""
        if not self.n_lost:
            return self.arms.notices
        return (
            *self.arms.notices,
            f"{self.n_lost} of the target's units were dropped for all arms, so the estimand is the "
            f"feasible one, {self.estimand}: the effects among the {self._kept.sum():,} that remain. "
            f"Rows dropped: {counted(self._row_reasons)}.",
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
        return MatchedGroups(
            sample=self.sample,
            design=next(iter(self.matches.values())).design,
            levels=self.arms.levels,
            codes=self.arms._codes,
            focal=self.arms._target,
            target=self._target_weights,
            weights=self.unit_weights,
            pairing=self._pairing(),
            estimand=self.estimand,
            concerns=self.concerns,
        )

    @cached_property
    def against_target(self) -> dict[Hashable, Match]:
        """For each arm in `matches`, a `Match` of the whole target (treated) and its full weights.

        It is what is checked and scored. When the target is everybody it has no pairs, and holds
        the arm's units twice, so it is not for estimating an effect.
        """
        if self.arms.focal is not None:
            return dict(self.matches)
        whole, found = self.sample, {}
        for level, matched in self.matches.items():
            both = part_of(matched).with_own_target(whole)
            weights = np.append(self._target_weights, self.unit_weights[self.arms._in(level)])
            weights *= both.weights[0] / whole.weights[0]
            found[level] = Match.of_units(both, matched.design, weights, reason="left the target")
        return found

    @forwards_to(refine)
    @showing("Refining the matching")
    def refine(self, fitness: FitnessLike | None = None, **options: Unpack[RefineKeywords]) -> Self:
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
        refined = {level: refine(one, fitness, **options) for level, one in self.matches.items()}
        return replace(self, matches=refined)

    @strict
    def data(self, weight_column: str = "weight") -> pd.DataFrame:
        """The rows that are used, with all of their columns, and their weights in a new one."""
        data, weights = self.sample.data, self.weights.to_numpy()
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
        if (extra := as_list(extra)) and denominator == "pooled":
            raise OptionError(
                Option("extra"), " columns share only the target's SD among the arms. Leave out ",
                Option("denominator"), ".",
            )  # fmt: skip
        tables = {
            level: _arm_minus_target(one.balance(extra=extra, denominator=denominator))
            for level, one in self.against_target.items()
        }
        return pd.concat(tables, names=["arm"])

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
    def _kept(self) -> Flags:
        """The units that remain in the target."""
        kept = self.arms._target.copy()
        kept[self.reasons.index] = False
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
        return self.sample.weights * self._kept

    @cached_property
    def unit_weights(self) -> Floats:  # type: ignore[override]
        """A unit of the target stands for itself, and any unit for those that it is the match of."""
        weights = self._target_weights
        for matched in self.matches.values():
            part = part_of(matched)
            weights[part.units] += matched.unit_weights * ~part.treated * self._scale(matched)
        return weights

    def _pairing(self) -> Pairing | None:
        """All arms' links, between the cells of units that no arm's matching tells apart."""
        weights, each = self.sample.weights, []
        for arm in self.matches.values():
            if (pairing := arm.pairing) is None:
                return None
            of_unit = np.full(len(weights), len(pairing.cells))
            of_unit[part_of(arm).units] = pairing.cells.of_unit
            tilts = np.ones(len(pairing.weights)) if pairing.tilts is None else pairing.tilts
            links = pairing.seekers, pairing.partners, pairing.weights * self._scale(arm), tilts
            each.append(Pairing(Cells(of_unit, weights), *links))
        cells = Cells.of_equal([self.arms._codes, *(one.cells.of_unit for one in each)], weights)
        return Pairing.joined([links.split(cells) for links in each])

    def _scale(self, matched: Match) -> float:
        """Each arm's sample has weights of mean 1, and this takes them back to the common scale."""
        part = part_of(matched)
        return float(self.sample.weights[part.units[0]] / part.weights[0])

    def __repr__(self) -> str:
        summary = (
            f"MatchedArms({self.estimand}: {len(self.arms.levels)} arms stand for "
            f"{self._kept.sum()} units, {len(self._row_reasons)} rows dropped)"
        )
        return "\n".join([summary, *self.notices, *self.concerns])


def _arm_minus_target(balance: pd.DataFrame) -> pd.DataFrame:
    """A two-group table, turned to read arm minus target. Tests go: the groups may share units."""
    columns: dict[str, pd.Series] = {}
    for when in ("", "_before"):
        columns |= {
            f"smd{when}": 0.0 - balance[f"smd{when}"],
            f"ks{when}": balance[f"ks{when}"],
            f"hellinger{when}": balance[f"hellinger{when}"],
            f"variance_ratio{when}": 1 / balance[f"variance_ratio{when}"],
            f"mean_arm{when}": balance[f"mean_control{when}"],
            f"mean_target{when}": balance[f"mean_treated{when}"],
        }
    return pd.DataFrame(columns).assign(smd_denominator=balance["smd_denominator"])
