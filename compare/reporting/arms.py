"""What is said about matched arms, computed once for the terminal and the report."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from compare.analysis import SCORE_WORK
from compare.arms_score import ArmsScore, score_arms
from compare.outcomes import p_in_print
from compare.reporting import answer, prose, sections, words
from compare.reporting.blocks import Block, Page, Plot, Table, Text, heading, note
from fitness import SMD
from genmatch import ArmEffects, MatchedArms, Sample
from genmatch.toolkit import Refined, arms_for_print, in_words, love_plot, significant
from genmatch_core.errors import Advice, Option, OptionError
from genmatch_core.storage import Json

ESTIMATE_OPTIONS = ("bias_adjust", "contrast", "level", "seed")
CUT_SHORT = {"interrupted": "was interrupted", "time_limit": "ran out of time"}


def refuse_for_arms(names: list[str]) -> None:
    if names:
        raise OptionError(
            Option(names[0]), " does not apply to ", Option("arms", python="arms"), "."
        )


@dataclass(frozen=True, eq=False)
class ArmsAnalysis:
    """Matched arms, with their checks and effects. The `extra` columns join the balance table."""

    matched: MatchedArms
    outcome: Hashable | None = None
    estimate_options: Json = field(default_factory=dict)
    extra: tuple[Hashable, ...] = ()

    def __post_init__(self) -> None:
        refuse_for_arms([name for name in self.estimate_options if name not in ESTIMATE_OPTIONS])

    @cached_property
    def balance(self) -> pd.DataFrame:
        measure = next(iter(self.matched.matches.values())).design.optimised
        denominator = measure.denominator if isinstance(measure, SMD) else "focal"
        return self.matched.balance(extra=self.extra, denominator=denominator)

    @cached_property
    def score(self) -> ArmsScore:
        return score_arms(self.matched, None, SCORE_WORK)

    @property
    def beside_frontier(self) -> pd.DataFrame:
        scores = self.score.scores.items()
        tables = {level: words.scores_table([one, *one.related]) for level, one in scores}
        return pd.concat(tables, names=["Arm"])

    @property
    def verdict(self) -> list[str]:
        by_advice: dict[str, list[Hashable]] = {}
        for level, said in self.score.advice.items():
            by_advice.setdefault(said, []).append(level)
        return [Advice(f"For {in_words(levels)}: ", said) for said, levels in by_advice.items()]

    @cached_property
    def effects(self) -> ArmEffects | None:
        if self.outcome is None:
            return None
        return self.matched.estimate(self.outcome, **self.estimate_options)

    @property
    def concerns(self) -> tuple[str, ...]:
        cut_short = [
            f"The search for the arm {level!r} {CUT_SHORT[search.stop_reason]}, so this is only the "
            "best matching that it had found."
            for level, search in self.matched.searches.items()
            if search.stop_reason in CUT_SHORT
        ]
        return (*self.matched.concerns, *cut_short)

    @property
    def sample(self) -> Sample:
        return self.matched.arms._whole

    @property
    def outcome_name(self) -> str:
        return words.shown_name(self.outcome, self.sample.labels)

    @property
    def target(self) -> str:
        matched, focal = self.matched, self.matched.arms.focal
        count = f"{matched.flow.loc['in the target'].sum():,} units"
        whom = count if focal is None else f"{count} of the arm {focal}"
        return f"the {whom} that remain" if matched.n_lost else f"all {whom}"


def opening(analysis: ArmsAnalysis, *, scored: bool, estimated: bool) -> dict[str, str]:
    """As `answer.answer`, for arms."""
    matched = analysis.matched
    if analysis.outcome is None:
        effect = answer.NO_OUTCOME
    elif estimated and (effects := analysis.effects) is not None:
        effect = (
            f"The estimated {effects.contrast} for {analysis.outcome_name} is "
            f"{answer.listed(_contrasts(effects))}."
        )
    else:
        effect = answer.NOT_ESTIMATED
    lost = f" They may not hold for the {matched.n_lost:,} dropped." if matched.n_lost else ""
    frontier = answer.NOT_SCORED
    if scored:
        scores = analysis.score.scores
        level = max(scores, key=lambda level: scores[level].value - scores[level].lower)
        frontier = Advice(
            f"The arm {level} has the most balance left to gain. {answer.standing(scores[level])} ",
            analysis.score.advice[level],
        )
    worst = analysis.balance[["smd_before", "smd"]].abs().groupby(level="covariate").max()
    return {
        "Effect": effect,
        "Whose effect": f"The effects are those among {analysis.target} (the target), so each is "
        f"{words.spelled_out(matched.estimand)}.{lost}",
        "Balance": answer.balance_sentence(worst, "between an arm and the target"),
        "Frontier": frontier,
    }


def arms_page(analysis: ArmsAnalysis, *, scored: bool = True, estimated: bool = True) -> Page:
    """It says so if it lacks the scores or the effects that were asked for."""
    effects = analysis.effects if estimated else None
    paragraph, references = _methods(analysis, scored, effects)
    said = opening(analysis, scored=scored, estimated=estimated)
    is_long = len(analysis.balance.index.unique("covariate")) > sections.MOST_ROWS
    return Page(
        title=sections.title_of(analysis.sample),
        answer=said,
        concerns=(*analysis.concerns, *(effects.concerns if effects else ())),
        sections={
            "Sample flow": _flow(analysis.matched),
            "Balance": _balance(analysis),
            "Against the frontier": _frontier(analysis) if scored else [Text(said["Frontier"])],
            "Effects": _effects(effects, analysis.outcome_name)
            if effects
            else [Text(said["Effect"])],
        },
        methods=paragraph,
        references=references,
        appendix=[
            heading("Balance on every term"),
            _balance_table(analysis.balance, analysis.sample),
        ]
        if is_long
        else [],
    )


def _flow(matched: MatchedArms) -> Iterator[Block]:
    yield Table(matched.flow)
    yield note(
        "A unit has weight if it is in the target, where it stands for itself, or is a match. "
        f"{words.EFFECTIVE_SIZE}"
    )
    yield from map(note, matched.notices)


def _balance_table(balance: pd.DataFrame, sample: Sample) -> Table:
    return sections.labelled_table(arms_for_print(balance), sample, level=1)


def _balance(analysis: ArmsAnalysis) -> Iterator[Block]:
    balance, matched = analysis.balance, analysis.matched
    worst = balance[["smd"]].abs().groupby(level="covariate", sort=False).max()
    names = sections.worst_rows(worst).index
    shown = balance[balance.index.isin(names, level="covariate")]
    if len(names) < len(worst):
        yield sections.only_worst(len(names), len(worst))
    yield Plot(
        lambda figure: love_plot(shown, "smd", analysis.sample.labels, figure.subplots()),
        1.3 + len(names) * max(0.2, 0.1 * len(matched.matches)),
        "How far each arm's means lie from the target's, before and after matching. The dotted line "
        "is the usual limit of 0.1.",
    )
    yield _balance_table(shown, analysis.sample)
    yield note(f"Differences are arm minus target. {sections.BALANCE_TERMS}")


def _frontier(analysis: ArmsAnalysis) -> Iterator[Block]:
    first = next(iter(analysis.score.scores.values()))
    yield Text(f"{words.FRONTIER} Each arm has its own, for balance with the target.")
    yield Table(analysis.beside_frontier)
    measures = (one.measure for one in (first, *first.related))
    yield from map(note, words.further_definitions(measures))
    yield note("Size is that of the arm's matched units, and is effective where they are weighted.")
    yield from map(Text, analysis.verdict)


def effect_tables(effects: ArmEffects) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The contrasts and the arms' means, as a paper shows them."""
    table = effects.table
    ends = table[["low", "high"]].map(significant)
    contrasts = {
        "Estimate": table["estimate"].map(significant),
        f"{100 * effects.level:g}% interval": ends["low"] + " to " + ends["high"],
        "p": table["p_value"].map(p_in_print),
    }
    means = effects.means[["estimate", "se"]].map(significant)
    return (
        pd.DataFrame(contrasts).rename_axis(["Arm", "Versus"]),
        means.set_axis(["Mean", "Standard error"], axis=1).rename_axis("Arm"),
    )


