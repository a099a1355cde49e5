"""The sections on hidden bias."""

import pandas as pd

from compare.analysis import SURVIVAL_OPTIONS, Analysis
from compare.reporting import words
from compare.reporting.blocks import Section, Table, Text, records
from compare.reporting.effects import for_print, pair_in_words
from genmatch import Effect
from genmatch.toolkit.analysis import estimate_effects, rosenbaum_bounds
from genmatch.toolkit.designs import in_words
from genmatch.toolkit.presentation import significant
from genmatch_core.storage import Json

BOUNDS = {
    "p_lower": "Least p",
    "p_upper": "Greatest p",
    "estimate_lower": "Least estimate",
    "estimate_upper": "Greatest estimate",
}
STRENGTHS = {
    "robustness_value": "Robustness value",
    "robustness_value_interval": "For the interval",
    "e_value": "E-value",
    "e_value_interval": "For its interval",
}


def hidden_bias(section: Section, analysis: Analysis) -> None:
    """One sentence on the first estimate, and a row for each."""
    if not (found := [one for one in analysis.bounds.values() if one.effect.se > 0]):
        return
    first, labels = found[0], analysis.sample.labels
    names = [_named(one.effect, analysis) for one in found]
    table = pd.DataFrame(map(vars, found), pd.Index(names, name="outcome"), list(STRENGTHS))
    section.record["hidden_bias"] = records(table)
    needs = f"be tied to both treatment and outcome by a risk ratio of {first.e_value:.2f} (the E-value)"
    if first.shares is not None:
        name, strongest = next(first.benchmarks.iterrows())
        needs = (
            f"explain {first.robustness_value:.1%} of the remaining variation in both treatment and "
            f"outcome, where the strongest measured one, {words.shown_name(name, labels)}, explains "
            f"{strongest['treatment_share']:.1%} and {strongest['outcome_share']:.1%}"
        )
    low, high = first.effect.ci
    already = ", whose interval already includes no effect" * (low <= first.effect.is_ratio <= high)
    sentence = (
        f"To explain away the estimate for {names[0]}{already}, a hidden covariate must {needs}."
    )
    section.answer["Hidden bias"] = sentence
    section.methods.append(sentence)
    shown = table.dropna(axis=1, how="all").map(significant, na_action="ignore").fillna("")
    section.add(Table(shown.rename(columns=STRENGTHS), "Hidden bias", in_terminal=len(found) > 1))
    section.note(
        "The robustness value is the share of the remaining variation in both treatment and outcome "
        "that an unmeasured covariate must explain to take the estimate, or its interval, to no effect. "
        "The E-value is the risk ratio by which it must be tied to both."
    )


def negative_controls(section: Section, analysis: Analysis) -> None:
    if (outcomes := analysis.question.negative_controls) is None:
        return
    options = {name: getattr(analysis.question.settings, name) for name in SURVIVAL_OPTIONS}
    found = estimate_effects(analysis.pooled, outcomes, **options)
    section.record["negative_controls"] = records(found.table)
    section.add(
        Table(for_print(found.table, analysis), "Negative controls"), *map(Text, found.failures)
    )
    names = [_named(one, analysis) for one in found.effects.values() if one.p_value < 1 - one.level]
    which = f"for {in_words(names)}, which is a sign of hidden bias" if names else "for none"
    verdict = f"Of the outcomes that treatment cannot affect, the interval excludes 0 {which}."
    section.answer["Hidden bias"] = verdict
    section.methods.append(verdict)
    section.concerns += [*found.failures, *[verdict] * bool(names)]


def _named(effect: Effect, analysis: Analysis) -> str:
    name = words.shown_name(effect.outcome, analysis.sample.labels)
    return name + pair_in_words(effect, analysis)


def rosenbaum(section: Section, analysis: Analysis) -> None:
    question = analysis.question
    if not question.gammas:
        return
    bounds = rosenbaum_bounds(analysis.pooled, question.outcome, question.gammas)
    section.record["sensitivity"] = {**bounds, "table": records(bounds["table"])}
    section.files["sensitivity.csv"] = bounds["table"]
    columns = {
        heading: bounds["table"][name].map(
            words.p_in_print if name.startswith("p_") else significant
        )
        for name, heading in BOUNDS.items()
        if name in bounds["table"]
    }
    # The effect is there only if its own step succeeded.
    verdict = _verdict(bounds, vars(analysis).get("effect"))
    test = f"{bounds['alternative']} {bounds['test']} test"
    section.add(
        Text(verdict, "Rosenbaum's bounds"),
        Table(pd.DataFrame(columns).rename("{:g}".format).rename_axis("Gamma")),
    )
    section.note(
        f"Rosenbaum's bounds on the {test}, without a model of the outcome. Gamma is the most by "
        "which an unmeasured covariate multiplies the odds of treatment within a set. Any "
        "estimates are Hodges and Lehmann's, of a constant effect."
    )
    section.methods += [f"We bounded the {test} for hidden bias (Rosenbaum 2002).", verdict]


def _verdict(bounds: Json, effect: Effect | None) -> str:
    sets = "pairs" if bounds["test"].startswith(("Wilcoxon", "McNemar")) else "sets"
    about = f"The bounds are about the unadjusted differences within {sets}"
    if bounds["critical_gamma"] <= 1:
        return (
            f"{about}, whose p-value is at least {bounds['alpha']:g} even without any hidden bias."
        )
    if effect is not None and bounds["direction"] * effect.difference < 0:
        return (
            f"{about}, which point the other way from the estimate: in them the treated's outcomes "
            f"are {'higher' if bounds['direction'] > 0 else 'lower'}. So the bounds give the estimate "
            "no support."
        )
    return (
        f"{about}, whose p-value could reach {bounds['alpha']:g} only if an unmeasured covariate "
        f"multiplied the odds of treatment within {sets} by {bounds['critical_gamma']:.2f} or more."
    )
