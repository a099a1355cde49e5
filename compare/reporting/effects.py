"""The sections on effects: outcomes, subgroups and times to event."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import genmatch
from compare.analysis import Analysis
from compare.reporting import prose, words
from compare.reporting.blocks import Plot, Section, Table, Text, records
from genmatch import ArmEffects, Effect, Match
from genmatch.toolkit.analysis import (
    Estimates,
    Findings,
    effect_row,
    estimate_effects,
    estimate_one,
    sensitivities,
    split_effect,
)
from genmatch.toolkit.designs import in_words
from genmatch.toolkit.presentation import plots, significant, tables
from genmatch_core.errors import MatchingError
from genmatch_core.options import grouped
from genmatch_core.storage import Json

NO_OUTCOME = "No outcome was named, so no effect is estimated; name one once the design is settled."
NOT_ESTIMATED = "The effect on {} was not estimated, so these results are incomplete."
TARGETS = {"population": "In the population", "sample": "In this sample"}
SURVIVAL_EFFECTS = ("hazard_ratio", "risk_difference", "rmst_difference")
DETAILS = ["treated", "control", "arm_mean", "versus_mean", "estimand", "contrast"]
DETAILS += ["n_treated", "n_controls", "matched_on"]


def effect_facts(result: Effect | ArmEffects) -> Json:
    if isinstance(result, Effect):
        derived = "ci", "p_value", "restart_sd"
        return vars(result) | {name: getattr(result, name) for name in derived}
    return vars(result) | {
        "effects": list(map(effect_facts, result.effects.values())),
        "table": records(result.table),
        "means": records(result.means),
        "covariance": result.covariance.to_numpy(),
    }


def outcomes(section: Section, analysis: Analysis) -> None:
    question, effects = analysis.question, analysis.effects
    if not question.outcomes and question.event is None:
        section.title, section.answer["Effect"] = "", NO_OUTCOME
    if not question.outcomes or analysis.sample.exact:
        return
    section.answer["Effect"] = NOT_ESTIMATED.format(_names(question.outcomes, analysis))
    if analysis.is_hurried and question.settings.method == "subsampling":
        return
    pooled, further = analysis.pooled, partial(_further, analysis)
    if question.outcome is None:
        found = estimate_effects(pooled, question.outcomes, None, further, **question.options)
        section.keep("effects", table := found.table)
        section.concerns += found.concerns
        shown = words.labelled_table(for_print(table, analysis), analysis.sample)
        section.add(shown, *map(Text, found.failures))
        if lacking := list(table[table["n_missing"] > 0].index.unique(0)):
            whom = f"For {_names(lacking, analysis)}, it is only among those whose outcome could be compared."
            section.answer["Whose effect"] = whom
    else:
        found = estimate_one(pooled, question.outcome, question.settings, further)
        section.concerns += (result := found.results[question.outcome]).concerns
        if isinstance(result, ArmEffects):
            _of_arms(section, analysis, result)
        else:
            _of_two_groups(section, analysis, result, found.further[question.outcome])
    effects += found.effects.values()
    targets = [(_names([one.outcome], analysis), _pair(one, analysis)) for one in effects]
    section.answer["Effect"] = _headline(effects, targets, analysis)
    if failed := [name for name in question.outcomes if name not in found.results]:
        section.answer["Effect"] += f" {NOT_ESTIMATED.format(_names(failed, analysis))}"
    section.methods[:0] = _methods(effects, analysis, *_result_sentences(effects, analysis))


def _further(analysis: Analysis, _: Hashable, findings: Findings) -> list[Effect]:
    """Keep an outcome's bounds on hidden bias, and give any effect for the other target."""
    analysis.bounds.update({named(one.effect, analysis): one for one in sensitivities(findings)})
    error = findings.effects[0].error
    if analysis.question.outcome is None or analysis.has_arms or error.kind != "influence":
        return []
    return findings.varied(target="population" if error.target == "sample" else "sample").effects


