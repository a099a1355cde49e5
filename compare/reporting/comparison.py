"""The page about a comparison of balance measures."""

from collections.abc import Iterator

import pandas as pd

from compare.comparison import Comparison
from compare.methods import BASELINES
from compare.reporting import answer, prose, words
from compare.reporting.blocks import Block, Page, Plot, Table, Text, note
from genmatch import Match, Sample
from genmatch.toolkit import (
    FOCAL_NOUNS,
    POOR_SMD,
    Paired,
    Refined,
    covariates_in_words,
    in_words,
    significant,
)
from genmatch_core.errors import Advice

SOLUTIONS = (
    "Each solution is named for the balance measure that its search optimised. The others are "
    "baselines: unmatched is the data as they are, mahalanobis takes the nearest neighbours on all "
    "covariates, and propensity takes those on the estimated probability of treatment."
)


def comparison_page(comparison: Comparison) -> Page:
    matched = list(comparison.matches.values())[-1]
    summary, sample = comparison.summary, matched.sample
    matchings = summary.drop("unmatched", errors="ignore")
    paragraph, references = _methods(comparison, matched)
    return Page(
        title=f"Balance measures compared: {words.shown_name(sample.treatment, sample.labels)}",
        answer={
            "Effect": _effect_sentence(comparison, sample),
            "Whose effect": _whose(matched, matchings),
            "Balance": _balance_sentence(matchings["smd"]),
            "Frontier": _frontier_sentence(comparison),
        },
        concerns=_concerns(comparison),
        sections={
            "Sample flow": [
                Text(SOLUTIONS),
                Table(sizes_table(comparison)),
                note(f"Figures are medians over the seeds. {words.EFFECTIVE_SIZE}"),
            ],
            "Balance": _balance(comparison),
            "Against the frontier": _frontier(comparison, matched),
            "Effects": _effects(comparison),
        },
        methods=paragraph,
        references=references,
    )


def sizes_table(comparison: Comparison) -> pd.DataFrame:
    headings = {"effective_size": "Effective size of the matches", "n_dropped": "Dropped"}
    shown = comparison.summary[list(headings)].rename(columns=headings)
    return shown.round().astype(int).rename_axis("Solution")


def estimates_table(comparison: Comparison) -> pd.DataFrame:
    headings = {"estimate": "Estimate", "se": "Standard error", "estimate_sd": "SD over seeds"}
    shown = comparison.summary[list(headings)].rename(columns=headings).dropna(axis=1, how="all")
    return shown.map(significant, na_action="ignore").rename_axis("Solution")


def _runs(comparison: Comparison) -> pd.DataFrame:
    """A row for each matching, with its SMD's score."""
    table = comparison.table
    return table[(table["measure"] == "smd") & (table["solution"] != "unmatched")]


def _effect_sentence(comparison: Comparison, sample: Sample) -> str:
    if comparison.outcome is None:
        return answer.NO_OUTCOME
    runs = _runs(comparison)
    n_clear = ((runs["ci_lower"] > 0) | (runs["ci_upper"] < 0)).sum()
    low, high = (significant(end) for end in runs["estimate"].agg(["min", "max"]))
    outcome = words.shown_name(comparison.outcome, sample.labels)
    return (
        f"Over {len(runs)} matchings, the estimated effect of {words.treatment_in_words(sample)} on "
        f"{outcome} runs from {low} to {high}, beside a typical standard error of "
        f"{significant(runs['se'].median())}, and {n_clear} of their 95% confidence intervals "
        "exclude 0."
    )


def _whose(matched: Match, matchings: pd.DataFrame) -> str:
    estimand = matched.requested_estimand
    name = words.spelled_out(estimand)
    whose = f"Each effect is that among all {FOCAL_NOUNS[estimand]}, known as {name}"
    if not (dropping := matchings.index[matchings["n_dropped"] > 0]).size:
        return f"{whose}."
    return f"{whose}, but under {in_words(dropping)} only among those that were not dropped."


def _balance_sentence(smds: pd.Series) -> str:
    good = smds.index[smds <= POOR_SMD]
    limit = f"every standardised mean difference (SMD) within the usual limit of {POOR_SMD}"
    best = f"the one named {smds.idxmin()}, whose largest is {words.smd_in_words(smds.min())}"
    ways = f"Of {len(smds)} ways of matching (solutions), each at its median over the seeds,"
    if not good.size:
        return f"{ways} none had {limit}, so narrow the study or refine the best, {best}."
    return f"{ways} {len(good)} had {limit}; the best is {best}."


