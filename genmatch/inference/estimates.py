"""What an analysis returns: effects by outcome, subgroup and contrast."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from genmatch.inference.effect import Effect


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ArmEffects:
    """Every contrast of the arms on one outcome, all for the same target.

    Parameters
    ----------
    outcome, estimand, contrast, method, adjustment, level, concerns
        As in `Effect`.
    table
        `estimate`, `se`, `low`, `high` and `p_value`, by `arm` and `versus`, later level first.
    effects
        The same contrasts, each as an `Effect`.
    covariance
        Their covariance matrix. It and `se` are of logarithms for ratios.
    means
        The target's mean outcome under each arm: its `estimate` and `se`.
    joint_test
        Wald's test that all arms are equal: the F `statistic`, on `df` and `df_denominator`
        degrees of freedom, and its `p_value`.

    Examples
    --------
    >>> import genmatch
    >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
    >>> effects = genmatch.Arms(data, "arm", ["age", "educ"]).match().estimate("re78")
    >>> int(effects.joint_test["df"])
    2
    """

    outcome: Hashable
    estimand: str
    contrast: str
    method: str
    adjustment: str
    level: float
    table: pd.DataFrame
    effects: dict[tuple[Hashable, Hashable], Effect]
    covariance: pd.DataFrame
    means: pd.DataFrame
    joint_test: pd.Series
    concerns: tuple[str, ...]

    @property
    def description(self) -> str:
        """What the table holds, and the joint test, in words."""
        test, scale = self.joint_test, " of the logs" if self.contrast.endswith("ratio") else ""
        return (
            f"{self.estimand} on {self.outcome}: {self.contrast}, with {100 * self.level:g}% "
            f"intervals. Bias adjustment: {self.adjustment}. Standard errors{scale}: {self.method}. "
            f"Test that all arms are equal: F({test['df']:.0f}, {test['df_denominator']:.0f}) = "
            f"{test['statistic']:.3g}, p = {test['p_value']:.3g}."
        )

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(), self.description, *self.concerns])


class Key(NamedTuple):
    """`by` and `subgroup` are None for everybody."""

    outcome: Hashable
    by: Hashable
    subgroup: Hashable
    arm: Hashable
    versus: Hashable


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimates:
    """Everything that one analysis found, pooled over any imputations.

    A contrast that could not be estimated has no effect, and a row of NaN in the `table`. `results`
    and `further` are by outcome, for everybody. `concerns` include the `failures`.
    """

    table: pd.DataFrame
    effects: dict[Key, Effect] = field(default_factory=dict)
    results: dict[Hashable, Effect | ArmEffects] = field(default_factory=dict)
    further: dict[Hashable, Any] = field(default_factory=dict)
    concerns: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()


def effect_row(effect: Effect) -> dict[str, object]:
    row = effect.estimate, effect.se, *effect.ci, effect.p_value
    spread: dict[str, object] = {"restart_sd": effect.restart_sd} if effect.restarts else {}
    return dict(zip(("estimate", "se", "low", "high", "p_value"), row, strict=True)) | spread
