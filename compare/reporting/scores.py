"""The sections that judge a matching against the frontier, and against simpler matchings."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from compare import advice
from compare.analysis import Analysis
from compare.methods import BASELINES, baseline, first_loss
from compare.reporting import figures, prose, words
from compare.reporting.blocks import Block, Plot, Section, Table, Text
from compare.scoring import NO_FRONTIER, Score
from fitness import KS, SMD, Matchings
from fitness.toolkit import Unstored, aim_of
from genmatch import Match
from genmatch_core.errors import Advice, DataError
from genmatch_core.storage import Json

NOT_SCORED = "The matching was not scored, so these results are incomplete."
CLOSENESS = (
    "Size efficiency is this size over the largest found at this balance. The distance to the other "
    "group is the Mahalanobis distance from each match to the nearest unit that it could stand for; "
    "the smaller it is, the less an estimate depends on a model."
)
OTHER_GAPS = "Gaps are to be expected here, since each measure has a best sample of its own."
NUMBERS = ("value", "lower", "upper", "exact", "size")
FACTS = ("measure", *NUMBERS, "verified", "gap", "size_definition", "notes")


def score_facts(score: Score, *, with_verdict: bool = True) -> Json:
    facts = {fact: getattr(score, fact) for fact in FACTS}
    if not with_verdict:
        return facts
    errors = score.expected_error.to_dict("index")
    return facts | {
        "advice": score.advice,
        "interval_ratio": score.interval_ratio,
        "expected_error": errors,
    }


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
    lines = [
        standing(worst),
        advised.pop(arm),
        *["That is in the first imputation."] * analysis.is_imputed,
    ]
    section.note(words.FRONTIER)
    if within := advice.confinement(worst):
        section.add(
            Text(f"Only samples{within} as this matching count here. Others may do better.")
        )
    if analysis.has_arms:
        lines.insert(0, f"The arm {arm} has the most left to gain.")
        section.record["scores"] = [
            {"arm": arm, **score_facts(each[0])} for arm, each in scores.items()
        ]
        shown = {arm: words.scores_table(each) for arm, each in scores.items()}
        section.add(
            Table(pd.concat(shown, names=["Arm"])), *map(Text, prose.by_arm(advised, scores))
        )
    else:
        section.record["scores"] = [
            score_facts(one, with_verdict=one is worst) for one in scores[None]
        ]
        section.add(
            Plot(
                partial(figures.on_frontier, worst, analysis.start),
                3.2,
                "The frontier near the matching, and the steps that led there. Lower is better "
                "balanced, on a square-root scale, and further left is larger.",
            ),
            Table(
                pd.concat(
                    [*_before_refining(section, analysis, worst), words.scores_table([worst])]
                )
            ),
            *map(Text, worst.notes),
        )
        section.appendix += _in_detail(worst, others)
    section.answer["Frontier"] = Advice.joined(lines)
    section.note(
        *words.score_definitions(scores[arm] if analysis.has_arms else [worst]),
        words.EXPECTED_ERROR,
    )
    section.methods += [
        "We checked the matching against the balance-sample size frontier (after King, Lucas and "
        "Nielsen 2017).",
        *prose.by_arm({arm: _score_sentence(worst)}, scores),
    ]


def _in_detail(score: Score, others: list[Score]) -> Iterator[Block]:
    yield Text(advice.trade_off(score), "A larger or better-balanced sample")
    yield Text(CLOSENESS, kind="note")
    if others:
        yield Table(words.scores_table(others), "The frontiers of other measures")
        yield Text(" ".join([OTHER_GAPS, *words.score_definitions(others)]), kind="note")


def _before_refining(section: Section, analysis: Analysis, score: Score) -> list[pd.DataFrame]:
    """Record the score before refining, on the same measure, and give any row for it."""
    facts = analysis.recorded_start
    if analysis.start is not None:
        facts = score_facts(
            analysis.score(analysis.start, score.problem.measure), with_verdict=False
        )
    section.record["unrefined_score"] = facts
    if facts is None:
        return []
    start = replace(score, **{name: facts[name] for name in NUMBERS})
    return [words.scores_table([start]).rename("{}, before refining".format)]


def _is_against_everybody(score: Score) -> bool:
    return score.matched.requested_estimand == "ATE" and not score.problem.form.prunes_focal


def standing(score: Score) -> str:
    against = " against the whole sample" if _is_against_everybody(score) else ""
    return (
        f"The {words.glossed(score.measure)}{against} is {words.value_of(score)} here, and the best "
        f"possible at this sample size{advice.confinement(score)} (the frontier) is "
        f"{words.best_of(score)}."
    )


def _score_sentence(score: Score) -> str:
    against = ", taken between each group and the whole sample rather than between the groups,"
    return (
        f"Its size (the {score.size_definition}) was {score.size:,.0f} and its "
        f"{words.glossed(score.measure)}{against if _is_against_everybody(score) else ''} was "
        f"{words.value_of(score)}; the least possible at that size{advice.confinement(score)} was "
        f"{words.best_of(score)}."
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
    rows = {
        name: {
            **{
                title: loss(Matchings.from_weights(one.unit_weights, covariates.treated))[0, 0]
                for title, loss in losses.items()
            },
            "effective treated": f"{one.effective_sizes[0]:,.0f}",
            "effective controls": f"{one.effective_sizes[1]:,.0f}",
            "dropped": one.n_lost,
        }
        for name, one in beside.items()
        if one is not None
    }
    section.add(Table(pd.DataFrame.from_dict(rows, "index"), "Beside simpler matchings"))
    section.note(
        "The row mahalanobis takes the nearest neighbours on all covariates with no learned weights, "
        "and propensity takes those on the propensity score. Both keep any rules that this matching "
        "has for pairs, such as calipers."
    )
