"""The sentences with which the report and the terminal's summary open."""

from collections.abc import Iterator

import pandas as pd

from compare import advice
from compare.analysis import Analysis
from compare.reporting import outcome_prose, words
from compare.scoring import Score
from genmatch import Effect, Match
from genmatch.toolkit import FOCAL_NOUNS, POOR_SMD, in_words, significant
from genmatch_core.errors import Advice

MOST_LISTED = 4
NO_OUTCOME = "No outcome was named, so no effect is estimated; name one once the design is settled."
NOT_ESTIMATED = "It was not estimated, so these results are incomplete."
NOT_SCORED = "The matching was not scored, so these results are incomplete."


def answer(analysis: Analysis, *, scored: bool = True, estimated: bool = True) -> dict[str, str]:
    """By topic. The flags say which steps ran, so that none that failed is tried again."""
    matched, further = analysis.matched, analysis.further
    balance = balance_sentence(analysis.balance, "between the groups")
    if further.is_imputed:
        options = {"extra": analysis.extra, "denominator": analysis.denominator}
        each = pd.concat(one.balance(**options) for one in further.matchings)  # type: ignore[arg-type]
        worst = each[["smd_before", "smd"]].abs().groupby(level=0).max()
        where = f"between the groups in any of the {len(further.matchings)} imputations"
        balance = balance_sentence(worst, where)
    frontier = NOT_SCORED
    if scored:
        frontier = Advice.joined([standing(analysis.scores[0]), analysis.scores[0].advice])
    whose = _whose(matched)
    if further.is_imputed:
        frontier = Advice(frontier, " That is in the first imputation.")
        if any(one.n_lost for one in further.matchings):
            whose = f"{whose} That is in the first imputation; the others may drop other units."
    if estimated and (gappy := outcome_prose.with_gaps(further)):
        whose = f"{whose} For {in_words(gappy)}, it is only among those whose outcome could be compared."
    return {
        "Effect": " ".join(_effects(analysis)) or NO_OUTCOME if estimated else NOT_ESTIMATED,
        "Whose effect": whose,
        "Balance": balance,
        "Frontier": frontier,
    }


def effect_concerns(analysis: Analysis) -> tuple[str, ...]:
    further = analysis.further
    further.printed_effects()  # Its notes arise as its tables are made.
    found = [one.concerns for one in (analysis.effect, further.survival) if one is not None]
    return tuple(dict.fromkeys(concern for some in (*found, further.notes) for concern in some))


def balance_sentence(balance: pd.DataFrame, between: str) -> str:
    """`balance` has a row for each term."""
    before, after = balance["smd_before"].abs(), balance["smd"].abs()
    change = (
        f"the largest standardised mean difference (SMD) {between} is "
        f"{words.smd_in_words(after.max())}, against {words.smd_in_words(before.max())} before "
        "matching"
    )
    if after.max() <= POOR_SMD:
        return f"Balance in means is good: {change}, and up to {POOR_SMD} is usually accepted."
    return (
        f"Balance is poor: {change}, and the usual limit of {POOR_SMD} is exceeded by "
        f"{(after > POOR_SMD).sum()} of {len(after)} terms (covariates and their levels), so "
        "improve it before relying on an effect."
    )


def standing(score: Score) -> str:
    verdict = "It is not known whether much better balance is possible"
    if advice.is_near_best(score):
        verdict = "Balance is at or near the best possible"
    elif not advice.is_slight(score, score.gap):
        verdict = "Better balance is possible"
    measure = words.glossed(score.measure)
    if score.matched.requested_estimand == "ATE" and not score.problem.form.prunes_focal:
        measure += " against the whole sample"
    return (
        f"{verdict} at this sample size{advice.confinement(score)}: the {measure} is "
        f"{words.value_of(score)} here, and the best possible (the frontier) is "
        f"{words.best_of(score)}."
    )


def _whose(matched: Match) -> str:
    estimand = matched.requested_estimand
    focal = matched.sample.to_balance(estimand).focal
    n_kept = int((focal & (matched.unit_weights > 0)).sum())
    whom = f"{n_kept:,} {FOCAL_NOUNS[estimand]}{' of both groups' if estimand == 'ATE' else ''}"
    name = words.spelled_out(matched.estimand)
    if not matched.n_lost:
        return f"The effect is that among all {whom}, known as {name}."
    return (
        f"The effect is that among the {whom} that remain, known as {name}, and may not hold "
        f"for the {matched.n_lost:,} dropped; the sample flow shows why they left."
    )


def _effects(analysis: Analysis) -> Iterator[str]:
    further, sample = analysis.further, analysis.matched.sample
    treatment = words.treatment_in_words(sample)
    if (effect := analysis.effect) is not None:
        outcome = words.shown_name(effect.outcome, sample.labels)
        yield f"The estimated effect of {treatment} on {outcome} is {_judged(effect)}."
    if (table := further.effects) is not None:
        results = [
            f"{words.indefinite(contrast)} of {size} on {words.shown_name(name, sample.labels)}"
            for (name, contrast), size in zip(
                table["contrast"].items(), sizes(table, further.level), strict=True
            )
        ]
        yield f"The estimated effect of {treatment} is {listed(results)}."
    if (lives := further.survival) is not None:
        ratio = lives.hazard_ratio
        event = words.shown_name(ratio.outcome, sample.labels)
        yield f"The estimated effect of {treatment} on the rate of the event ({event}) is {_judged(ratio)}."


def sizes(table: pd.DataFrame, level: float) -> Iterator[str]:
    """Each row's estimate with its interval, of which the first is spelled out."""
    for position, row in enumerate(table[["estimate", "low", "high"]].to_numpy()):
        name = "CI" if position else "confidence interval [CI]"
        yield words.with_interval(row[0], row[1], row[2], level, name)


def listed(results: list[str]) -> str:
    if len(results) > MOST_LISTED:
        return f"{'; '.join(results[:MOST_LISTED])}; see below for all {len(results)}"
    return f"{'; '.join(results[:-1])}; and {results[-1]}" if results[2:] else in_words(results)


def _judged(effect: Effect) -> str:
    size = f"{words.indefinite(effect.contrast)} of {significant(effect.estimate)}"
    low, high = effect.ci
    if pd.isna(low):
        return f"{size}, from too few units for a confidence interval"
    null = int(effect.is_ratio)
    verdict = "is compatible with no effect" if low <= null <= high else f"excludes {null}"
    return (
        f"{size}, whose {100 * effect.level:g}% confidence interval (CI) of {significant(low)} to "
        f"{significant(high)} {verdict}"
    )
