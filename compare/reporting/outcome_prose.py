"""The methods paragraph's sentences on imputations, several outcomes, subgroups and survival."""

from collections.abc import Iterator

import pandas as pd

from compare.outcomes import Further
from compare.reporting.words import effect_in_words, p_in_words, with_interval
from genmatch import Survival
from genmatch.toolkit import in_words

REFERENCES = {
    "Rubin 1987": "Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
    "Barnard and Rubin 1999": "Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom "
    "with multiple imputation. Biometrika 86(4), 948-955.",
}


def imputation_sentences(further: Further) -> Iterator[str]:
    if further.balance is not None:
        yield (
            f"Those figures are for the first of {len(further.matchings)} imputed data sets, each of "
            "which was matched in the same way; in all of them the largest absolute standardised "
            f"mean difference was {further.balance['smd_worst'].max():.3f}. Estimates were pooled "
            "by Rubin's rules (Rubin 1987), with small-sample degrees of freedom (Barnard and Rubin "
            "1999)."
        )


def outcome_sentences(further: Further) -> Iterator[str]:
    if (table := further.effects) is not None:
        results = [
            f"{_in_words(row, further)} for {name} ({row['contrast']})"
            for name, row in table.iterrows()
        ]
        yield f"The estimates were {in_words(results)}."
        if (gappy := table.index[table["n_missing"] > 0]).size:
            yield f"For {in_words(gappy)}, we used only the matches in which the outcome was observed."
    if (table := further.subgroups) is not None:
        for name, rows in table.groupby(level=0, sort=False):
            by = table.index.names[1]
            results = [
                f"{_in_words(row, further)} where {by} was {at[1]}" for at, row in rows.iterrows()
            ]
            p_value = p_in_words(rows["p_difference"].iloc[0])
            yield (
                f"The estimate for {name} was {in_words(results)}; a Wald "
                f"test of their equality, which allows for shared matches, gave {p_value}."
            )
    if further.survival is not None:
        yield from _survival_sentences(further.survival)


def _survival_sentences(lives: Survival) -> Iterator[str]:
    ratio, risk = lives.hazard_ratio, lives.risk_difference
    yield (
        f"The marginal hazard ratio for {ratio.outcome}, from a weighted Cox model with Efron's "
        f"ties, was {effect_in_words(ratio)}."
    )
    yield (
        f"At a horizon of {lives.horizon:g} ({lives.time}), weighted Kaplan-Meier curves gave risks of "
        f"{risk.treated_mean:.1%} with treatment and {risk.control_mean:.1%} without, a difference "
        f"of {effect_in_words(risk)}, and a difference in restricted mean time of "
        f"{effect_in_words(lives.rmst_difference)}."
    )


def _in_words(row: pd.Series, further: Further) -> str:
    return with_interval(row["estimate"], row["low"], row["high"], further.level)
