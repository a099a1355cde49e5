"""A methods paragraph for one analysis, with the works that it cites."""

from collections.abc import Iterable, Iterator
from math import isfinite

from compare.advice import confinement
from compare.analysis import Analysis
from compare.reporting import outcome_prose, words
from compare.reporting.answer import MOST_LISTED
from compare.scoring import Score
from fitness import Hellinger, Measure
from genmatch import Effect, Match, Sample, SearchResult, Sensitivity, __version__
from genmatch.toolkit import (
    FEWEST_FOR_CURVES,
    FOCAL_NOUNS,
    EstimateOptions,
    Genetic,
    Refined,
    groups_of,
    in_words,
    labelled,
)

REFERENCES = {
    **outcome_prose.REFERENCES,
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
    "flexible": "with a model of the outcome that mixed ridge regression, kernel ridge regression "
    "and boosted trees by their out-of-sample error",
}
# The parts of an effect's `method`, as a sentence has them.
ERRORS = {
    "influence values": "the estimator's influence function",
    "Abadie-Imbens": "the formula for matching with replacement (Abadie and Imbens 2006)",
    "weighted regression": "a weighted regression",
    "HC3": "robust to unequal variances (HC3)",
    "population": "for the effect in the population",
    "sample": "for the effect in this sample",
    "local variance": "with the outcome's variance estimated from neighbouring units",
    "constant variance": "with one variance for all units",
    "regression-corrected": "allowing for the noise of the adjustment",
    "2016 adjustment": "allowing for the estimation of the score (Abadie and Imbens 2016)",
}


def methods(analysis: Analysis, bounds: Sensitivity | None = None) -> tuple[str, list[str]]:
    """The paragraph, and its references."""
    matched, balance, further = analysis.matched, analysis.balance, analysis.further
    labels = matched.sample.labels
    sentences = [
        *data_sentences(matched.sample),
        _design_sentences(analysis),
        *balanced_too(matched.sample),
        _sample_sentence(matched),
        "The largest absolute standardised mean difference (SMD) was "
        f"{words.smd_in_words(balance['smd_before'].abs().max())} before matching and "
        f"{words.smd_in_words(balance['smd'].abs().max())} after.",
        _score_sentence(analysis.scores[0]),
        *outcome_prose.imputation_sentences(further),
    ]
    options, effect = EstimateOptions(**analysis.estimate_options), analysis.effect
    if analysis.needed_no_model:
        sentences.append("No differences remained for a model of the outcome to correct.")
    elif further.outcomes or effect is not None:
        sentences += adjustment_sentences(
            _adjustment(matched, options),
            is_paired=matched.pairing is not None and not matched.design.has_sets,
        )
    if effect is not None:
        outcome = words.shown_name(effect.outcome, labels)
        sentences += [
            f"The {effect.contrast} for {outcome} was {words.effect_in_words(effect)}.",
            error_sentence(effect),
        ]
    sentences += _further_errors(analysis)
    sentences += outcome_prose.outcome_sentences(further, labels)
    if (lives := further.survival) is not None:
        errors = errors_in_words(lives.hazard_ratio.method)
        sentences += outcome_prose.survival_sentences(lives, labels)
        sentences.append(f"The standard errors of these three came from {errors}.")
    if bounds is not None:
        sentences.append(
            f"We bounded the {bounds.alternative} {bounds.test} test for hidden bias (Rosenbaum 2002). "
            f"{hidden_bias(bounds, effect)}"
        )
    return closed(sentences, matched.design.references)


def _adjustment(matched: Match, options: EstimateOptions) -> str:
    if options.adjustment == "regressor":
        return type(options.bias_adjust).__name__
    groups = groups_of(matched)
    is_small = (groups.members[groups.supplying].sum(axis=1) < FEWEST_FOR_CURVES).all()
    return "ridge" if is_small and options.adjustment == "flexible" else options.adjustment


def _design_sentences(analysis: Analysis) -> str:
    """The design's own, with any search put before any refinement."""
    matched = analysis.matched
    said, first = matched.design.describe(matched), matched.design
    while isinstance(first, Refined):
        first = first.base
    if analysis.search is not None:
        search = search_sentence(analysis.search)
    elif isinstance(first, Genetic) and first.measure is not None:
        # A point of a front was chosen for its size as well.
        search = f"The search judged balance by {_aim(first.measure)}."
    else:
        return said
    searched = first.describe(matched)
    return f"{searched} {search}{said.removeprefix(searched)}"


def _sample_sentence(matched: Match) -> str:
    sample = (
        f"The matched sample had {matched.n_treated:,} treated units and {matched.n_controls:,} "
        f"controls, and the estimand was {words.spelled_out(matched.estimand)}"
    )
    if not matched.n_lost:
        return f"{sample}."
    noun = FOCAL_NOUNS[matched.requested_estimand]
    return f"{sample}, since {matched.n_lost:,} of the {noun} had been dropped."


