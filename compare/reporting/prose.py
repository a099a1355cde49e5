"""A methods paragraph for one analysis, with the works that it cites."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from compare.analysis import Analysis
from genmatch import Match
from genmatch.presentation.tables import significant
from genmatch_core.options import as_list

REFERENCES = {
    "Abadie and Imbens 2006": "Abadie, A. and Imbens, G. W. (2006). Large sample properties of "
    "matching estimators for average treatment effects. Econometrica 74(1), 235-267.",
    "Abadie and Imbens 2011": "Abadie, A. and Imbens, G. W. (2011). Bias-corrected matching "
    "estimators for average treatment effects. Journal of Business & Economic Statistics 29(1), 1-11.",
    "Abadie and Imbens 2016": "Abadie, A. and Imbens, G. W. (2016). Matching on the estimated "
    "propensity score. Econometrica 84(2), 781-807.",
    "Diamond and Sekhon 2013": "Diamond, A. and Sekhon, J. S. (2013). Genetic matching for "
    "estimating causal effects. Review of Economics and Statistics 95(3), 932-945.",
    "Iacus, King and Porro 2011": "Iacus, S. M., King, G. and Porro, G. (2011). Multivariate "
    "matching methods that are monotonic imbalance bounding. Journal of the American Statistical "
    "Association 106(493), 345-361.",
    "King, Lucas and Nielsen 2017": "King, G., Lucas, C. and Nielsen, R. A. (2017). The "
    "balance-sample size frontier in matching methods for causal inference. American Journal of "
    "Political Science 61(2), 473-489.",
    "Oyenubi and Wittenberg 2020": "Oyenubi, A. and Wittenberg, M. (2020). Does the choice of "
    "balance-measure matter under Genetic Matching? ERSA working paper 819.",
    "Rosenbaum 1991": "Rosenbaum, P. R. (1991). A characterization of optimal designs for "
    "observational studies. Journal of the Royal Statistical Society B 53(3), 597-610.",
    "Rosenbaum and Rubin 1983": "Rosenbaum, P. R. and Rubin, D. B. (1983). The central role of the "
    "propensity score in observational studies for causal effects. Biometrika 70(1), 41-55.",
}
DESIGNS = {
    "nearest": "nearest-neighbour matching",
    "propensity": "propensity-score matching (Rosenbaum and Rubin 1983)",
    "exact": "exact matching",
    "coarsened": "coarsened exact matching (Iacus, King and Porro 2011)",
    "full": "optimal full matching (Rosenbaum 1991)",
    "frontier": "pruning along the balance-sample size frontier (King, Lucas and Nielsen 2017)",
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
    matched, balance, sample = analysis.matched, analysis.balance, analysis.matched.sample
    is_genetic = analysis.search is not None or matched.optimised is not None
    design = (
        "genetic matching (Diamond and Sekhon 2013)" if is_genetic else DESIGNS.get(matched.design)
    )
    covariates = (matched.recipe or {}).get("on") or dict.fromkeys(sample.distance.sources)
    sentences = [
        f"We used {design} on {_series(as_list(covariates))}, in genmatch {version('genmatch')}."
        if design
        else f"We assessed the matching with genmatch {version('genmatch')}.",
        *_design_sentences(analysis),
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
    if (effect := analysis.effect) is not None:
        cited = "Abadie and Imbens 2006" + "; Abadie and Imbens 2016" * ("2016" in effect.method)
        method = (
            f"{effect.method}; {cited}" if effect.method.startswith("Abadie") else effect.method
        )
        adjusted = ", adjusted by regression on the covariates (Abadie and Imbens 2011),"
        low, high = map(significant, effect.ci)
        sentences.append(
            f"The {effect.contrast} for {effect.outcome}{adjusted * effect.bias_adjusted} was "
            f"{significant(effect.estimate)}, with a {100 * effect.level:g}% confidence interval of "
            f"{low} to {high} ({method})."
        )
    paragraph = " ".join(sentences)
    return paragraph, [full for short, full in REFERENCES.items() if short in paragraph]


def _design_sentences(analysis: Analysis) -> list[str]:
    matched, search, sentences = analysis.matched, analysis.search, []
    sample, options, measure = matched.sample, matched.options, matched.optimised
    if search is not None:
        label = (
            f"{'mean' if measure.aggregate == 'mean' else 'largest'} {measure.label}"
            if measure
            else None
        )
        sentences.append(
            f"The search evaluated {search.n_evaluations:,} candidate weightings, from seed "
            f"{search.seed}, to minimise {f'the {label}' if label else f'the loss {search.fitness_name}'}"
            f"{' (Oyenubi and Wittenberg 2020)' * (search.fitness_name == 'hellinger')}, and chose "
            f"weights in the {search.basis} basis."
        )
    elif matched.design in ("nearest", "full") and matched.metric is not None:
        sentences.append(f"Distances were in the {matched.metric.basis} basis.")
    if options is not None and matched.design != "full":
        rule = {
            "closest": "closest pair first",
            "data": "in data order",
            "optimal": "at the least total distance",
        }
        how = (
            "with replacement, and ties shared weight"
            if options.replace
            else f"without replacement, {rule[options.order]}"
        )
        sentences.append(
            f"Each unit took {options.n_matches} match{'es' * (options.n_matches > 1)} {how}."
        )
    if options is not None:
        rules = (
            [f"agree exactly on {_series(as_list(options.exact))}"]
            if as_list(options.exact)
            else []
        )
        rules += _calipers(options.caliper, " SD") + _calipers(options.raw_caliper, "")
        rules += ["avoid a list of forbidden pairs"] * (options.forbidden is not None)
        rules += ["lie on the common support"] * bool(options.common_support)
        sentences += [f"Pairs had to {_series(rules)}."] if rules else []
    if len(sample.excluded):
        sentences.append(f"We left out {len(sample.excluded):,} rows with missing values.")
    if sample.missing == "indicator":
        sentences.append("Missing covariates were filled, and marked by indicators.")
    if (sample.weights != 1).any():
        sentences.append("Units carried sample weights.")
    return sentences


def _calipers(caliper: Any, unit: str) -> list[str]:
    if caliper is None:
        return []
    widths = (
        caliper
        if isinstance(caliper, Mapping) or hasattr(caliper, "items")
        else {"every covariate": caliper}
    )
    return [f"differ by at most {width:g}{unit} on {name}" for name, width in widths.items()]


def _series(items: list[Any]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last