def _frontier_sentence(comparison: Comparison) -> str:
    runs = _runs(comparison)
    gaps = (runs["value"] - runs["lower"]).groupby(runs["solution"]).median()
    return (
        "The solution nearest to the best SMD possible at its sample size (the frontier) is "
        f"{gaps.idxmin()}, which lies at most {words.decimal(gaps.min())} above it."
    )


def _concerns(comparison: Comparison) -> tuple[str, ...]:
    """Each solution's, from the first seed that has any."""
    found: dict[str, str] = {}
    for (name, seed), matched in comparison.matches.items():
        if name not in BASELINES and matched.concerns:
            found.setdefault(
                name, Advice.joined([f"Under {name}, seed {seed}:", *matched.concerns])
            )
    return tuple(found.values())


def _balance(comparison: Comparison) -> Iterator[Block]:
    yield Plot(
        lambda figure: comparison.plot_heatmap(figure.subplots()),
        1.4 + 0.3 * len(comparison.summary),
        "Each solution on each measure, for its worst covariate. A solution that is dark across "
        "its row is well balanced however that is judged.",
    )
    for name in comparison.table["measure"].unique():
        yield from (note(f"{name}: {meaning}") for meaning in words.definitions([name]))


def _frontier(comparison: Comparison, matched: Match) -> Iterator[Block]:
    yield Text(
        f"{words.FRONTIER.partition(' Where')[0]} The table gives the gap to the best sample found."
    )
    if matched.requested_estimand != "ATE":
        yield Plot(
            lambda figure: comparison.plot_frontier("smd", figure.subplots()).set_ylabel(
                "largest SMD"
            ),
            3.6,
            "Each matching beside the frontier. Lower is better balanced, and further left is larger.",
        )
    gaps = comparison.table.pivot_table("gap", "solution", "measure", "median", sort=False)
    yield Table(gaps.map(words.decimal).rename(columns=words.measure_name).rename_axis("Solution"))


def _effects(comparison: Comparison) -> Iterator[Block]:
    if comparison.outcome is None:
        yield Text(answer.NO_OUTCOME)
        return
    yield Plot(
        lambda figure: comparison.plot_estimates(figure.subplots()),
        0.9 + 0.3 * len(comparison.summary),
        "Where the intervals agree, the conclusion does not depend on the measure.",
    )
    yield Table(estimates_table(comparison))


def _methods(comparison: Comparison, matched: Match) -> tuple[str, list[str]]:
    searched = {key: one for key, one in comparison.matches.items() if key[1] is not None}
    names, seeds = (dict.fromkeys(key[part] for key in searched) for part in (0, 1))
    baselines = [name for name, seed in comparison.matches if seed is None]
    first = next(iter(searched.values()), matched)
    sentences = [
        "Following Oyenubi and Wittenberg (2021), we asked whether the choice of balance measure "
        "matters under genetic matching (Diamond and Sekhon 2013).",
        f"We matched on {covariates_in_words(first.sample)}, and compared the solutions "
        f"{in_words(names)}, from the seed{'s' if len(seeds) > 1 else ''} {in_words(seeds)}, with "
        f"the baselines {in_words(baselines)}."
        if searched
        else f"We compared only the baselines {in_words(baselines)}.",
    ]
    if isinstance(design := first.design, Paired):
        sentences.append(design.describe_pairing() + design.describe_rules(first.sample))
    if refined := dict.fromkeys(
        name for (name, _), one in searched.items() if isinstance(one.design, Refined)
    ):
        sentences.append(
            f"For {in_words(refined)}, we then chose each unit's partners again among those near "
            "it, to improve the measure of the search."
        )
    sentences += prose.data_sentences(first.sample)
    sentences.append(
        "We judged every matching on every measure and, where a measure has a frontier, against the "
        "best balance possible at its size (after King, Lucas and Nielsen 2017)."
    )
    if comparison.outcome is not None:
        outcome = words.shown_name(comparison.outcome, first.sample.labels)
        sentences.append(f"We estimated the effect on {outcome} after each matching.")
        sentences += prose.adjustment_sentences("flexible", is_paired=True)
        sentences.append("The unmatched difference was not adjusted.")
    cited = (*first.design.references, prose.REFERENCES["Oyenubi and Wittenberg 2021"])
    return prose.closed(sentences, cited)
