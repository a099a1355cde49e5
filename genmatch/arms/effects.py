"""The target's mean outcome under each arm, and the contrasts of those means.

An arm's matching gives the mean m that the rest of the target would have under it. The arm's own
units in the target stand for themselves, so its mean is the target's mean of y for those, and of m
for the rest. Its influence values are that mean's, plus the rest's share of those of m.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd
from scipy import special

from fitness.toolkit import effective_size
from genmatch.arms.target import in_arm, part_of
from genmatch.data.columns import first
from genmatch.designs.unmatched import Unmatched
from genmatch.inference import contrasts
from genmatch.inference.concerns import concerns_about
from genmatch.inference.effect import Effect
from genmatch.inference.estimator import Estimator, allowing_for_rarity
from genmatch.inference.influence import FEWEST_SETS, Influenced, Sampling
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import check_outcome, is_zero_or_one
from genmatch.results.match import Match
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import Advice, DataError, Option, OptionError, warn

if TYPE_CHECKING:
    from genmatch.arms.matched import MatchedArms

ArmContrast = Literal["difference", "ratio", "odds_ratio"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ArmEffects:
    """Every contrast of the arms on one outcome, all for the same target.

    Parameters
    ----------
    outcome, estimand, contrast, method, adjustment, level, concerns
        As in `Effect`.
    table
        `estimate`, `se`, `low`, `high` and `p_value`, by `arm` and `versus`, later level first.
    covariance
        The covariance matrix of those contrasts. It and `se` are of logarithms for ratios.
    means
        The target's mean outcome under each arm: its `estimate` and `se`.
    joint_test
        Wald's test that all those means are equal: the F `statistic`, on `df` and
        `df_denominator` degrees of freedom, and its `p_value`.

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


def estimate_arms(
    matched: "MatchedArms", outcome: Hashable, options: EstimateOptions
) -> ArmEffects:
    values, levels = _outcome(matched, outcome, options), matched.arms.levels
    is_binary = is_zero_or_one(values)
    # A large origin would cost a difference its digits.
    origin = 0.0
    if options.contrast == "difference" and not is_binary:
        origin = values[matched._unit_weights > 0].min()
    means, sampling, concerns, strays = _means(matched, values, origin, options)
    mean_errors = [sampling.error(mean)[0] for mean in means]
    means = allowing_for_rarity(means, values[~strays], options.contrast)
    adjustment: str = options.adjustment
    if adjustment == "regressor":
        adjustment = type(options.bias_adjust).__name__
    label = contrasts.label(options.contrast, is_binary, options.quantile)
    method = f"influence values{sampling.description}"
    is_single = [
        np.count_nonzero(matched._unit_weights[matched.arms._in(one)]) < 2 for one in levels
    ]

    pairs = [(arm, versus) for arm in range(len(levels)) for versus in range(arm)]
    slopes, gaps = np.zeros((len(pairs), len(levels))), np.zeros(len(pairs))
    rows, freedoms = [], []
    for at, pair in enumerate(pairs):
        gaps[at], slopes[at, pair] = _contrast([means[arm].value for arm in pair], options)
        parts = [means[arm] for arm in pair]
        se, df = sampling.error(Influenced.combined(gaps[at], slopes[at, pair], parts))
        if any(is_single[arm] for arm in pair):
            se = np.nan
        effect = Effect(
            outcome=outcome, estimand=matched.estimand, contrast=label, se=se, df=df,
            estimate=float(gaps[at] if options.contrast == "difference" else np.exp(gaps[at])),
            unadjusted=np.nan, level=options.level, bias_adjusted=adjustment != "none", method=method,
        )  # fmt: skip
        rows.append((effect.estimate, se, *effect.ci, effect.p_value))
        freedoms.append(df)
    index = pd.MultiIndex.from_arrays(
        [[levels[arm] for arm in side] for side in zip(*pairs, strict=True)],
        names=["arm", "versus"],
    )
    table = pd.DataFrame(rows, index, columns=["estimate", "se", "low", "high", "p_value"])
    table.attrs["estimand"] = matched.estimand
    covariance = slopes @ np.nan_to_num(sampling.covariance(means)) @ slopes.T
    if (unknown := table["se"].isna().to_numpy()).any():
        covariance[unknown] = covariance[:, unknown] = np.nan
        warn("An arm has too few matched units for a standard error, so it is NaN.")
    base = [at for at, (_, versus) in enumerate(pairs) if versus == 0]
    return ArmEffects(
        outcome=outcome,
        estimand=matched.estimand,
        contrast=label,
        method=method,
        adjustment=adjustment,
        level=options.level,
        table=table,
        covariance=pd.DataFrame(covariance, index, index),
        means=pd.DataFrame(
            {
                "estimate": [mean.value + origin for mean in means],
                "se": np.where(is_single, np.nan, mean_errors),
            },
            pd.Index(levels, name="arm"),
        ),
        joint_test=_wald(gaps[base], covariance[np.ix_(base, base)], min(freedoms)),
        concerns=tuple(concerns),
    )


