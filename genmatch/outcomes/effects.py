"""`estimate`, `effects` and `decompose`: they choose the outcomes, run the analysis, and shape it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack, overload

import numpy as np
import pandas as pd

from genmatch.data.expressions import columns_of
from genmatch.data.sample import Sample
from genmatch.inference.adjustment import linear_fit, warn_unreached
from genmatch.inference.analysis import Further, Readers, analyse
from genmatch.inference.effect import ArmEffects, Effect, Estimates
from genmatch.inference.groups import MatchedGroups, Matchings, datasets_of
from genmatch.inference.options import AllEstimateKeywords, EstimateOptions
from genmatch.inference.outcome import (
    Outcome,
    Outcomes,
    named,
    outcome_values,
    require_outcome,
    require_untimed,
    values_of,
)
from genmatch.inference.subgroups import By, listed, mean_smds, splits_of
from genmatch.outcomes.column import Column, ConditionalOdds, Quantile, Spread
from genmatch.presentation.tables import rounding
from genmatch.results.match import FOCAL_NOUNS, Match, Matched, as_match
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, Option, OptionError, warn
from genmatch_core.options import forwards_to, strict
from genmatch_core.progress import showing

KINDS = {"quantile": Quantile, "sd": Spread}
MEAN_DIFFERENCES = ("difference in means", "risk difference")


@overload
def estimate(
    matched: Matched | Sequence[Matched], outcome: Hashable, **options: Unpack[AllEstimateKeywords]
) -> Effect: ...
@overload
def estimate(
    matched: Matchings, outcome: Hashable, **options: Unpack[AllEstimateKeywords]
) -> Effect | ArmEffects: ...
@forwards_to(EstimateOptions)
@showing("Estimating the effect")
def estimate(
    matched: Matchings, outcome: Hashable, **options: Unpack[AllEstimateKeywords]
) -> Effect | ArmEffects:
    """Estimate the effect of treatment on an outcome.

    Parameters
    ----------
    matched
        A `Match`, a search's result or matched arms. A list with one for each imputation is pooled.
    outcome
        A column of the sample's data. It may be missing only in rows that are unused.
    bias_adjust
        How to correct for the differences in covariates that matching leaves. The default is
        `"flexible"`: a ridge regression of the outcome on curves, steps and products. `True` or
        `"linear"` is the regression of Abadie and Imbens (2011), and is the default where
        `variance_neighbors` or `method` asks for a published formula. A scikit-learn regressor is
        cloned, seeded and cross-fitted. `False` makes no correction.
    variance_neighbors
        How many own-group neighbours give each unit's outcome variance in the Abadie-Imbens
        standard error; 0 assumes one constant variance. A count gives the published formula. The
        linear adjustment's default is two neighbours, with a correction for its own noise.
    target
        Whether the error is about the effect in the `"population"` or in this `"sample"`.
    contrast, quantile
        The `"difference"` or `"ratio"` of means, which for a 0/1 outcome are risks; their
        `"odds_ratio"`, which in risk sets is conditional; the difference at a `"quantile"`; or the
        difference in `"sd"`.
    method
        By default the error comes from influence values, which allow for the sample's `cluster`
        and `survey_strata`. Without those, the linear adjustment and none take the design's
        published formula: `"abadie_imbens"` with replacement; `"clustered"` on the matched set,
        which is no cluster of the data, without replacement; and robust `"regression"` for strata
        and weights. `"subsampling"` matches again on parts of the sample.
    level
        The coverage of `Effect.ci`.
    n_subsamples, seed
        How many parts subsampling draws; and the seed of those and of the models' folds.

    Returns
    -------
    Effect or ArmEffects
        The estimate, with its standard error, interval and p-value; for arms, every contrast's.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> round(genmatch.estimate(genmatch.match(sample), "re78", bias_adjust=False).estimate)
    1705
    """
    return estimate_one(matched, outcome, EstimateOptions(**options)).results[outcome]


def estimate_one(
    matched: Matchings, outcome: Hashable, options: EstimateOptions, further: Further = None
) -> Estimates:
    """All that `estimate` finds."""
    datasets, options = checked_datasets(matched, options)
    if not pd.api.types.is_hashable(outcome):
        fault = " must name one column. genmatch.effects takes several."
        raise OptionError(Option("outcome"), fault)

    def read(groups: MatchedGroups) -> Outcome:
        return _outcome(groups, outcome, outcome_values(groups, outcome), options)

    return analyse(datasets, {outcome: read}, None, options, further)


@forwards_to(estimate)
@showing("Estimating the effects")
def effects(
    matched: Matchings, outcomes: Outcomes, *, by: By = None, **options: Unpack[AllEstimateKeywords]
) -> pd.DataFrame:
    """Estimate the effects on several outcomes, in all or within subgroups.

    An outcome with missing values is estimated on the pairs in which both units have it. That
    assumes that the covariates explain who lacks it, and gives the feasible estimand. An outcome or
    a subgroup that cannot be estimated has a row of NaN. All concerns are issued as warnings.

    Parameters
    ----------
    matched
        As in `estimate`.
    outcomes
        Columns, Series by index label, or expressions such as `"wt82 - wt71"`; or a dict that
        names them.
    by
        A column, Series or expression that was fixed before treatment, or a list of them to take
        in turn. A subgroup is the focal units with one of its values, and their matches.
    bias_adjust, variance_neighbors, target, contrast, quantile, method, level, n_subsamples, seed
        As in `estimate`. With `by`, errors always come from influence values.

    Returns
    -------
    pandas.DataFrame
        A row per outcome, subgroup and pair of arms: `estimate`, `se`, `low`, `high`, `p_value`;
        the focal units used, `n`, and those that lack it, `n_missing`; `estimand`, `contrast`,
        and the standard error's `method`, which can differ between outcomes; and any `restart_sd`.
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
    found = estimate_effects(matched, outcomes, by, **options)
    for concern in found.concerns:
        warn(concern)
    return found.table