def _of_two_groups(
    section: Section, analysis: Analysis, effect: Effect, others: list[Effect]
) -> None:
    intervals = {f"{one.error.target}_ci": one.ci for one in others}
    section.record["effect"] = effect_facts(effect) | intervals
    rows = {TARGETS[one.error.target]: effect_row(one) for one in (effect, *others)}
    if effect.bias_adjusted and not prose.needed_no_model([effect], analysis):
        rows["Without adjustment"] = {"estimate": effect.unadjusted}
        if effect.has_linear:
            rows["With linear adjustment"] = {"estimate": effect.linear}
    table = pd.DataFrame.from_dict(rows, "index").rename_axis(effect.contrast.capitalize())
    number = tables.rounding((effect.estimate, *effect.ci))
    of_log = " of its logarithm" * effect.is_ratio
    shown = tables.of_estimates(table, effect.level)
    shown.insert(1, f"Standard error{of_log}", table["se"].map(number, na_action="ignore"))
    section.add(Table(shown))
    if pd.notna(effect.treated_mean):
        means = effect.treated_mean, effect.control_mean
        treated, control = map(tables.rounding(means), means)
        section.add(Text(f"The mean outcome is {treated} with treatment, and {control} without."))
    if len(effect.restarts) > 1:
        luck = (
            f"Over {len(effect.restarts)} restarts of the search, the estimate ran from "
            f"{number(min(effect.restarts))} to {number(max(effect.restarts))}, with an SD{of_log} "
            f"of {number(effect.restart_sd)}."
        )
        section.methods.append(luck)
        section.add(Text(luck))
        section.brief.append(Text(luck, "Restarts"))
    matched = analysis.pooled
    if isinstance(matched, Match) and matched.composition()["left"].notna().any():
        # The dropped units' outcomes may not allow it.
        with suppress(MatchingError):
            section.record["decomposition"] = split = split_effect(matched, effect)
            section.add(Text(str(split)))


def _of_arms(section: Section, analysis: Analysis, result: ArmEffects) -> None:
    section.record["effects"] = effect_facts(result)
    names = [f"{arm} versus {versus}" for arm, versus in result.table.index]
    section.files |= {
        "effects.csv": result.table,
        "means.csv": result.means,
        "covariance.csv": result.covariance.set_axis(names, axis=1),
    }
    number = tables.rounding([result.means["estimate"].abs().max()])
    means = result.means.map(number, na_action="ignore")
    means = means.set_axis(["Mean", "Standard error"], axis=1).rename_axis("Arm")
    verdict = words.p_in_words(result.joint_test["p_value"])
    section.add(
        Table(for_print(result.table, analysis), result.contrast.capitalize()),
        Table(means, "The target's mean under each arm"),
        Text(f"A test that all arms are equal gives {verdict}."),
    )
    section.methods.append(f"A Wald test that all arms have the same mean gave {verdict}.")


def subgroups(section: Section, analysis: Analysis) -> None:
    question = analysis.question
    if question.by and question.outcomes and not analysis.sample.exact:
        estimates = estimate_effects(
            analysis.pooled, question.outcomes, question.subgroups, **question.options
        )
        _subgroup_tables(section, analysis, estimates, "subgroups", "Effects")
        section.methods += _subgroup_sentences(estimates, analysis)
        errors = prose.error_sentences(estimates.effects.values(), analysis.sample.labels)
        section.methods += [f"Within subgroups, {text[0].lower()}{text[1:]}" for text in errors]


