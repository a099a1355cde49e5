"""What is said about matched arms, computed once for the terminal and the report."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from compare.analysis import SCORE_WORK, scores_table
from compare.arms_score import ArmsScore, score_arms
from compare.reporting import page, prose
from fitness import SMD
from genmatch import ArmEffects, MatchedArms, __version__
from genmatch.arms.tables import for_print
from genmatch.designs.refined import Refined
from genmatch.presentation.tables import significant
from genmatch.results.design import in_words
from genmatch_core.errors import Option, OptionError
from genmatch_core.storage import Json, write_atomically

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
        tables = {level: scores_table([one, *one.related]) for level, one in scores}
        return pd.concat(tables, names=["arm"]).drop(columns="size counts")

    @property
    def verdict(self) -> list[str]:
        return [f"Arm {level!r}: {advice}" for level, advice in self.score.advice.items()]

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
    def estimand(self) -> str:
        matched, focal = self.matched, self.matched.arms.focal
        whom = "all units" if focal is None else f"the units of the arm {focal}"
        remaining = " that remain" if matched.n_lost else ""
        return f"the average effects among {whom}{remaining} ({matched.estimand})"


def report_arms(matched: MatchedArms, path: Path, asked: Json, estimate_options: Json) -> Path:
    refuse_for_arms([name for name, one in asked.items() if one is not None and name != "outcome"])
    write_atomically(path, render_arms(ArmsAnalysis(matched, asked["outcome"], estimate_options)))
    return path


def render_arms(analysis: ArmsAnalysis, *, scored: bool = True, estimated: bool = True) -> str:
    """The page, which says so if it lacks the scores or the effects that were asked for."""
    matched = analysis.matched
    effects = analysis.effects if estimated else None
    paragraph, references = _methods(analysis, scored, effects)
    n_terms = len(matched.arms._whole.balance.names)
    height = 1.5 + n_terms * max(0.2, 0.1 * len(matched.matches))
    return page.template("arms.html").render(
        analysis=analysis,
        arms=matched,
        matched=next(iter(matched.matches.values())),
        scored=scored,
        effects=effects,
        balance=for_print(analysis.balance),
        love=page._image(height, lambda figure: matched.plot_balance(figure.subplots())),
        paragraph=paragraph,
        references=references,
        version=__version__,
    )


def _methods(
    analysis: ArmsAnalysis, scored: bool, effects: ArmEffects | None
) -> tuple[str, list[str]]:
    matched, balance = analysis.matched, analysis.balance
    arms, flow = matched.arms, matched.flow
    counts = zip(arms.levels, flow.loc["in the data"], strict=False)
    sizes = (f"{level} (n = {n:,})" for level, n in counts)
    sentences = [
        f"The treatment {arms.treatment} has the arms {in_words(sizes)}. We matched every arm to one "
        f"target, {'the whole sample' if arms.focal is None else f'the arm {arms.focal}'}: each unit "
        "of the target stood for itself in its own arm, and sought matches in each other arm.",
        *_design_sentences(matched),
        *prose._data_sentences(arms._whole),
    ]
    if n_left := int((arms._target & ~matched._kept).sum()):
        sentences.append(
            f"We removed from the target, for all arms, the {n_left:,} units that some arm could "
            "not match."
        )
    sentences += [
        f"The target has {flow.loc['in the target'].sum():,} units, and the estimands are "
        f"{analysis.estimand}.",
        "The largest absolute standardised mean difference between an arm and the target was "
        f"{balance['smd_before'].abs().max():.3f} before matching and "
        f"{balance['smd'].abs().max():.3f} after.",
    ]
    if scored:
        sentences.append(_score_sentence(analysis.score))
    if effects is not None:
        sentences += _effect_sentences(effects)
    paragraph = " ".join([*sentences, f"The analysis was made with genmatch {__version__}."])
    cited = {full for short, full in prose.REFERENCES.items() if short in paragraph}
    return paragraph, sorted(
        cited.union(*(one.design.references for one in matched.matches.values()))
    )


def _design_sentences(matched: MatchedArms) -> list[str]:
    """One description of the design, or one for each set of arms in which it reads alike."""
    by_text: dict[str, list[Hashable]] = {}
    for level, one in matched.matches.items():
        by_text.setdefault(one.design.describe(one), []).append(level)
    sentences = [
        text if len(by_text) == 1 else f"For {in_words(levels)}: {text}"
        for text, levels in by_text.items()
    ]
    if matched.arms.focal is None and isinstance(one.design, Refined):
        sentences.append(
            "That effective size is of the weight that an arm's units have as matches."
        )
    if searches := matched.searches:
        first = next(iter(searches.values()))
        measure, aim = first.match.design.optimised, f"the loss {first.fitness_name}"
        if measure is not None:
            aim = f"the {'mean' if measure.aggregate == 'mean' else 'largest'} {measure.label}"
        runs = (
            f"{one.n_evaluations:,} for {level} (it stopped {one.stopped})"
            for level, one in searches.items()
        )
        sentences.append(
            f"Each arm had its own search, from seed {first.seed}, to minimise {aim}; the counts of "
            f"candidate weightings were {in_words(runs)}."
        )
    return sentences


def _score_sentence(score: ArmsScore) -> str:
    parts = []
    for level, one in score.scores.items():
        best = significant(round(one.upper, 9), 3)
        best = best if one.exact else f"between {significant(one.lower, 3)} and {best}"
        parts.append(f"{significant(one.value, 3)} for {level} (best possible {best})")
    return (
        f"Beside the frontier at each arm's own size (after King, Lucas and Nielsen 2017), the "
        f"{one.measure.replace('_', ' ')} is {in_words(parts)}."
    )


def _effect_sentences(effects: ArmEffects) -> list[str]:
    adjusted = prose.ADJUSTMENTS.get(
        effects.adjustment, f", adjusted by a cross-fitted {effects.adjustment} of the outcome,"
    )
    contrasts = (
        f"{significant(row['estimate'])} ({significant(row['low'])} to {significant(row['high'])}) "
        f"for {arm} versus {versus}"
        for (arm, versus), row in effects.table.iterrows()
    )
    return [
        f"The {effects.contrast} for {effects.outcome}{adjusted} was {in_words(contrasts)}. These "
        f"{100 * effects.level:g}% confidence intervals share one covariance ({effects.method}), "
        "and are not adjusted for multiple comparisons.",
        f"A Wald test that all arms have the same mean gave p = {effects.joint_test['p_value']:.3g}.",
    ]
