"""A methods paragraph for one analysis, with the works that it cites."""

from math import isfinite

from compare.analysis import Analysis
from compare.reporting import outcome_prose
from fitness import Hellinger
from genmatch import Match, Sample, __version__
from genmatch.inference.options import EstimateOptions
from genmatch.presentation.tables import significant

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
    "Oyenubi and Wittenberg 2020": "Oyenubi, A. and Wittenberg, M. (2020). Does the choice of "
    "balance-measure matter under Genetic Matching? ERSA working paper 819.",
}
ADJUSTMENTS = {
    "none": "",
    "linear": ", adjusted by regression on the covariates (Abadie and Imbens 2011),",
    "flexible": ", adjusted for the remaining differences (Abadie and Imbens 2011) by out-of-sample "
    "predictions from a mixture of ridge regression, kernel ridge regression and boosted trees,",
}
TARGETS = {
    "ATT": "the average treatment effect on the treated",
    "ATC": "the average treatment effect on the controls",
    "ATE": "the average treatment effect",
}


def estimand_in_words(matched: Match) -> str:
    remaining = ", among the units that remain" if matched.n_lost else ""
    return f"{TARGETS[matched.requested_estimand]}{remaining} ({matched.estimand})"


def methods(analysis: Analysis) -> tuple[str, list[str]]:
    """The paragraph, and its references."""
    matched, balance = analysis.matched, analysis.balance
    sentences = [
        matched.design.describe(matched),
        *_search_sentences(analysis),
        *_data_sentences(matched.sample),
        f"The matched sample has {matched.n_treated:,} treated units and {matched.n_controls:,} "
        f"controls, and the estimand is {estimand_in_words(matched)}.",
        f"The largest absolute standardised mean difference was "
        f"{balance['smd_before'].abs().max():.3f} before matching and "
        f"{balance['smd'].abs().max():.3f} after.",
    ]
    first = analysis.scores[0]
    best = significant(round(first.upper, 9), 3)
    best = best if first.exact else f"between {significant(first.lower, 3)} and {best}"
    sentences.append(
        f"On the {first.measure.replace('_', ' ')} it scores {significant(first.value, 3)}; "
        f"the best possible at the same {first.size_definition} is {best} "
        "(after King, Lucas and Nielsen 2017)."
    )
    sentences += outcome_prose.imputation_sentences(analysis.further)
    options = EstimateOptions(**analysis.estimate_options)
    model = type(options.bias_adjust).__name__
    adjusted = ADJUSTMENTS.get(
        options.adjustment, f", adjusted by a cross-fitted {model} of the outcome,"
    )
    if (effect := analysis.effect) is not None:
        method = effect.method
        if method.startswith("Abadie"):
            method += "; Abadie and Imbens 2006"
            method += "; Abadie and Imbens 2016" if "2016" in method else ""
        if isfinite(effect.df):
            method += f"; {effect.df:,.0f} degrees of freedom"
        low, high = map(significant, effect.ci)
        sentences.append(
            f"The {effect.contrast} for {effect.outcome}{adjusted} was "
            f"{significant(effect.estimate)}, with a {100 * effect.level:g}% confidence interval of "
            f"{low} to {high} ({method})."
        )
    sentences += outcome_prose.outcome_sentences(analysis.further, adjusted)
    paragraph = " ".join([*sentences, f"The analysis was made with genmatch {__version__}."])
    cited = [full for short, full in REFERENCES.items() if short in paragraph]
    return paragraph, sorted({*cited, *matched.design.references})


def _search_sentences(analysis: Analysis) -> list[str]:
    if (search := analysis.search) is None:
        return []
    measure = search.match.design.optimised
    aim = f"the loss {search.fitness_name}"
    if measure is not None:
        aim = f"the {'mean' if measure.aggregate == 'mean' else 'largest'} {measure.label}"
    if type(measure) is Hellinger:
        aim += " (Oyenubi and Wittenberg 2020)"
    return [
        f"The search evaluated {search.n_evaluations:,} candidate weightings, from seed "
        f"{search.seed}, to minimise {aim}, and stopped {search.stopped}."
    ]


def _data_sentences(sample: Sample) -> list[str]:
    sentences = []
    if len(sample.excluded):
        sentences.append(f"We left out {len(sample.excluded):,} rows with missing values.")
    if sample.missing == "indicator":
        sentences.append("Missing covariates were filled, and marked by indicators.")
    if (sample.weights != 1).any():
        sentences.append("Units carried sample weights.")
    return sentences