def survival(section: Section, analysis: Analysis) -> None:
    question = analysis.question
    if question.event is None:
        return
    section.answer["Effect"] = NOT_ESTIMATED.format("the time to the event")
    # Under delayed entry, the adjustment that a record spells out is for the other outcomes.
    adjustment = question.entry is None and question.settings.spelled_adjustment
    options: Json = question.times | question.shared | {"bias_adjust": adjustment}
    try:
        lives = genmatch.survival(analysis.pooled, by=question.subgroups, **options)
    except MatchingError:
        # If only the subgroups are at fault, everybody's estimates still stand.
        if question.by:
            survival(section, replace(analysis, question=replace(question, by=())))
        raise
    facts = {name: effect_facts(getattr(lives, name)) for name in SURVIVAL_EFFECTS}
    section.record["survival"] = {"horizon": lives.horizon, **facts}
    section.concerns += lives.concerns
    effects = list(lives.overall.effects.values())
    ratios = [one for one in effects if one.is_ratio]
    time, event = (_names([name], analysis) for name in (lives.time, lives.hazard_ratio.outcome))
    target = f"the rate of the event ({event})"
    found = genmatch.sensitivity(lives, alpha=1 - question.settings.level)
    for one in found.values() if analysis.has_arms else [found]:
        analysis.bounds[target + _pair(one.effect, analysis)] = one
    targets = [(target, _pair(one, analysis)) for one in ratios]
    section.answer["Effect"] = _headline(ratios, targets, analysis)
    horizon = f"{lives.horizon:,g} ({time})"
    is_adjusted = ratios[0].bias_adjusted
    section.add(
        Text(f"Risks and restricted means are up to a horizon of {horizon}.", "Time to event"),
        Plot(
            partial(plots.survival_plot, lives.curves, time, event, lives.horizon),
            3.4 + 0.2 * len(lives.curves.index.unique("group")),
            f"{'Adjusted' if is_adjusted else 'Unadjusted'} {lives.curves.columns[0]} curves of the matched "
            "groups, above the weighted numbers at risk.",
        ),
        Table(for_print(lives.overall.table, analysis)),
    )
    section.note(
        "The hazard ratio compares the rates of the event over the whole follow-up. The risk is the "
        "share with the event, and the restricted mean is the mean time without it."
        + " That includes the time after a competing event, even a death."
        * (question.competing is not None)
    )
    results = f"The horizon was {horizon}.", *_result_sentences(effects, analysis)
    section.methods += [
        prose.ADJUSTED_SURVIVAL if is_adjusted else prose.PLAIN_SURVIVAL,
        *[prose.COMPETING] * (question.competing is not None),
        *["Units were at risk only from their entry."] * (question.entry is not None),
        *_methods(effects, analysis, *results),
    ]
    section.files |= {
        "survival.csv": lives.overall.table.assign(horizon=lives.horizon),
        "curves.csv": lives.curves,
        "survival.png": lives.plot,
    }
    if lives.subgroups is not None:
        _subgroup_tables(section, analysis, lives.subgroups, "survival_subgroups", "Time to event")
        section.methods += _subgroup_sentences(lives.subgroups, analysis, ratios[0].contrast)


def by_lead(section: Section, analysis: Analysis) -> None:
    question = analysis.question
    if not (analysis.sample.exact and question.outcomes):
        return
    target = _names(question.outcomes, analysis)
    section.answer["Effect"] = NOT_ESTIMATED.format(target)
    (outcome,) = question.outcomes.values()
    study = genmatch.event_study(
        analysis.pooled, outcome, leads=question.leads, by=question.subgroups, **question.shared
    )
    section.keep("event_study", study.table)
    section.record["pretrend_p"], section.files["event_study.png"] = study.pretrend_p, study.plot
    section.concerns += study.concerns
    analysis.bounds.update({f"{target} at lead {at}": one for at, one in study.bounds.items()})
    later = {lead: one for lead, one in study.effects.items() if lead >= 0} or study.effects
    effects, targets = list(later.values()), [(target, f" at lead {lead}") for lead in later]
    placebo = "No placebo lead could be tested."
    if pd.notna(study.pretrend_p):
        placebo = f"A joint test of the placebo leads gave {words.p_in_words(study.pretrend_p)}."
    section.answer["Effect"] = f"{_headline(effects, targets, analysis)} {placebo}"
    counts = study.table.loc[list(later), ["n_treated", "n_controls"]].itertuples()
    sizes = [f"{treated:,} with {controls:,} at lead {lead}" for lead, treated, controls in counts]
    section.answer["Whose effect"] = f"In unit-periods, the leads compare {words.listed(sizes)}."
    caption = "Lead 0 is the first treated period. A lead that was matched on is no evidence."
    section.add(Plot(study.plot, 3.2, caption), Table(for_print(study.table, analysis)))
    section.methods += [prose.BY_LEAD, *_methods(effects, analysis, section.answer["Effect"])]
    if study.subgroups is not None:
        _subgroup_tables(section, analysis, study.subgroups, "subgroups", "Effects")


