"""A methods paragraph for one analysis, with the works that it cites."""

from collections.abc import Iterable
from math import isfinite

from compare.analysis import Analysis
from compare.reporting import outcome_prose, words
from compare.scoring import Score
from fitness import Hellinger
from genmatch import Effect, Match, Sample, SearchResult, __version__
from genmatch.toolkit import FOCAL_NOUNS, EstimateOptions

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
}
ADJUSTMENTS = {
    "linear": "by linear regression on the covariates",
    "flexible": "with out-of-sample predictions of the outcome from a mixture of ridge regression, "
    "kernel ridge regression and boosted trees",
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


def estimand_in_words(matched: Match) -> str:
    whom = f"the {FOCAL_NOUNS[matched.requested_estimand]}"
    if matched.n_lost:
        whom += " that remained"
    elif matched.requested_estimand == "ATE":
        whom = "all units"
    return f"the effect of treatment among {whom} ({matched.estimand})"


def methods(analysis: Analysis) -> tuple[str, list[str]]:
    """The paragraph, and its references."""
    matched, balance, further = analysis.matched, analysis.balance, analysis.further
    design = matched.design.describe(matched)
    if (search := analysis.search) is not None:
        # The search comes before any refinement.
        searched = search.match.design.describe(search.match)
        design = f"{searched} {search_sentence(search)}{design.removeprefix(searched)}"
    sentences = [
        *data_sentences(matched.sample),
        design,
        f"The matched sample had {matched.n_treated:,} treated units and {matched.n_controls:,} "
        f"controls, and the estimand was {estimand_in_words(matched)}.",
        "The largest absolute standardised mean difference (SMD) was "
        f"{words.smd_in_words(balance['smd_before'].abs().max())} before matching and "
        f"{words.smd_in_words(balance['smd'].abs().max())} after.",
        _score_sentence(analysis.scores[0]),
        *outcome_prose.imputation_sentences(further),
    ]
    if further.outcomes or analysis.effect is not None:
        options = EstimateOptions(**analysis.estimate_options)
        is_own = options.adjustment == "regressor"
        sentences += adjustment_sentences(
            type(options.bias_adjust).__name__ if is_own else options.adjustment,
            is_paired=matched.pairing is not None and not matched.design.has_sets,
        )
    if (effect := analysis.effect) is not None:
        outcome = words.shown_name(effect.outcome, matched.sample.labels)
        sentences += [
            f"The {effect.contrast} for {outcome} was {words.effect_in_words(effect)}.",
            error_sentence(effect),
        ]
    sentences += outcome_prose.outcome_sentences(further)
    if further.survival is not None:
        errors = errors_in_words(further.survival.hazard_ratio.method)
        sentences.append(f"Their standard errors came from {errors}.")
    return closed(sentences, matched.design.references)


def closed(sentences: list[str], references: Iterable[str]) -> tuple[str, list[str]]:
    """A whole paragraph, with these references and those of `REFERENCES` that it cites."""
    paragraph = " ".join([*sentences, f"We used genmatch {__version__}."])
    cited = [full for short, full in REFERENCES.items() if short in paragraph]
    return paragraph, sorted({*cited, *references})


def aim_of(search: SearchResult) -> str:
    if (measure := search.match.design.optimised) is None:
        return f"the loss {search.fitness_name}"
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
        f"Nielsen 2017): its {words.measure_name(score.measure)}{against} was {words.value_of(score)}, "
        f"and the least possible{words.confinement(score)} at the same {score.size_definition} was "
        f"{best}."
    )
