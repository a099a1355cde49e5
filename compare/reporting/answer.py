"""The sentences with which the report and the terminal's summary open."""

from collections.abc import Iterator

import pandas as pd

from compare import advice
from compare.analysis import Analysis
from compare.reporting import words
from compare.scoring import Score
from genmatch import Effect, Match
from genmatch.toolkit import FOCAL_NOUNS, POOR_SMD, in_words, significant

MOST_LISTED = 4
NO_OUTCOME = "No outcome was named, so no effect is estimated; name one once the design is settled."
NOT_ESTIMATED = "It was not estimated, so these results are incomplete."
NOT_SCORED = "The matching was not scored, so these results are incomplete."


def answer(analysis: Analysis, *, scored: bool = True, estimated: bool = True) -> dict[str, str]:
    """By topic. The flags say which steps ran, so that none that failed is tried again."""
    matched, further = analysis.matched, analysis.further
    balance = balance_sentence(analysis.balance, "between the groups")
    frontier = NOT_SCORED
    if scored:
        frontier = f"{standing(analysis.scores[0])} {analysis.scores[0].advice}"
    if further.is_imputed:
        balance = f"{balance} That is in the first of {len(further.matchings)} imputations."
    return {
        "Effect": " ".join(_effects(analysis)) or NO_OUTCOME if estimated else NOT_ESTIMATED,
        "Whose effect": _whose(matched),
        "Balance": balance,
        "Frontier": frontier,
    }


def effect_concerns(analysis: Analysis) -> tuple[str, ...]:
    further = analysis.further
    further.printed_effects()  # Its notes arise as its tables are made.
    found = [one.concerns for one in (analysis.effect, further.survival) if one is not None]
    return tuple(dict.fromkeys(concern for some in (*found, further.notes) for concern in some))


def balance_sentence(balance: pd.DataFrame, between: str) -> str:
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
        f"{(after > POOR_SMD).sum()} of {len(after)} terms, so improve it before relying on an effect."
    )


def standing(score: Score) -> str:
    verdict = "It is not known whether much better balance is possible at this size"
    if advice.is_slight(score, score.value - score.lower):
        verdict = "Balance is at or near the best possible at this size"
    elif not advice.is_slight(score, score.gap):
        verdict = "Better balance is possible at this size"
    measure = words.measure_name(score.measure)
    if score.matched.requested_estimand == "ATE" and not score.problem.form.prunes_focal:
        measure += " against the whole sample"
    return (
        f"{verdict}: the {measure} is {words.value_of(score)} here, and the best possible"
        f"{words.confinement(score)} (the frontier) is {words.best_of(score)}."
    )


def _whose(matched: Match) -> str:
    estimand = matched.requested_estimand
    focal = matched.sample.to_balance(estimand).focal
    n_kept = int((focal & (matched.unit_weights > 0)).sum())
    whom = f"{n_kept:,} {FOCAL_NOUNS[estimand]}{' of both groups' if estimand == 'ATE' else ''}"
    if not matched.n_lost:
        return f"The effect is that among all {whom} ({matched.estimand})."
    return (
        f"The effect is that among the {whom} that remain ({matched.estimand}), and may not hold "
        f"for the {matched.n_lost:,} dropped; the sample flow shows why they left."
    )


def _effects(analysis: Analysis) -> Iterator[str]:
    further, sample = analysis.further, analysis.matched.sample
    treatment = words.shown_name(sample.treatment, sample.labels)
    if (effect := analysis.effect) is not None:
        outcome = words.shown_name(effect.outcome, sample.labels)
        yield f"The estimated effect of {treatment} on {outcome} is {_judged(effect)}."
    if (table := further.effects) is not None:
        results = [
            f"{words.indefinite(row['contrast'])} of "
            f"{words.with_interval(row['estimate'], row['low'], row['high'], further.level)} on "
            f"{words.shown_name(name, sample.labels)}"
            for name, row in table.iterrows()
        ]
        yield f"The estimated effect of {treatment} is {listed(results)}."
    if (lives := further.survival) is not None:
        ratio = lives.hazard_ratio
        event = words.shown_name(ratio.outcome, sample.labels)
        yield f"The estimated effect of {treatment} on the rate of the event ({event}) is {_judged(ratio)}."


def listed(results: list[str]) -> str:
    if len(results) > MOST_LISTED:
        return f"{'; '.join(results[:MOST_LISTED])}; see below for all {len(results)}"
    return "; ".join(results) if len(results) > 2 else in_words(results)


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
