"""The sentences that sections share in a methods paragraph, with the works that it cites."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import zip_longest
from math import isclose, isfinite

import numpy as np

from compare.analysis import Analysis
from compare.reporting import words
from compare.reporting.blocks import Page
from fitness import Fitness, Hellinger
from fitness.toolkit import Unstored, aim_of
from genmatch import Effect, Match, Sample, SearchResult, __version__
from genmatch.toolkit.analysis import FEWEST_FOR_CURVES, ErrorMethod
from genmatch.toolkit.data import Cells, labelled, shortlist_of
from genmatch.toolkit.designs import in_words
from genmatch_core.errors import Advice
from genmatch_core.options import grouped

REFERENCES = {
    "Rubin 1987": "Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
    "Barnard and Rubin 1999": "Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom "
    "with multiple imputation. Biometrika 86(4), 948-955.",
    "Abadie and Imbens 2006": "Abadie, A. and Imbens, G. W. (2006). Large sample properties of "
    "matching estimators for average treatment effects. Econometrica 74(1), 235-267.",
    "Abadie and Imbens 2011": "Abadie, A. and Imbens, G. W. (2011). Bias-corrected matching "
    "estimators for average treatment effects. Journal of Business & Economic Statistics 29(1), 1-11.",
    "Abadie and Imbens 2016": "Abadie, A. and Imbens, G. W. (2016). Matching on the estimated "
    "propensity score. Econometrica 84(2), 781-807.",
    "King, Lucas and Nielsen 2017": "King, G., Lucas, C. and Nielsen, R. A. (2017). The "
    "balance-sample size frontier in matching methods for causal inference. American Journal of "
    "Political Science 61(2), 473-489.",
    "Oyenubi and Wittenberg 2021": "Oyenubi, A. and Wittenberg, M. (2021). Does the choice of "
    "balance-measure matter under Genetic Matching? Empirical Economics 61(1), 489-502.",
    "Rosenbaum 2002": "Rosenbaum, P. R. (2002). Observational Studies, 2nd edition. Springer.",
}
ADJUSTMENTS = {
    "linear": "by linear regression on the covariates",
    "ridge": "by ridge regression on the covariates",
    "flexible": "with a ridge regression of the outcome on linear, spline, interaction and kernel "
    "terms, with thresholds added by forward selection",
}
ERRORS = {
    "influence": "the estimator's influence function",
    "abadie_imbens": "the formula for matching with replacement (Abadie and Imbens 2006)",
    "clustered": "a weighted regression, clustered on the matched set",
    "regression": "a weighted regression, robust to unequal variances (HC3)",
    "subsampling": "subsampling",
}
PLAIN_SURVIVAL = (
    "Risks and restricted mean times without the event came from weighted Kaplan-Meier curves, and "
    "the marginal hazard ratio from a weighted Cox model with no covariates and Efron's method for "
    "ties."
)
ADJUSTED_SURVIVAL = (
    "For the time to the event, censoring was handled by a doubly robust transformation of the "
    "outcome, from penalised Cox models of the event and of censoring, which assumes that censoring "
    "is unrelated to the risk given the covariates and the group. The transformed outcome was then "
    "adjusted like any other. The hazard ratio is marginal."
)
COMPETING = (
    "Risks were cumulative incidences, which allow for the competing event; a weighted curve of "
    "them is Aalen and Johansen's. The restricted mean counted the time after it as free of the event."
)
BY_LEAD = (
    "Each effect was on the change in the outcome since the last period before treatment. At each "
    "lead, the controls that had started treatment by then left, as did units that were not observed."
)


def methods(page: Page) -> tuple[str, list[str]]:
    """The paragraph, in which no sentence is repeated, and its references."""
    sentences = dict.fromkeys(text for section in page.sections for text in section.methods)
    paragraph = " ".join([*sentences, f"We used genmatch {__version__}."])
    cited = [full for short, full in REFERENCES.items() if short in paragraph]
    return paragraph, sorted({*cited, *(work for one in page.sections for work in one.references)})


def by_arm(texts: Mapping[Hashable, str], arms: Collection[Hashable] = ()) -> list[str]:
    """Each text once, after the arms that it is true of, unless that is all of them."""
    return [
        text if len(levels) == len(arms or texts) else Advice(f"For {in_words(levels)}: ", text)
        for text, levels in grouped((text, arm) for arm, text in texts.items()).items()
    ]


def sentences_by_arm(texts: Mapping[Hashable, str]) -> Iterator[str]:
    """The same, sentence by sentence, so that what the arms have in common is said once."""
    for sentences in zip_longest(*(re.split(r"(?<=\.) (?=[A-Z])", one) for one in texts.values())):
        said = {arm: one for arm, one in zip(texts, sentences, strict=True) if one}
        yield from by_arm(said, texts)


def credited_aim(measure: Fitness) -> str:
    credit = " (Oyenubi and Wittenberg 2021)" if type(measure) is Hellinger else ""
    return f"the {aim_of(measure)}{credit}"


def search_sentence(search: SearchResult) -> str:
    aim = credited_aim(search.match.design.origin.optimised or Unstored(search.fitness_name))
    return (
        f"The search minimised {aim}; it tried {search.n_evaluations:,} sets of weights"
        f"{search.subsample}, from seed {search.seed}, and stopped {search.stopped}."
    )


def data_sentences(sample: Sample) -> list[str]:
    sentences = []
    if pool := shortlist_of(sample):
        sentences.append(
            f"From a larger pool we kept each treated unit's {pool['n_nearest']} nearest allowed controls "
            f"by Mahalanobis distance, and left {pool['n_left']:,} rows behind. Figures before "
            "matching describe this shortlist."
        )
    if n_left := len(sample.excluded):
        rows = "one row" if n_left == 1 else f"{n_left:,} rows"
        sentences.append(f"We left out {rows} with missing values.")
    if sample.missing == "indicator":
        sentences.append("Missing covariate values got indicators, and missing numbers the mean.")
    if (sample.weights != 1).any():
        sentences.append("Units carried sample weights.")
    return sentences


def balanced_too(sample: Sample) -> list[str]:
    others = [one for one in sample.balance.sources if one not in sample.covariates.sources]
    names = list(labelled(map(str, others), sample.labels).values())
    if len(names) > words.MOST_LISTED:
        return [f"Balance was also judged on {len(names)} further terms."]
    return [f"Balance was also judged on {in_words(names)}."] if names else []


def adjustment_sentences(effects: list[Effect], analysis: Analysis) -> list[str]:
    if needed_no_model(effects, analysis):
        return ["No differences remained for a model of the outcome to correct."]
    groups, adjustment = analysis.groups, effects[0].adjustment
    if effects[0].contrast.startswith("conditional"):
        terms = "the exposure" + " and the covariates" * (adjustment != "none")
        return [f"We fitted a conditional logistic regression on {terms}, within the matched sets."]
    is_small = groups.members[groups.supplying].sum(axis=1).max() < FEWEST_FOR_CURVES
    adjustment = "ridge" if is_small and adjustment == "flexible" else adjustment
    is_paired = groups.pairing is not None and not groups.design.has_sets
    return [adjustment_in_words(adjustment, is_paired=is_paired)]


def adjustment_in_words(adjustment: str, *, is_paired: bool) -> str:
    """`adjustment` is as an `Effect` names it."""
    if adjustment == "none":
        return "We did not adjust for the differences that remained."
    how = ADJUSTMENTS.get(adjustment, f"with a cross-fitted {adjustment} model of the outcome")
    credit = " (after Abadie and Imbens 2011)" if is_paired else ""
    return f"We adjusted for the differences that remained{credit} {how}."


def needed_no_model(effects: list[Effect], analysis: Analysis) -> bool:
    """Exact matches leave the flexible adjustment nothing to do."""
    return all(
        effect.adjustment == "flexible"
        and isclose(effect.estimate, effect.unadjusted, rel_tol=1e-10)
        for effect in effects
    ) and all(isinstance(one, Match) and _is_exact(one) for one in analysis.matchings)


def _is_exact(matched: Match) -> bool:
    """Whether each combination of the covariates' values has the same share of both groups."""
    sample, weights = matched.sample, matched.unit_weights
    cells = Cells.of_equal_rows(sample.balance.values, (), weights)
    treated, controls = (
        cells.total(weights * group) / (weights @ group)
        for group in (sample.treated, ~sample.treated)
    )
    return np.allclose(treated, controls, rtol=1e-9, atol=0)