def _effects(effects: ArmEffects, outcome: str) -> Iterator[Block]:
    contrasts, means = effect_tables(effects)
    yield Text(f"Each row is the {effects.contrast} for {outcome} between two arms.")
    yield Table(contrasts)
    yield note(f"No interval is adjusted for there being several. {_joint_test(effects)}")
    yield heading("The target's mean under each arm")
    yield Table(means)


def _methods(
    analysis: ArmsAnalysis, scored: bool, effects: ArmEffects | None
) -> tuple[str, list[str]]:
    matched, balance = analysis.matched, analysis.balance
    arms, flow = matched.arms, matched.flow
    treatment = words.shown_name(arms.treatment, analysis.sample.labels)
    counts = zip(arms.levels, flow.loc["in the data"], strict=False)
    sizes = (f"{level} (n = {n:,})" for level, n in counts)
    sentences = [
        *prose.data_sentences(analysis.sample),
        f"The treatment, {treatment}, had the arms {in_words(sizes)}. We matched every arm to one "
        f"target, {'the whole sample' if arms.focal is None else f'the arm {arms.focal}'}: each unit "
        "of the target stood for itself in its own arm, and sought matches in each other arm.",
        "In each such matching, the target's units took the part of the treated.",
        *_design_sentences(matched),
        *prose.balanced_too(analysis.sample),
    ]
    if n_left := int((arms._target & ~matched._kept).sum()):
        sentences.append(
            f"We removed from the target, for all arms, the {n_left:,} units that some arm could "
            "not match."
        )
    sentences += [
        f"The target had {flow.loc['in the target'].sum():,} units, and each estimand was "
        f"{words.spelled_out(matched.estimand)}.",
        "The largest absolute standardised mean difference (SMD) between an arm and the target was "
        f"{words.smd_in_words(balance['smd_before'].abs().max())} before matching and "
        f"{words.smd_in_words(balance['smd'].abs().max())} after.",
    ]
    if scored:
        sentences.append(_score_sentence(analysis.score))
    if effects is not None:
        sentences += _effect_sentences(effects, analysis.outcome_name)
    cited = [work for one in matched.matches.values() for work in one.design.references]
    return prose.closed(sentences, cited)