def _further_errors(analysis: Analysis) -> Iterator[str]:
    """Few events can change one outcome's method, and subgroups always use influence values."""
    further, labels = analysis.further, analysis.matched.sample.labels
    by_method: dict[str, list[str]] = {}
    if further.effects is not None:
        for name, method in further.effects["method"].items():
            by_method.setdefault(method, []).append(words.shown_name(name, labels))
    for method, names in by_method.items():
        whose = f" for {in_words(names)}" if len(by_method) > 1 else ""
        yield f"Standard errors{whose} came from {errors_in_words(method)}."
    if further.subgroups is not None:
        named = list(by_method) if analysis.effect is None else [analysis.effect.method]
        if named != [method := further.subgroups["method"].iloc[0]]:
            yield f"Within subgroups, standard errors came from {errors_in_words(method)}."


def hidden_bias(bounds: Sensitivity, effect: Effect | None) -> str:
    about = "The bounds are about the unadjusted differences within pairs"
    if bounds.critical_gamma <= 1:
        return f"{about}, whose p-value is at least {bounds.alpha:g} even without any hidden bias."
    if effect is not None and bounds.direction * (effect.estimate - int(effect.is_ratio)) < 0:
        return (
            f"{about}, which point the other way from the estimate: in them the treated's outcomes "
            f"are {'higher' if bounds.direction > 0 else 'lower'}. So the bounds give the estimate "
            "no support."
        )
    return (
        f"{about}, whose p-value could reach {bounds.alpha:g} only if an unmeasured covariate "
        f"multiplied the odds of treatment within pairs by {bounds.critical_gamma:.2f} or more."
    )


def closed(sentences: list[str], references: Iterable[str]) -> tuple[str, list[str]]:
    """A whole paragraph, with these references and those of `REFERENCES` that it cites."""
    paragraph = " ".join([*sentences, f"We used genmatch {__version__}."])
    cited = [full for short, full in REFERENCES.items() if short in paragraph]
    return paragraph, sorted({*cited, *references})


def aim_of(search: SearchResult) -> str:
    measure = search.match.design.optimised
    return f"the loss {search.fitness_name}" if measure is None else _aim(measure)


def _aim(measure: Measure) -> str:
    credit = " (Oyenubi and Wittenberg 2021)" if type(measure) is Hellinger else ""
    return f"the {'mean' if measure.aggregate == 'mean' else 'largest'} {measure.label}{credit}"


def search_sentence(search: SearchResult) -> str:
    return (
        f"The search minimised {aim_of(search)}; it tried {search.n_evaluations:,} sets of weights, "
        f"from seed {search.seed}, and stopped {search.stopped}."
    )


def data_sentences(sample: Sample) -> list[str]:
    sentences = []
    if n_left := len(sample.excluded):
        rows = "one row" if n_left == 1 else f"{n_left:,} rows"
        sentences.append(f"We left out {rows} with missing values.")
    if sample.missing == "indicator":
        sentences.append("Any missing covariate values were filled in, and marked by indicators.")
    if (sample.weights != 1).any():
        sentences.append("Units carried sample weights.")
    return sentences


def balanced_too(sample: Sample) -> list[str]:
    others = [one for one in sample.balance.sources if one not in sample.covariates.sources]
    names = list(labelled(map(str, others), sample.labels).values())
    if len(names) > MOST_LISTED:
        return [f"Balance was also judged on {len(names)} further terms."]
    return [f"Balance was also judged on {in_words(names)}."] if names else []


def adjustment_sentences(adjustment: str, is_paired: bool) -> list[str]:
    """`adjustment` is as an `Effect` names it."""
    if adjustment == "none":
        return ["We did not adjust for the differences that remained."]
    how = ADJUSTMENTS.get(adjustment, f"with a cross-fitted {adjustment} model of the outcome")
    credit = " (after Abadie and Imbens 2011)" if is_paired else ""
    return [f"We adjusted for the differences that remained{credit} {how}."]


def errors_in_words(method: str) -> str:
    # How imputations were pooled has a sentence of its own.
    if method.startswith("Rubin"):
        method = method.partition("; ")[2]
    return ", ".join(ERRORS.get(part, part) for part in method.split(", "))


def error_sentence(effect: Effect) -> str:
    freedom = (
        f"; the interval used {effect.df:,.0f} degrees of freedom" if isfinite(effect.df) else ""
    )
    return f"The standard error came from {errors_in_words(effect.method)}{freedom}."


def _score_sentence(score: Score) -> str:
    against = ""
    if score.matched.requested_estimand == "ATE" and not score.problem.form.prunes_focal:
        against = ", taken between each group and the whole sample rather than between the groups,"
    best = words.best_of(score)
    best = f"between {best.replace(' to ', ' and ')}" if " to " in best else best
    return (
        "We checked the matching against the balance-sample size frontier (after King, Lucas and "
        f"Nielsen 2017). Its size (the {score.size_definition}) was {score.size:,.0f} and its "
        f"{words.glossed(score.measure)}{against} was {words.value_of(score)}; the least possible at "
        f"that size{confinement(score)} was {best}."
    )