def closing(section: Section, analysis: Analysis) -> None:
    """What holds for all of the estimates."""
    question = analysis.question
    n_outcomes = len(question.outcomes) + (question.event is not None)
    if n_outcomes and analysis.is_imputed:
        section.methods.append(
            "Estimates were pooled by Rubin's rules (Rubin 1987), with small-sample degrees of "
            "freedom (Barnard and Rubin 1999)."
        )
    if n_outcomes > 1 or (n_outcomes and (question.by or analysis.has_arms)):
        section.methods.append("No interval or test was adjusted for multiple comparisons.")


def _methods(effects: list[Effect], analysis: Analysis, *results: str) -> list[str]:
    errors = prose.error_sentences(effects, analysis.sample.labels)
    return [*prose.adjustment_sentences(effects, analysis), *results, *errors]


def _names(outcomes: Iterable[Hashable], analysis: Analysis) -> str:
    return in_words(words.shown_name(name, analysis.sample.labels) for name in outcomes)


def named(effect: Effect, analysis: Analysis) -> str:
    return _names([effect.outcome], analysis) + _pair(effect, analysis)


def _pair(effect: Effect, analysis: Analysis) -> str:
    return f" for {effect.arm} versus {effect.versus}" if analysis.has_arms else ""


def _headline(effects: list[Effect], targets: list[tuple[str, str]], analysis: Analysis) -> str:
    """`targets` says what each effect is on, and for which arms or lead."""
    treatment = words.treatment_in_words(analysis.sample, with_levels=not analysis.has_arms)
    # In a case-control study the onset is the outcome, and the targets are exposures.
    link = "of" if (is_reversed := effects[0].contrast.startswith("conditional")) else "on"
    shared = f" {link} {targets[0][0]}" * (len(dict(targets)) == 1)
    subject = f"{shared} on {treatment}" if is_reversed else f" of {treatment}{shared}"
    subject += " in this sample" * (effects[0].error.target == "sample")
    sizes = words.effects_in_words(effects, "confidence interval [CI]")
    results = [
        f"{size}{f' {link} {target}' * (not shared)}{which}"
        for size, (target, which) in zip(sizes, targets, strict=True)
    ]
    for position, effect in enumerate(effects):
        if position == 0 or effect.contrast != effects[position - 1].contrast:
            results[position] = f"{words.indefinite(effect.contrast)} of {results[position]}"
    verdict = ""
    if len(effects) == 1 and pd.notna(effects[0].se):
        (low, high), null = effects[0].ci, int(effects[0].is_ratio)
        verdict = "is compatible with no effect" if low <= null <= high else f"excludes {null}"
        verdict = f" That interval {verdict}."
    return f"The estimated effect{subject} is {words.listed(results)}.{verdict}"


def _subject(effect: Effect, analysis: Analysis) -> str:
    return f"The {effect.contrast} for {_names([effect.outcome], analysis)}"


def _result_sentences(effects: list[Effect], analysis: Analysis) -> list[str]:
    results = grouped(
        (_subject(effect, analysis), size + _pair(effect, analysis))
        for effect, size in zip(effects, words.effects_in_words(effects), strict=True)
    )
    return [f"{subject} was {in_words(sizes)}." for subject, sizes in results.items()]