def _design_sentences(matched: MatchedArms) -> list[str]:
    """Each sentence of the design once, with the arms that it is true of unless that is all."""
    by_sentence: dict[tuple[int, str], list[Hashable]] = {}
    for level, one in matched.matches.items():
        for placed in enumerate(re.split(r"(?<=\.) ", one.design.describe(one))):
            by_sentence.setdefault(placed, []).append(level)
    sentences = [
        text
        if len(levels) == len(matched.matches)
        else f"For {in_words(levels)}, {text[0].lower()}{text[1:]}"
        for (_, text), levels in sorted(by_sentence.items(), key=lambda item: item[0][0])
    ]
    if matched.arms.focal is None and isinstance(one.design, Refined):
        sentences.append(
            "That effective size is of the weight that an arm's units have as matches."
        )
    if searches := matched.searches:
        first = next(iter(searches.values()))
        sentences.append(
            f"Each arm had its own search, from seed {first.seed}, to minimise {prose.aim_of(first)}."
        )
        by_run: dict[str, list[Hashable]] = {}
        for level, search in searches.items():
            run = f"tried {search.n_evaluations:,} sets of weights, and stopped {search.stopped}"
            by_run.setdefault(run, []).append(level)
        sentences += [f"For {in_words(levels)}, it {run}." for run, levels in by_run.items()]
    return sentences


def _score_sentence(score: ArmsScore) -> str:
    parts = [
        f"{words.value_of(one)} for {level} (least possible {words.best_of(one)})"
        for level, one in score.scores.items()
    ]
    measure = words.glossed(next(iter(score.scores.values())).measure)
    return (
        "We checked each arm against the balance-sample size frontier at its own size (after King, "
        f"Lucas and Nielsen 2017): the {measure} was {in_words(parts)}."
    )


def _contrasts(effects: ArmEffects) -> list[str]:
    sizes = zip(effects.table.index, answer.sizes(effects.table, effects.level), strict=True)
    return [f"{size} for {arm} versus {versus}" for (arm, versus), size in sizes]


def _joint_test(effects: ArmEffects) -> str:
    p_value = words.p_in_words(effects.joint_test["p_value"])
    return f"A Wald test that all arms have the same mean gave {p_value}."


def _effect_sentences(effects: ArmEffects, outcome: str) -> list[str]:
    return [
        *prose.adjustment_sentences(effects.adjustment, is_paired=True),
        f"The {effects.contrast} for {outcome} was {in_words(_contrasts(effects))}.",
        f"The standard errors came from {prose.errors_in_words(effects.method)}, and the intervals "
        "were not adjusted for multiple comparisons.",
        _joint_test(effects),
    ]
