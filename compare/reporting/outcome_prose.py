"""The methods paragraph's sentences on imputations, several outcomes, subgroups and survival."""

from collections.abc import Iterator, Mapping

import pandas as pd

from compare.outcomes import Further
from compare.reporting.words import (
    effect_in_words,
    p_in_words,
    shown_name,
    smd_in_words,
    with_interval,
)
from genmatch import Survival
from genmatch.toolkit import in_words, significant

REFERENCES = {
    "Rubin 1987": "Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
    "Barnard and Rubin 1999": "Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom "
    "with multiple imputation. Biometrika 86(4), 948-955.",
}


def imputation_sentences(further: Further) -> Iterator[str]:
    if further.balance is not None:
        yield (
            f"Those figures are for the first of {len(further.matchings)} imputed data sets, each of "
            "which was matched in the same way; the largest SMD after matching in any of them was "
            f"{smd_in_words(further.balance['smd_worst'].max())}."
        )
        if further.outcomes or further.survival:
            yield (
                "Estimates were pooled by Rubin's rules (Rubin 1987), with small-sample degrees of "
                "freedom (Barnard and Rubin 1999)."
            )


def with_gaps(further: Further) -> list[str]:
    """The outcomes whose gaps cost focal units."""
    if (table := further.effects) is None:
        return []
    labels = further.matchings[0].sample.labels
    return [shown_name(name, labels) for name in table.index[table["n_missing"] > 0]]


def outcome_sentences(further: Further, labels: Mapping[str, str]) -> Iterator[str]:
    if (table := further.effects) is not None:
        results = [
            f"{_in_words(row, further)} for {shown_name(name, labels)} ({row['contrast']})"
            for name, row in table.iterrows()
        ]
        yield f"The {'estimates were' if results[1:] else 'estimate was'} {in_words(results)}."
        if gappy := with_gaps(further):
            yield f"For {in_words(gappy)}, we used only the matches in which the outcome was observed."
    if (table := further.subgroups) is not None:
        for name, rows in table.groupby(level=0, sort=False):
            by = shown_name(table.index.names[1], labels)
            results = [
                f"{_in_words(row, further)} where {by} was {at[1]}" for at, row in rows.iterrows()
            ]
            p_value = p_in_words(rows["p_difference"].iloc[0])
            yield (
                f"The estimate for {shown_name(name, labels)} was {in_words(results)}; a Wald test "
                f"of their equality gave {p_value}."
            )
    if further.subgroups is not None or len(further.outcomes) > 1:
        yield "No interval or test was adjusted for multiple comparisons."


def survival_sentences(lives: Survival, labels: Mapping[str, str]) -> Iterator[str]:
    ratio, risk = lives.hazard_ratio, lives.risk_difference
    yield (
        f"The marginal hazard ratio for {shown_name(ratio.outcome, labels)}, from a weighted Cox "
        f"model with no covariates and Efron's method for ties, was {effect_in_words(ratio)}."
    )
    yield (
        f"At a horizon of {lives.horizon:,g} ({shown_name(lives.time, labels)}), weighted "
        f"Kaplan-Meier curves gave risks of {significant(risk.treated_mean)} with treatment and "
        f"{significant(risk.control_mean)} without, a difference of {effect_in_words(risk)}; the "
        "restricted mean time without the event differed by "
        f"{effect_in_words(lives.rmst_difference)}."
    )


def _in_words(row: pd.Series, further: Further) -> str:
    return with_interval(row["estimate"], row["low"], row["high"], further.level)