@strict
def subgroup_balance(matched: Matchings, by: By) -> pd.DataFrame:
    """The balance between each subgroup's focal units and their matches.

    Parameters
    ----------
    matched, by
        As in `effects`. Over imputations, the SMDs are averaged.

    Returns
    -------
    pandas.DataFrame
        A row per balance term, or per arm and term, and a column of SMDs per subgroup, all over
        the whole sample's SDs. A subgroup that is too small to compare has NaN.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "married"])
    >>> genmatch.subgroup_balance(genmatch.match(sample), "married").shape
    (2, 2)
    """
    tables = {}
    for splits in splits_of(datasets_of(matched), by):
        name, levels, smds = splits[0].name, splits[0].levels, {}
        for level in levels:
            with suppress(DataError):
                smds[level] = mean_smds(splits, (one.part(one.whole, level) for one in splits))
        tables[name] = pd.DataFrame(smds, columns=pd.Index(levels, name=name))
    if not tables:
        raise OptionError(Option("by"), " must name the subgroups.")
    if len(tables) == 1:
        return tables[name]
    return pd.concat(tables, axis=1, names=["by", "subgroup"], sort=False)


def estimate_effects(
    matched: Matchings, outcomes: Outcomes, by: By = None, further: Further = None, **options: Any
) -> Estimates:
    """All that `effects` finds. Its concerns are held, and not issued as warnings."""
    datasets, settings = checked_datasets(matched, EstimateOptions(**options), by)
    return analyse(datasets, readers(datasets[0].sample, outcomes, settings), by, settings, further)


def readers(sample: Sample, outcomes: Outcomes, options: EstimateOptions) -> Readers:
    """An unknown name is refused now. An outcome that has no effect fails alone, when it is read."""
    sources = named(outcomes)
    if sample.exact:
        require_untimed(sample)
    for source in sources.values():
        for column in () if isinstance(source, pd.Series) else columns_of(sample._data, source):
            sample.column(column)

    def read(name: Hashable, groups: MatchedGroups) -> Outcome:
        require_outcome(groups, sources[name])
        try:
            values = values_of(groups, sources[name], name)
        except DataError as error:
            if len(sources) == 1:
                raise
            # The cause quotes a row, and a table's failures are shared.
            fault = f"{name!r} is not a finite number in every row. Estimate it alone to see where."
            raise DataError(fault) from error
        return _outcome(groups, name, values, options)

    return {name: partial(read, name) for name in sources}


def _outcome(
    groups: MatchedGroups, name: Hashable, values: Floats, options: EstimateOptions
) -> Outcome:
    if (timing := groups.sample.timing) and options.contrast != "odds_ratio":
        raise DataError(timing.analysis)
    kind = ConditionalOdds if timing else KINDS.get(options.contrast, Column)
    return kind(groups, name, values, options)


