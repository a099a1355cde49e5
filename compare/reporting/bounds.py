"""The sections on hidden bias."""

import pandas as pd

from compare.analysis import Analysis
from compare.reporting import words
from compare.reporting.blocks import Section, Table, Text, records
from compare.reporting.effects import for_print, named
from genmatch import Effect
from genmatch.toolkit.analysis import STRENGTHS, estimate_effects, explained_away, rosenbaum_bounds
from genmatch.toolkit.analysis import named as named_outcomes
from genmatch.toolkit.designs import in_words
from genmatch.toolkit.presentation import tables
from genmatch_core.errors import DataError, warn
from genmatch_core.storage import Json

BOUNDS = ["Least p", "Greatest p", "Least estimate", "Greatest estimate"]
HEADINGS = ["Robustness value", "For the interval", "E-value", "For its interval"]


def hidden_bias(section: Section, analysis: Analysis) -> None:
    """A row for each estimate and, for the first, one sentence and its benchmarks."""
    if not (found := {name: one for name, one in analysis.bounds.items() if one.effect.se > 0}):
        return
    (subject, first), labels = next(iter(found.items())), analysis.sample.labels
    table = pd.DataFrame(map(vars, found.values()), list(found), STRENGTHS).rename_axis("outcome")
    section.record["hidden_bias"] = records(table)
    sentence = explained_away(first, subject, lambda name: words.shown_name(name, labels))
    section.answer["Hidden bias"] = sentence
    section.methods.append(sentence)
    shares = table.iloc[:, :2].map("{:.1%}".format, na_action="ignore")
    shown = shares.join(table.iloc[:, 2:].map("{:.2f}".format, na_action="ignore"))
    shown = shown.set_axis(HEADINGS, axis=1).dropna(axis=1, how="all").rename_axis("Outcome")
    section.add(Table(shown, "Hidden bias", in_terminal=len(found) > 1))
    if first.shares is not None:
        section.record["benchmarks"] = records(first.benchmarks)
    section.note(
        "The robustness value is the share of the remaining variation in both treatment and outcome "
        "that an unmeasured covariate must explain to take the estimate, or its interval, to no effect. "
        * (HEADINGS[0] in shown)
        + "The E-value is the risk ratio that a hidden covariate needs with both treatment and outcome."
    )


def negative_controls(section: Section, analysis: Analysis) -> None:
    if (outcomes := analysis.question.negative_controls) is None:
        return
    found, shared = [], analysis.question.shared
    for name, source in named_outcomes(outcomes).items():
        try:
            found.append(estimate_effects(analysis.pooled, {name: source}, **shared))
        except DataError as error:
            # The cause may quote a row, so it stays out of the report.
            section.concerns.append(f"The negative control {name!r} could not be tested.")
            warn(error)
    if not found:
        return
    section.record["negative_controls"] = records(table := pd.concat(one.table for one in found))
    section.add(Table(for_print(table, analysis), "Negative controls"))
    effects = (effect for one in found for effect in one.effects.values())
    names = [named(one, analysis) for one in effects if one.p_value < 1 - one.level]
    which = f"for {in_words(names)}, which is a sign of hidden bias" if names else "for none"
    verdict = f"Of the outcomes that treatment cannot affect, the interval excludes 0 {which}."
    section.answer["Hidden bias"] = verdict
    section.methods.append(verdict)
    section.concerns += [verdict] * bool(names)


def rosenbaum(section: Section, analysis: Analysis) -> None:
    question = analysis.question
    if not question.gammas:
        return
    bounds = rosenbaum_bounds(analysis.pooled, question.outcome, question.gammas)
    section.files["sensitivity.csv"] = table = bounds["table"]
    section.record["sensitivity"] = {**bounds, "table": records(table)}
    shown = table.map(tables.rounding(table.filter(like="estimate").to_numpy().ravel()))
    shown = shown.assign(**table.filter(like="p_").map(tables.p_in_print))
    verdict = _verdict(bounds, analysis.effects)
    test = f"{bounds['alternative']} {bounds['test']} test"
    shown = shown.set_axis(BOUNDS[: shown.shape[1]], axis=1).rename("{:g}".format)
    section.add(Text(verdict, "Rosenbaum's bounds"), Table(shown.rename_axis("Gamma")))
    section.brief.append(section.blocks[-2])
    section.note(
        f"Rosenbaum's bounds on the {test}, without a model of the outcome. Gamma is the most by "
        "which an unmeasured covariate multiplies the odds of treatment within a set. Any "
        "estimates are Hodges and Lehmann's, of a constant effect."
    )
    section.methods += [f"We bounded the {test} for hidden bias (Rosenbaum 2002).", verdict]


def _verdict(bounds: Json, effects: list[Effect]) -> str:
    sets = "pairs" if bounds["test"].startswith(("Wilcoxon", "McNemar")) else "sets"
    about, alpha = f"The bounds are about the unadjusted differences within {sets}", bounds["alpha"]
    if bounds["critical_gamma"] <= 1:
        return f"{about}, whose p-value is at least {alpha:g} even without any hidden bias."
    if effects and bounds["direction"] * effects[0].difference < 0:
        return (
            f"{about}, which point the other way from the estimate: in them the treated's outcomes "
            f"are {'higher' if bounds['direction'] > 0 else 'lower'}. So the bounds give the estimate "
            "no support."
        )
    return (
        f"{about}, whose p-value could reach {alpha:g} only if an unmeasured covariate "
        f"multiplied the odds of treatment within {sets} by {bounds['critical_gamma']:.2f} or more."
    )