def _outcome(matched: "MatchedArms", outcome: Hashable, options: EstimateOptions) -> Floats:
    if options.contrast not in get_args(ArmContrast):
        raise OptionError(
            Option("contrast", options.contrast), " does not apply to arms, whose means are "
            "compared. Choose difference, ratio or odds_ratio.",
        )  # fmt: skip
    arms, weights = matched.arms, matched._unit_weights
    values = check_outcome(
        arms._whole, outcome, next(iter(matched.matches.values())).design.columns
    )
    if (gaps := np.isnan(values) & (weights > 0)).any():
        raise DataError(
            f"The outcome {outcome!r} is missing for {gaps.sum()} matched units: "
            f"{first(arms._whole.column(outcome), gaps)}. Impute it, or match again without the "
            "rows that lack it: ", Option("require", outcome), ".",
        )  # fmt: skip
    for level in arms.levels:
        contrasts.require_ratio(options.contrast, values, weights, arms._in(level))
    return values


def _means(
    matched: "MatchedArms", values: Floats, origin: float, options: EstimateOptions
) -> tuple[list[Influenced], Sampling, list[Advice], Flags]:
    """Each arm's mean less `origin`, their shared sampling, the concerns, and the stray units."""
    arms = matched.arms
    if arms.focal is None:  # A part of the target need not have a ratio of its own.
        options = replace(options, contrast="difference")
    stand_ins, samplings, concerns = {}, [], []
    strays = np.zeros(len(values), dtype=bool)
    for level, one in matched.matches.items():
        units = part_of(one).units
        try:
            estimator = Estimator(one, values[units], options)
            of_target, of_arm = estimator.influenced_means
        except DataError as error:
            raise DataError(in_arm(level, ""), error) from error
        # Every arm's matching has the same mean for a focal arm, which is the observed one.
        for name, mean in ((arms.focal, of_target), (level, of_arm)):
            stand_ins[name] = replace(
                mean,
                value=mean.value + (estimator.origin - origin),
                influence=_sums(units, mean.influence, len(values)),
                weights=_sums(units, mean.weights, len(values)),
            )
        strays[units[estimator.strays]] = True
        samplings.append((units, estimator.sampling))
        se = estimator.sampling.error(estimator.influenced)[0]
        concerns += [in_arm(level, concern) for concern in concerns_about(estimator, se)]
    sampling = _shared_sampling(matched, samplings)
    if arms.focal is not None:
        return [stand_ins[level] for level in arms.levels], sampling, concerns, strays
    shares = matched._target_weights / matched._target_weights.sum()
    means = []
    for level in arms.levels:
        own = arms._in(level) & (shares > 0)
        rest, share = stand_ins[level], float(shares[~own].sum())
        gaps = np.where(own, values - origin - rest.value, 0.0)
        weights = share * rest.weights + shares * own
        growth = float(weights @ weights / (rest.weights @ rest.weights))
        means.append(
            Influenced(
                value=rest.value + float(shares @ gaps),
                influence=share * rest.influence + sampling.deviations(shares, gaps),
                weights=weights,
                bias=share * rest.bias,
                bias_variance=share**2 * rest.bias_variance + (growth - share**2) * rest.unlearned,
            )
        )
    return means, sampling, concerns, strays


def _shared_sampling(matched: "MatchedArms", parts: Sequence[tuple[Ints, Sampling]]) -> Sampling:
    """The data's clusters, or else the sets that the arms' own matched sets join into."""
    from scipy.sparse import coo_array, csgraph

    whole = matched.arms._whole
    sampling = Sampling.of(Match.of_units(whole, Unmatched(), whole.weights))
    in_sets = [(units, own) for units, own in parts if own.description]
    if sampling.description or not in_sets:
        return sampling
    members = np.concatenate([units for units, _ in in_sets])
    firsts = np.concatenate(
        [units[np.unique(own.groups, return_index=True)[1]][own.groups] for units, own in in_sets]
    )
    graph = coo_array((np.ones(len(members)), (members, firsts)), shape=(len(whole), len(whole)))
    sets = csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
    if effective_size(_sums(sets, matched._unit_weights)) < FEWEST_SETS:
        return sampling
    return replace(in_sets[0][1], groups=sets)


def _sums(groups: Ints, values: Floats, n_groups: int = 0) -> Floats:
    return np.bincount(groups, values, n_groups).astype(np.float64)


def _contrast(means: list[float], options: EstimateOptions) -> tuple[float, Floats]:
    value, slopes = contrasts.on_scale(options.contrast, np.array(means))
    if not np.isfinite(value):
        raise DataError(
            "The bias adjustment takes one arm's mean to 0 or below, so it has no ratio. Pass ",
            Option("bias_adjust", False), ".",
        )  # fmt: skip
    return value, slopes


def _wald(gaps: Floats, covariance: Floats, freedom: float) -> pd.Series:
    """Hotelling's form of the test, which allows for the covariance's being estimated."""
    n_gaps, statistic = len(gaps), np.nan
    denominator = freedom - n_gaps + 1
    if np.isfinite(covariance).all() and denominator > 0:
        if np.linalg.matrix_rank(covariance) == n_gaps:
            distance = float(gaps @ np.linalg.solve(covariance, gaps))
            statistic = distance * denominator / (n_gaps * freedom)
        elif not gaps.any():
            statistic = 0.0
    return pd.Series(
        {
            "statistic": statistic,
            "df": n_gaps,
            "df_denominator": denominator,
            "p_value": special.fdtrc(n_gaps, denominator, statistic),
        }
    )
