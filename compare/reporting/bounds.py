"""The section on hidden bias."""

import pandas as pd

import genmatch
from compare.analysis import Analysis
from compare.reporting import words
from compare.reporting.blocks import Section, Table, Text, records
from genmatch import Effect, Sensitivity
from genmatch.toolkit.presentation import significant

BOUNDS = {
    "p_lower": "Least p",
    "p_upper": "Greatest p",
    "estimate_lower": "Least estimate",
    "estimate_upper": "Greatest estimate",
}


def hidden_bias(section: Section, analysis: Analysis) -> None:
    question = analysis.question
    if not question.gammas:
        return
    bounds = genmatch.sensitivity(analysis.pooled, question.outcome, gammas=question.gammas)
    section.record["sensitivity"] = {**vars(bounds), "table": records(bounds.table)}
    section.files["sensitivity.csv"] = bounds.table
    columns = {
        heading: bounds.table[name].map(words.p_in_print if name.startswith("p_") else significant)
        for name, heading in BOUNDS.items()
        if name in bounds.table
    }
    # The effect is there only if its own step succeeded.
    verdict = _verdict(bounds, vars(analysis).get("effect"))
    test = f"{bounds.alternative} {bounds.test} test"
    section.add(
        Text(verdict, "Hidden bias"),
        Table(pd.DataFrame(columns).rename("{:g}".format).rename_axis("Gamma")),
    )
    section.note(
        f"Rosenbaum's bounds on the {test}, without a model of the outcome. Gamma is the most by "
        "which an unmeasured covariate multiplies the odds of treatment within a pair. Any "
        "estimates are Hodges and Lehmann's, of a constant effect."
    )
    section.methods += [f"We bounded the {test} for hidden bias (Rosenbaum 2002).", verdict]


def _verdict(bounds: Sensitivity, effect: Effect | None) -> str:
    about = "The bounds are about the unadjusted differences within pairs"
    if bounds.critical_gamma <= 1:
        return f"{about}, whose p-value is at least {bounds.alpha:g} even without any hidden bias."
    if effect is not None and bounds.direction * effect.difference < 0:
        return (
            f"{about}, which point the other way from the estimate: in them the treated's outcomes "
            f"are {'higher' if bounds.direction > 0 else 'lower'}. So the bounds give the estimate "
            "no support."
        )
    return (
        f"{about}, whose p-value could reach {bounds.alpha:g} only if an unmeasured covariate "
        f"multiplied the odds of treatment within pairs by {bounds.critical_gamma:.2f} or more."
    )