def error_sentences(effects: Collection[Effect], labels: Mapping[str, str]) -> list[str]:
    """Few events can change one outcome's method."""
    first, *others = effects
    if not others:
        freedom = f"; the interval used {first.df:,.0f} degrees of freedom" * isfinite(first.df)
        return [f"The standard error came from {_error_in_words(first.error)}{freedom}."]
    methods = grouped(
        (_error_in_words(effect.error), words.shown_name(effect.outcome, labels))
        for effect in effects
    )
    return [
        f"Standard errors{f' for {in_words(dict.fromkeys(names))}' * (len(methods) > 1)} came from {method}."
        for method, names in methods.items()
    ]


def _error_in_words(error: ErrorMethod) -> str:
    is_published = error.kind == "abadie_imbens"
    details = {
        f"with {error.n_subsamples} draws": error.kind == "subsampling",
        "for the effect in the population": is_published and error.target == "population",
        "for the effect in this sample": error.target == "sample",
        "with the outcome's variance estimated from neighbouring units": error.local_variance,
        "with one variance for all units": is_published and not error.local_variance,
        "summed within the sets of units that matches link": error.in_sets,
        f"in {error.n_clusters:,} clusters of {error.cluster}": error.n_clusters,
        f"in {error.n_strata:,} survey strata of {error.survey_strata}": error.n_strata,
        "allowing for the noise of the adjustment": error.corrected,
        "taking the score as known": error.score == "known",
        "allowing for the estimation of the score (Abadie and Imbens 2016)": error.score
        == "estimated",
    }
    return ", ".join([ERRORS[error.kind], *(text for text, holds in details.items() if holds)])
