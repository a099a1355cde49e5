"""The page about a comparison of balance measures."""

from functools import partial

import pandas as pd

from compare.advice import imbalance
from compare.comparison import Comparison
from compare.methods import BASELINES
from compare.reporting import prose, words
from compare.reporting.blocks import Page, Plot, Section, Table, Text, records
from compare.reporting.effects import NO_OUTCOME
from genmatch import Match
from genmatch.toolkit.designs import FOCAL_NOUNS, POOR_SMD, covariates_in_words, in_words
from genmatch.toolkit.presentation import tables
from genmatch_core.errors import Advice

SOLUTIONS = "Each solution is named for the measure that its search optimised."


def comparison_page(comparison: Comparison) -> Page:
    matched = list(comparison.matches.values())[-1]
    fills = _design, _ranking, _sizes, _balance, _frontier, _effects
    sections = [fill(comparison, matched) for fill in fills]
    name = words.shown_name(matched.sample.treatment, matched.sample.labels)
    return Page(f"Balance measures compared: {name}", sections)


def _design(comparison: Comparison, matched: Match) -> Section:
    searched = {key: one for key, one in comparison.matches.items() if key[1] is not None}
    names, seeds = (dict.fromkeys(key[part] for key in searched) for part in (0, 1))
    baselines = [name for name, seed in comparison.matches if seed is None]
    first = next(iter(searched.values()), matched)
    sentences = [
        "Following Oyenubi and Wittenberg (2021), we asked whether the choice of balance measure "
        "matters under genetic matching (Diamond and Sekhon 2013).",
        words.groups_sentence(first.sample, "were"),
        f"We matched on {covariates_in_words(first.sample)}, and compared the solutions "
        f"{in_words(names)}, from the seed{'s' if len(seeds) > 1 else ''} {in_words(seeds)}, with "
        f"the baselines {in_words(baselines)}."
        if searched
        else f"We compared only the baselines {in_words(baselines)}.",
        *filter(None, [first.design.describe_pairs(first.sample)]),
    ]
    if refined := dict.fromkeys(key[0] for key, one in searched.items() if one.design.refined_from):
        sentences.append(
            f"For {in_words(refined)}, we then refined the matching, sharing or moving each "
            "unit's weight among the matches near it, to improve the balance."
        )
    concerns: dict[str, str] = {}
    for (name, seed), one in comparison.matches.items():
        if name not in BASELINES and one.concerns:
            concerns.setdefault(name, Advice.joined([f"Under {name}, seed {seed}:", *one.concerns]))
    return Section(
        concerns=list(concerns.values()),
        methods=[*sentences, *prose.data_sentences(first.sample)],
        references=[*first.design.references, prose.REFERENCES["Oyenubi and Wittenberg 2021"]],
        record={"summary": records(comparison.summary), "table": records(comparison.table)}
        | words.level_facts(first.sample),
        files={"comparison.csv": comparison.table, "summary.csv": comparison.summary},
    )


def _ranking(comparison: Comparison, _: Match) -> Section:
    ranking = comparison.ranking
    errors = ranking["expected_error"]
    shown = {
        "Expected error": errors.map(tables.rounding([errors.min()])),
        "Worst standing": ranking["standing"].map("{:.0%}".format),
        "On": ranking["worst_on"],
    }
    section = Section(
        "Which measure",
        [Table(pd.DataFrame(shown).rename_axis("Solution"))],
        answer={"Measure": comparison.recommendation},
        record={"recommendation": comparison.recommendation, "ranking": records(ranking)},
    )
    section.note(
        words.EXPECTED_ERROR,
        "Standing is the share of the way from no matching to a frontier. No outcome was read.",
    )
    return section


def _sizes(comparison: Comparison, matched: Match) -> Section:
    headings = {"effective_size": "Effective size of the matches", "n_dropped": "Dropped"}
    table, estimand = comparison.summary[list(headings)], matched.requested_estimand
    whose = f"Each effect is that among all {FOCAL_NOUNS[estimand]}, known as {words.spelled_out(estimand)}"
    if dropping := [name for name in table.index[table["n_dropped"] > 0] if name != "unmatched"]:
        whose += f", but under {in_words(dropping)} only among those that were not dropped"
    return Section(
        "Sample flow",
        [
            Text(f"{SOLUTIONS} {words.BASELINES}"),
            Table(table.rename(columns=headings).round().astype(int).rename_axis("Solution")),
            Text(f"Figures are medians over the seeds. {words.EFFECTIVE_SIZE}", kind="note"),
        ],
        answer={"Whose effect": f"{whose}. {words.groups_sentence(matched.sample)}"},
    )


