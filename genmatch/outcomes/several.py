"""`effects`: a table of several outcomes, in all or by subgroup, pooled over any imputations."""

from collections.abc import Hashable
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd

from genmatch.data.columns import count_by_group
from genmatch.data.expressions import Source
from genmatch.inference.effect import Effect, checked_options, effect_of, estimate
from genmatch.inference.estimator import Estimator
from genmatch.inference.influence import Sampling
from genmatch.inference.options import AllEstimateKeywords, EstimateOptions
from genmatch.inference.weighting import target_weights
from genmatch.outcomes.imputed import Matchings, as_matches, in_imputation
from genmatch.outcomes.parts import observed_part
from genmatch.outcomes.pooling import joint_p_value, pooled
from genmatch.outcomes.reading import Outcomes, named, outcome_of
from genmatch.outcomes.subgroups import Compared, Subgroups, compare_subgroups
from genmatch.results.concerns import POOR_SMD
from genmatch.results.match import FOCAL_NOUNS, Match
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, Option, OptionError, listing, warn
from genmatch_core.options import as_list, forwards_to, strict
from genmatch_core.progress import showing

Row = dict[str, object]


@forwards_to(estimate)
@showing("Estimating the effects")
def effects(
    matched: Matchings,
    outcomes: Outcomes,
    *,
    by: Source = None,
    **options: Unpack[AllEstimateKeywords],
) -> pd.DataFrame:
    """Estimate the effects on several outcomes, in all or within subgroups.

    An outcome with gaps is estimated on the pairs in which both units have it, with a warning.
    That assumes that the covariates explain who lacks it, and gives the feasible estimand.

    Parameters
    ----------
    matched
        A `Match`, or a search's result. A list with one for each imputation is pooled.
    outcomes
        Columns, Series by index label, or expressions such as `"wt82 - wt71"`; or a dict that
        names them. An expression is Python code: never build one from untrusted text.
    by
        A column, Series or expression that was fixed before treatment. A subgroup is the focal
        units with one of its values, and their matches. One that is poorly balanced is warned of.
    bias_adjust, variance_neighbors, target, contrast, quantile, method, level, n_subsamples, seed
        As in `estimate`. With `by`, errors always come from influence values.

    Returns
    -------
    pandas.DataFrame
        A row per outcome, or per outcome and subgroup: `estimate`, `se`, `low`, `high`, `p_value`;
        the focal units used, `n`, and those lost to gaps, `n_missing`; `estimand`, `contrast`,
        and the standard error's `method`, which can differ between outcomes.
        `by` adds each subgroup's `largest_smd`; its `difference` from the first subgroup, or for
        ratios their ratio, with `difference_low` and `difference_high`; and `p_difference`, which
        tests that the effect is the same in all. No p-value is adjusted for there being several.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re75"])
    >>> matched = genmatch.match(sample, exact=["married"])
    >>> genmatch.effects(matched, ["re78", "re78 - re75"], by="married")["n"].tolist()
    [150, 35, 150, 35]
    """
    matches, sources = as_matches(matched), named(outcomes)
    settings = EstimateOptions(**options)
    for option in ("method", "variance_neighbors"):
        if by is not None and getattr(settings, option) is not None:
            raise OptionError(
                Option(option), " gives no covariance between subgroups, which ", Option("by"),
                " needs. Leave it out.",
            )  # fmt: skip
    checked = [checked_options(one, settings) for one in matches]
    subgroups = None if by is None else _subgroups(checked, by)
    rows: dict[Hashable, Row] = {}
    for name, source in sources.items():
        observed = _observed(checked, source, name)
        if subgroups is None:
            found = [effect_of(one.estimator(settings), name) for one in observed]
            pairs = [(one.whole, one.part) for one in observed]
            rows[name] = _row(pooled(found), pairs, repr(name))
        else:
            rows |= _subgroup_rows(observed, subgroups, name, settings)
    if subgroups is None:
        index = pd.Index(list(rows), name="outcome", tupleize_cols=False)
    else:
        index = pd.MultiIndex.from_tuples(list(rows), names=["outcome", subgroups[0].name])
    return pd.DataFrame(list(rows.values()), index=index)


@strict
def subgroup_balance(matched: Matchings, by: Source) -> pd.DataFrame:
    """The balance between each subgroup's focal units and their matches.

    Parameters
    ----------
    matched, by
        As in `effects`. Over imputations, the SMDs are averaged.

    Returns
    -------
    pandas.DataFrame
        A row per balance term and a column of SMDs per subgroup, all over the whole sample's SDs.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "married"])
    >>> genmatch.subgroup_balance(genmatch.match(sample), "married").shape
    (2, 2)
    """
    matches = as_matches(matched)
    subgroups = _subgroups(matches, by)
    tables = [own.smds(own.parts(one)) for own, one in zip(subgroups, matches, strict=True)]
    return _averaged(tables).rename_axis(columns=subgroups[0].name)


class _Observed(NamedTuple):
    """One data set's outcome, with the part of its matching that has it."""

    whole: Match
    part: Match
    values: Floats

    def estimator(self, options: EstimateOptions) -> Estimator:
        estimator = Estimator(self.part, self.values, options)
        estimator.sampling = self.sampling
        return estimator

    @property
    def sampling(self) -> Sampling:
        return Sampling.of(self.whole if self.whole.sample.cluster is None else self.part)