def _subgroup_sentences(estimates: Estimates, analysis: Analysis, only: str = "") -> Iterator[str]:
    """One for each outcome and column of subgroups; or `only` for one contrast."""
    if analysis.has_arms:
        yield "Each contrast was also estimated within subgroups, with a Wald test of their equality."
        return
    p_values = estimates.table.dropna(subset="estimate")["p_difference"]
    effects = list(estimates.effects.values())
    rows = zip(estimates.effects, words.effects_in_words(effects), p_values, strict=True)
    for (_, by), alike in grouped(((row[0].outcome, row[0].by), row) for row in rows).items():
        first, p_value = estimates.effects[alike[0][0]], alike[0][2]
        if only in ("", first.contrast):
            column = _names([by], analysis)
            sizes = (f"{size} where {column} was {key.subgroup}" for key, size, _ in alike)
            test = f"; a Wald test of their equality gave {words.p_in_words(p_value)}"
            yield f"{_subject(first, analysis)} was {in_words(sizes)}{test if alike[1:] else ''}."


def _subgroup_tables(
    section: Section, analysis: Analysis, estimates: Estimates, kept_as: str, subject: str
) -> None:
    """A table for each outcome, with a line on each subgroup that failed."""
    table, names = estimates.table, list(estimates.table.index.names)
    # The subgroups' column may be called "arm" or "estimate", as one of ours is.
    if names.pop(1) in (*names, *table.columns):
        table = table.rename_axis([names[0], "subgroup", *names[1:]])
    section.keep(kept_as, table)
    section.concerns += estimates.concerns
    columns = _names(dict.fromkeys(key.by for key in estimates.effects), analysis)
    for name, rows in table.groupby(level=0, sort=False):
        title = f"{subject} by {columns}: {_names([name], analysis)}"
        section.add(Table(shown := for_print(rows.droplevel(0), analysis), title))
        section.brief.append(Table(shown.iloc[:, [0, 1, -1]], title))
    section.add(*map(Text, estimates.failures))
    section.note(
        '"Against the first" is a subgroup\'s effect less that of the first, or for a ratio over '
        'it, and "p, all equal" tests that all subgroups share one effect.'
    )


def for_print(table: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    """Estimates as a paper shows them. A row that has none is blank."""

    def written(form: Any, name: str) -> list[str]:
        return list(table[name].map(form, na_action="ignore").fillna(""))

    columns = tables.of_estimates(table, analysis.question.settings.level).to_dict("list")
    if "restart_sd" in table:
        columns["SD over restarts"] = written(significant, "restart_sd")
    if "n" in table:
        columns["Units compared"] = written("{:,.0f}".format, "n")
    if "difference" in table:
        columns["Largest SMD"] = written(tables.number, "largest_smd")
        gaps = table[["difference", "difference_low", "difference_high"]].to_numpy(float)
        columns["Against the first"] = [
            "" if np.isnan(gap[0]) else "{} ({} to {})".format(*map(number, gap))
            for number, gap in zip(tables.roundings(table), gaps, strict=True)
        ]
        columns["p, all equal"] = written(tables.p_in_print, "p_difference")
    else:
        for name in table.columns.intersection(DETAILS):
            form = {True: "yes", False: ""} if name == "matched_on" else tables.number
            columns[name.replace("_", " ").capitalize()] = written(form, name)
    shown, labels = pd.DataFrame(columns), table.index.to_frame(index=False).astype(str)
    if analysis.has_arms:
        labels = labels.iloc[:, :-2].assign(Arms=labels.iloc[:, -2] + " vs " + labels.iloc[:, -1])
    if "difference" in table and len(analysis.question.by) > 1:
        labels["subgroup"] = labels.pop("by") + " = " + labels["subgroup"]
    shown.index = labels.set_index(list(labels)).index
    shown.attrs["nested"] = True
    return shown.rename_axis(index={name: name.capitalize() for name in (*tables.SCALES, "lead")})