def _balance(comparison: Comparison, _: Match) -> Section:
    section, measures = Section("Balance"), list(comparison.table["measure"].unique())
    smds = comparison.summary["smd"].drop("unmatched", errors="ignore")
    limit = f"every standardised mean difference (SMD) within the usual limit of {POOR_SMD}"
    best = f"the one named {smds.idxmin()}, whose largest is {imbalance(smds.min())}"
    ways = f"Of {len(smds)} ways of matching (solutions), each at its median over the seeds,"
    section.answer["Balance"] = (
        f"{ways} {n_good} had {limit}; the best is {best}."
        if (n_good := (smds <= POOR_SMD).sum())
        else f"{ways} none had {limit}, so narrow the study or refine the best, {best}."
    )
    section.add(Plot(
        comparison.plot_heatmap,
        1.4 + 0.3 * len(comparison.summary),
        "A solution that is dark across its row is well balanced however that is judged.",
        "Each solution on each measure (worst covariate; median over seeds)",
        Table(comparison.summary[measures]),
    ))  # fmt: skip
    known = (name for name in measures if name in words.MEASURES)
    section.note(*(f"{name}: {words.definition(name)}" for name in known))
    section.files["heatmap.png"] = comparison.plot_heatmap
    return section


def _frontier(comparison: Comparison, matched: Match) -> Section:
    section = Section("Against the frontier")
    section.methods.append(
        "We judged every matching on every measure and, where a measure has a frontier, against the "
        "best balance possible at its size (after King, Lucas and Nielsen 2017)."
    )
    section.note(words.FRONTIER)
    if matched.requested_estimand != "ATE":
        section.files["frontier.png"] = draw = partial(comparison.plot_frontier, "smd")
        section.add(Plot(
            lambda ax: draw(ax).set_ylabel("largest SMD"),
            3.6,
            "Each matching beside the frontier. Lower is better balanced, and further left is larger.",
        ))  # fmt: skip
    gaps = comparison.table.pivot_table("gap", "solution", "measure", "median", sort=False)
    shown = gaps.apply(lambda own: own.map(tables.rounding([own.max()]), na_action="ignore"))
    shown = shown.rename(columns=words.measure_name).rename_axis("Solution")
    section.add(Table(shown, "The gap to the best sample found"))
    return section


def _effects(comparison: Comparison, matched: Match) -> Section:
    if comparison.outcome is None:
        return Section(answer={"Effect": NO_OUTCOME})
    runs = comparison.table.query("measure == 'smd' and solution != 'unmatched'")
    outcome = words.shown_name(comparison.outcome, matched.sample.labels)
    n_clear = ((runs["ci_lower"] > 0) | (runs["ci_upper"] < 0)).sum()
    headings = {"estimate": "Estimate", "se": "Standard error", "estimate_sd": "SD over seeds"}
    shown = comparison.summary[list(headings)].rename(columns=headings).dropna(axis=1, how="all")
    low, high, se = runs["estimate"].min(), runs["estimate"].max(), runs["se"].median()
    number = tables.rounding((low - 2 * se, high + 2 * se))
    return Section(
        "Effects",
        [
            Plot(
                comparison.plot_estimates,
                0.9 + 0.3 * len(comparison.summary),
                "Where the intervals agree, the conclusion does not depend on the measure.",
            ),
            Table(shown.map(number, na_action="ignore").rename_axis("Solution")),
        ],
        answer={
            "Effect": f"Over {len(runs)} matchings, the estimated effect of "
            f"{words.treatment_in_words(matched.sample)} on {outcome} runs from "
            f"{number(low)} to {number(high)}, beside a typical standard error of {number(se)}, "
            f"and {n_clear} of their 95% confidence intervals exclude 0."
        },
        methods=[
            f"We estimated the effect on {outcome} after each matching.",
            prose.adjustment_in_words("flexible", is_paired=True),
            "The unmatched difference was not adjusted.",
        ],
        files={"estimates.png": comparison.plot_estimates},
    )