def _observed(matches: list[Match], source: Source, name: Hashable) -> list[_Observed]:
    found: list[_Observed] = []
    for position, matched in enumerate(matches):
        with in_imputation(position, len(matches)):
            values = outcome_of(matched, source, name)
            part = observed_part(matched, ~np.isnan(values))
            gaps = np.isnan(values) & (matched.unit_weights > 0)
            missing = (
                f"The outcome {name!r} is missing for {gaps.sum():,} matched units "
                f"({count_by_group(gaps, matched.sample.treated)})"
            )
            if not (part.n_treated and part.n_controls):
                raise DataError(f"{missing}, which leaves nobody to compare.")
        if gaps.any() and all(one.part is one.whole for one in found):
            warn(
                f"{missing}. Its effect is the {part.estimand} of the {_n_focal(part):,} of "
                f"{_n_focal(matched):,} {FOCAL_NOUNS[matched.requested_estimand]} that can still be "
                "compared. To use them all, impute it."
            )
        found.append(_Observed(matched, part, values))
    return found


def _subgroups(matches: list[Match], by: Source) -> list[Subgroups]:
    subgroups = [Subgroups.of(one, by) for one in matches]
    for position, own in enumerate(subgroups, 1):
        if own.levels != subgroups[0].levels:
            raise DataError(
                f"The subgroups of {own.name!r} are {listing(subgroups[0].levels)} in imputation "
                f"1, but {listing(own.levels)} in imputation {position}. Merge the rare ones."
            )
    return subgroups


def _subgroup_rows(
    observed: list[_Observed], subgroups: list[Subgroups], name: Hashable, options: EstimateOptions
) -> dict[Hashable, Row]:
    compared: list[Compared] = []
    wholes, parts, balances = [], [], []
    for position, (one, own) in enumerate(zip(observed, subgroups, strict=True)):
        with in_imputation(position, len(observed)):
            wholes.append(own.parts(one.whole))
            parts.append(
                wholes[-1] if one.part is one.whole else own.parts(one.part, f" with {name!r}")
            )
            balances.append(own.smds(parts[-1]))
            compared.append(
                compare_subgroups(own, one.part, parts[-1], name, one.values, options, one.sampling)
            )
    by, smds = subgroups[0].name, _averaged(balances).abs()
    has_gaps = any(one.part is not one.whole for one in observed)
    among = f" among the units that have {name!r}" if has_gaps else ""
    _warn_of_imbalance(subgroups[0], smds, as_list(observed[0].whole.design.options.exact), among)
    differences = [pooled(same) for same in zip(*(c.differences for c in compared), strict=True)]
    p_value = _p_of_no_difference(compared, differences)
    rows: dict[Hashable, Row] = {}
    for at, level in enumerate(subgroups[0].levels):
        effect, gap = pooled([one.effects[at] for one in compared]), differences[at - 1]
        pairs = [(whole[level], part[level]) for whole, part in zip(wholes, parts, strict=True)]
        rows[name, level] = _row(effect, pairs, f"{name!r} in the subgroup {level!r} of {by!r}") | {
            "largest_smd": smds.iloc[:, at].max(),
            "difference": gap.estimate if at else np.nan,
            "difference_low": gap.ci[0] if at else np.nan,
            "difference_high": gap.ci[1] if at else np.nan,
            "p_difference": p_value,
        }
    return rows


def _p_of_no_difference(compared: list[Compared], differences: list[Effect]) -> float:
    if len(differences) == 1:
        return differences[0].p_value
    gaps = np.array([[gap.estimate for gap in one.differences] for one in compared])
    return joint_p_value(
        np.log(gaps) if differences[0].is_ratio else gaps,
        np.array([one.covariance for one in compared]),
        min(gap.df for one in compared for gap in one.differences),
    )


def effect_row(effect: Effect) -> Row:
    low, high = effect.ci
    return {
        "estimate": effect.estimate,
        "se": effect.se,
        "low": low,
        "high": high,
        "p_value": effect.p_value,
    }


def _row(effect: Effect, pairs: list[tuple[Match, Match]], subject: str) -> Row:
    """`pairs` has each data set's matching, and its part with the outcome."""
    if effect.concerns:
        warn(f"For {subject}: {' '.join(effect.concerns)}")
    n_whole, n_part = np.mean([list(map(_n_focal, pair)) for pair in pairs], axis=0)
    return effect_row(effect) | {
        "n": round(n_part),
        "n_missing": round(n_whole - n_part),
        "estimand": effect.estimand,
        "contrast": effect.contrast,
        "method": effect.method,
    }


def _n_focal(matched: Match) -> int:
    return int(np.count_nonzero(target_weights(matched)))


def _averaged(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).groupby(level=0, sort=False).mean()


def _warn_of_imbalance(
    subgroups: Subgroups, smds: pd.DataFrame, exact: list[Hashable], among: str
) -> None:
    poor = [
        f"{own.max():.2f} for {own.idxmax()!r} in {level!r}"
        for level, own in smds.items()
        if own.max() > POOR_SMD
    ]
    if poor:
        by, is_exact = subgroups.name, subgroups.is_column and subgroups.name in exact
        within = (
            ("Match within the subgroups, with ", Option("exact", [by]), ". ")
            if subgroups.is_column
            else ("Make the subgroups a column, and match within them with ", Option("exact"), ". ")
        )
        warn(
            f"Not every subgroup of {by!r} is itself balanced{among}: the largest SMD is "
            f"{', and '.join(poor)}. ", *(() if is_exact else within),
            "To balance a covariate in each, add its interaction with the subgroups to ",
            Option("balance"), ", and search or refine.",
        )  # fmt: skip
