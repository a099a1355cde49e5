"""The sections that judge a matching against the frontier, and against simpler matchings."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from compare import advice
from compare.analysis import Analysis
from compare.methods import BASELINES, baseline, first_loss
from compare.plots import plot_score
from compare.reporting import prose, words
from compare.reporting.blocks import Block, Plot, Section, Table, Text
from compare.scoring import NO_FRONTIER, Score
from fitness import KS, SMD, Matchings
from fitness.toolkit import Unstored, aim_of
from genmatch import Match
from genmatch.toolkit.presentation import literal
from genmatch_core.errors import Advice, DataError
from genmatch_core.storage import Json

NOT_SCORED = "The matching was not scored against the frontier."
CLOSENESS = (
    "Size efficiency is this size over the largest found at this balance. The distance to the other "
    "group is the Mahalanobis distance from each match to the nearest unit that it could stand for; "
    "the smaller it is, the less an estimate depends on a model."
)
CAPTION = (
    "The frontier near the matching, and the steps that led there. Lower is better balanced, on a "
    "square-root scale, and further left is larger."
)
OTHER_GAPS = "Gaps are to be expected here, since each measure has a best sample of its own."
NUMBERS = ("value", "lower", "upper", "exact", "size")
FACTS = ("measure", *NUMBERS, "verified", "gap", "size_definition", "notes")


def score_facts(score: Score, *, with_verdict: bool = True) -> Json:
    facts = {fact: getattr(score, fact) for fact in FACTS}
    if not with_verdict:
        return facts
    errors = score.expected_error.to_dict("index")
    verdict = {"advice": score.advice, "interval_ratio": score.interval_ratio}
    return facts | verdict | {"expected_error": errors}


def _error_to_shed(score: Score) -> tuple[float, float]:
    rmse = score.expected_error["rmse"]
    return 1 - rmse.min() / rmse["matching"], score.value - score.lower


def frontier(section: Section, analysis: Analysis) -> None:
    section.answer["Frontier"], section.record["scores"] = NOT_SCORED, []
    if analysis.groups.design.is_for_overlap:
        section.answer["Frontier"] = NO_FRONTIER
        return
    if analysis.is_hurried or not analysis.is_scored:
        section.answer["Frontier"] += " `genmatch rebuild` on its record does the rest."
        return
    section.title, scores = "Against the frontier", analysis.scores
    advised = {arm: each[0].advice for arm, each in scores.items()}
    arm = max(scores, key=lambda arm: _error_to_shed(scores[arm][0]))
    worst, *others = scores[arm]
    lines = [standing(worst), advised.pop(arm)]
    lines += ["That is in the first imputation."] * analysis.is_imputed
    section.note(words.FRONTIER)
    if within := advice.confinement(worst):
        section.note(f"Only samples{within} as this matching count here. Others may do better.")
    if analysis.has_arms:
        lines.insert(0, f"The arm {arm} has the most left to gain.")
        facts = [{"arm": arm, **score_facts(each[0])} for arm, each in scores.items()]
        by_arm = {arm: words.scores_table(each) for arm, each in scores.items()}
        table = pd.concat(by_arm, names=["Arm"])
        section.add(Table(table), *map(Text, prose.by_arm(advised, scores)))
    else:
        facts = [score_facts(one, with_verdict=one is worst) for one in scores[arm]]
        table = pd.concat([_before_refining(section, analysis, worst), words.scores_table([worst])])
        plot = Plot(partial(_draw, worst, analysis.start), 3.2, CAPTION)
        section.add(plot, Table(table), *map(Text, worst.notes))
        section.appendix += _in_detail(worst, others)
    section.answer["Frontier"], section.record["scores"] = Advice.joined(lines), facts
    section.note(f"Size is the {worst.size_definition}. {words.EXPECTED_ERROR}")
    section.methods += [
        "We checked the matching against the balance-sample size frontier (after King, Lucas and "
        f"Nielsen 2017), with size as the {worst.size_definition} ({worst.size:,.0f}).",
        *prose.by_arm({arm: standing(worst, "was")}, scores),
    ]


def _draw(score: Score, start: Match | None, ax: Any) -> None:
    plot_score(score, ax, {}, start=start).set_ylabel(literal(words.measure_name(score.measure)))


def _in_detail(score: Score, others: list[Score]) -> Iterator[Block]:
    yield Text(advice.trade_off(score), "A larger or better-balanced sample")
    yield Text(CLOSENESS, kind="note")
    if others:
        yield Table(words.scores_table(others), "The frontiers of other measures")
        sizes = (
            f"For the {words.glossed(one.measure)}, size is the {one.size_definition}."
            for one in others
        )
        yield Text(" ".join([OTHER_GAPS, *sizes]), kind="note")


def _before_refining(section: Section, analysis: Analysis, score: Score) -> pd.DataFrame | None:
    """Record the score before refining, on the same measure, and give any row for it."""
    facts = analysis.recorded_start
    if analysis.start is not None:
        start = analysis.score(analysis.start, score.problem.measure)
        facts = score_facts(start, with_verdict=False)
    section.record["unrefined_score"] = facts
    if facts is None:
        return None
    start = replace(score, **{name: facts[name] for name in NUMBERS})
    return words.scores_table([start]).rename("{}, before refining".format)


def standing(score: Score, verb: str = "is") -> str:
    value, best, *_ = advice.in_figures(score).values()
    is_two_sided = score.matched.requested_estimand == "ATE" and not score.problem.form.prunes_focal
    against = " between each group and the whole sample" * is_two_sided
    return (
        f"The {words.glossed(score.measure)}{against} {verb} {value}, and the best possible at this "
        f"sample size{advice.confinement(score)} (the frontier) {verb} {best}."
    )


def baselines(section: Section, analysis: Analysis) -> None:
    """Plain matchings under the same constraints. One that cannot be had is left out."""
    matched = analysis.matched
    is_skipped = analysis.is_hurried or not analysis.is_scored
    if is_skipped or not isinstance(matched, Match) or matched.design.is_for_overlap:
        return
    beside = {"this matching": matched, "before refining": analysis.start}
    measure = None if isinstance(matched.design.optimised, Unstored) else matched.design.optimised
    loss = 0.0 if measure is None else first_loss(matched, measure)
    for name in BASELINES:
        try:
            with warnings.catch_warnings(action="ignore"):
                beside[name] = plain = baseline(name, matched.sample, matched.design.options)
        except DataError:
            continue
        is_fair = plain.n_lost <= matched.n_lost
        if measure is not None and is_fair and (rival := first_loss(plain, measure)) < loss - 1e-9:
            section.concerns.append(
                f"The {name} baseline beats the search on the {aim_of(measure)}, with "
                f"{rival:.4g} against {loss:.4g}. Search longer, or add a propensity score."
            )
    covariates = matched.sample.to_balance(matched.requested_estimand)
    losses = {"largest SMD": SMD().bind(covariates), "largest KS": KS().bind(covariates)}
    rows = {}
    for name, one in beside.items():
        if one is not None:
            matching = Matchings.from_weights(one.unit_weights, covariates.treated)
            rows[name] = {title: of(matching)[0, 0] for title, of in losses.items()} | {
                "effective treated": f"{one.effective_sizes[0]:,.0f}",
                "effective controls": f"{one.effective_sizes[1]:,.0f}",
                "dropped": one.n_lost,
            }
    section.add(Table(pd.DataFrame.from_dict(rows, "index"), "Beside simpler matchings"))
    section.note(words.BASELINES)