def checked_datasets(
    matched: Matchings, options: EstimateOptions, by: By = None
) -> tuple[list[MatchedGroups], EstimateOptions]:
    """The matchings and the options, as each needs the other. Options that cannot act are refused."""
    datasets = datasets_of(matched)
    if datasets[0].sample.windows and options.contrast == "odds_ratio":
        if options.adjustment == "regressor":
            raise OptionError(Option("bias_adjust"), " takes no regressor for this odds ratio.")
        options = replace(options, bias_adjust=options.adjustment != "none")
    if listed(by):
        options.require_covariance("between subgroups")
    for groups in datasets:
        for name, needed in options.idle(groups).items():
            raise OptionError(
                Option(name), " cannot act on this estimate, whose standard error is of the kind "
                f"{options.method_for(groups)!r}. Leave it out, or pass ", needed, ".",
            )  # fmt: skip
    if options.method == "clustered" and datasets[0].sample.cluster is None:
        warn(
            Option("method", options.method), " clusters on the matched sets alone. If units were "
            "sampled or treated in clusters, such as schools, name their column in ",
            Option("cluster", python="Sample(cluster=...)"), ".",
        )  # fmt: skip
    return datasets, options


@dataclass(frozen=True, kw_only=True)
class Decomposition:
    """overall = feasible_share × feasible + (1 − feasible_share) × non_feasible.

    This is equation 1 of King, Lucas and Nielsen (2017).

    Parameters
    ----------
    feasible, feasible_share
        The effect on the focal units that were matched, and their share. Only this rests on matching.
    non_feasible, extrapolation
        The effect on the others, NaN if there are none, and the model on which it rests.
    overall
        The effect on all focal units.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.decompose(genmatch.match(sample), "re78").feasible_share
    1.0
    """

    feasible: Effect
    non_feasible: float
    feasible_share: float
    overall: float
    extrapolation: str

    def __str__(self) -> str:
        noun = FOCAL_NOUNS[self.feasible.estimand[-3:]]
        parts = self.feasible.estimate, self.non_feasible, self.overall
        feasible, rest, overall = map(rounding(parts[:1], parts[1:2]), parts)
        return (
            f"The matched {self.feasible_share:.1%} of the {noun} have an effect of {feasible}. For the "
            f"rest it is {rest}, extrapolated by {self.extrapolation}. Together that is {overall}."
        )


@forwards_to(estimate)
@showing("Estimating the effect")
def decompose(
    matched: Matched, outcome: Hashable, **options: Unpack[AllEstimateKeywords]
) -> Decomposition:
    """Split SATT, or SATC, into the effect on the units that remain and on those that left.

    Rows dropped as incomplete are outside the sample, and so outside both parts.

    Parameters
    ----------
    matched, outcome, bias_adjust, variance_neighbors, target, contrast, quantile, method, level
        As in `estimate`, which gives the feasible part. The contrast must be the difference.
    n_subsamples, seed
        The same.

    Returns
    -------
    Decomposition
        Both parts, and their weighted mean.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> split = genmatch.decompose(genmatch.match(sample, caliper=0.2), "re78")
    >>> round(split.feasible_share, 2)
    0.73
    """
    matched = as_match(matched)
    return split_effect(matched, estimate(matched, outcome, **options))


def split_effect(matched: Match, feasible: Effect) -> Decomposition:
    """The decomposition around an effect that is already estimated."""
    if matched.requested_estimand == "ATE" or feasible.contrast not in MEAN_DIFFERENCES:
        needs = "Only for ATT or ATC, and with ", Option("contrast", "difference")
        raise OptionError(*needs, ", does an effect split into two parts.")
    sample = matched.sample
    focal = sample.to_balance(matched.requested_estimand).focal
    left = focal & (matched.unit_weights == 0)
    values = outcome_values(matched, feasible.outcome, needed=left)
    share, non_feasible = 1 - sample.weights[left].sum() / sample.weights[focal].sum(), np.nan
    informative = ~focal & ~np.isnan(values)
    if left.any():
        weights = sample.weights * informative, sample.weights * left
        fit = linear_fit(sample.covariates.values, np.nan_to_num(values), *weights)
        warn_unreached(sample, fit.unreached)
        gap = np.average((values - fit.fitted)[left], weights=sample.weights[left])
        non_feasible = float(gap if matched.requested_estimand == "ATT" else -gap)
    noun = "controls" if matched.requested_estimand == "ATT" else "treated units"
    others = f"{informative.sum()} {noun} with an outcome"
    return Decomposition(
        feasible=feasible,
        non_feasible=non_feasible,
        feasible_share=float(share),
        overall=float(share * feasible.estimate + (1 - share) * np.nan_to_num(non_feasible)),
        extrapolation=f"a linear regression of the outcome on the covariates, fitted to the {others}",
    )
