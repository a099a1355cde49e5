"""The sections that compare the groups: Table 1, balance and overlap."""

from collections.abc import Iterator
from functools import partial
from math import ceil

import pandas as pd

import genmatch
from compare.advice import imbalance
from compare.analysis import Analysis
from compare.reporting import words
from compare.reporting.blocks import File, Plot, Section, Table, Text, records, stacked
from genmatch import Match
from genmatch.toolkit.data import shortlist_of
from genmatch.toolkit.designs import POOR_SMD
from genmatch.toolkit.presentation import for_print, plots

MOST_ROWS = 25
MOST_DISTRIBUTIONS = 6
N_BRIEF = 5
BRIEF_HEADINGS = {"smd_before": "|SMD| before", "smd": "|SMD| after", "ks": "KS after"}
POOLED_HEADINGS = {
    "smd_before": "Mean SMD before",
    "smd": "Mean SMD after",
    "smd_worst": "Worst SMD after",
    "ks_before": "Mean KS before",
    "ks": "Mean KS after",
    "ks_worst": "Worst KS after",
}
OVERLAP_HEADINGS = {
    "group": "Group",
    "n": "Units",
    "n_kept": "Kept",
    "share": "Share",
    "least_smd": "Least SMD",
    "least_ks": "Least KS",
}
HTML_HEAD = '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>Table 1</title>'


def table_one(section: Section, analysis: Analysis) -> None:
    each = analysis.tabulated(type(analysis.matched).table_one)
    section.record["table_one"] = records(each[0])
    section.files |= _table_files("table_one", each, each[0])
    section.files["table_one.html"] = f"{HTML_HEAD}{genmatch.to_html(each[0])}</html>\n"
    # Inside the table, its note would scroll sideways with it on a phone.
    table = each[0].copy()
    section.add(Table(table, in_terminal=False))
    section.note(table.attrs.pop("note"))


def _table_files(name: str, each: list[pd.DataFrame], shown: pd.DataFrame) -> dict[str, File]:
    """The CSV holds every imputation's table, and the files for print hold the first."""
    return {
        f"{name}.csv": stacked(dict(enumerate(each, 1))) if each[1:] else each[0],
        f"{name}.tex": genmatch.to_latex(shown),
        f"{name}.md": genmatch.to_markdown(shown),
    }


def balance(section: Section, analysis: Analysis) -> None:
    each, sample, has_arms = analysis.balances, analysis.sample, analysis.has_arms
    table = each[0]
    section.record["balance"] = records(table) if has_arms else table
    section.files |= _table_files("balance", each, for_print(table))

    between = "between an arm and the target" if has_arms else "between the groups"
    if analysis.is_imputed:
        between += f" in any of the {len(each)} imputations"
    worst = _by_term(pd.concat(each)[["smd_before", "smd"]])
    before, after = map(imbalance, worst.max())
    change = (
        f"the largest standardised mean difference (SMD) {between} is {after}, against {before} "
        f"before matching{' but after shortlisting the pool' * bool(shortlist_of(sample))}"
    )
    section.answer["Balance"] = (
        f"Balance is poor: {change}, and the usual limit of {POOR_SMD} is exceeded by {n_poor} of "
        f"{len(worst)} terms (covariates and their levels), so improve it before relying on an effect."
        if (n_poor := (worst["smd"] > POOR_SMD).sum())
        else f"Balance in means is good: {change}, and up to {POOR_SMD} is usually accepted."
    )
    section.methods.append(
        f"The largest absolute standardised mean difference (SMD) {between} was {before} before "
        f"matching and {after} after."
    )

    summary = _by_term(pd.concat(each)[list(BRIEF_HEADINGS)]).nlargest(N_BRIEF, ["smd", "ks"])
    summary = summary.rename(columns=BRIEF_HEADINGS)
    title = f"Least balanced, of {len(worst)} terms" if len(worst) > N_BRIEF else "Balance"
    section.brief.append(words.labelled_table(summary, sample, title))
    names = least_balanced(_by_term(table["smd"]))
    shown = table.loc[(slice(None), names), :] if has_arms else table.loc[names]
    if len(shown) < len(table):
        section.add(Text(
            f"These are the {len(names)} terms of {len(worst)} that are least balanced after "
            "matching. The appendix has them all."
        ))  # fmt: skip
        whole = words.labelled_table(for_print(table), sample, "Balance on every term", -1)
        section.appendix.append(whole)
    section.add(
        Plot(
            partial(plots.love_plot, shown, "smd", sample.labels),
            1.2 + len(names) * max(0.19, 0.1 * len(analysis.matches)),
            "How far the means differ, before and after matching. The dotted line is the usual "
            "limit of 0.1.",
        ),
        words.labelled_table(for_print(shown), sample, level=-1),
    )
    section.note(
        f"Differences are {'arm minus target' if has_arms else 'treated minus control'}. Means and "
        "variance ratios are after matching, and a ratio of 1 means equal spread. "
        f"{words.definition('smd')} {words.definition('ks')}"
    )
    if analysis.is_imputed:
        pooled = genmatch.pooled_balance(analysis.matchings, extra=analysis.extra)
        section.keep("pooled_balance", pooled)
        title = f"Balance across {len(each)} imputations"
        section.add(words.labelled_table(pooled.rename(columns=POOLED_HEADINGS), sample, title, -1))
    if isinstance(analysis.matched, Match):
        section.add(*_distributions(analysis.matched, table))


def _by_term(values: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    """The largest absolute values over arms and imputations."""
    return values.abs().groupby(level="covariate", sort=False).max()


def least_balanced(smds: pd.Series) -> pd.Index:
    """All of a few terms, and of many those with the largest SMDs."""
    return (smds if len(smds) <= MOST_ROWS else smds.abs().nlargest(MOST_ROWS)).index


def _distributions(matched: Match, balance: pd.DataFrame) -> Iterator[Plot]:
    covariates = matched.sample.to_balance(matched.requested_estimand)
    varied = pd.Index(covariates.names)[covariates.n_levels > 2]
    if names := list(balance.loc[varied, "ks"].nlargest(MOST_DISTRIBUTIONS).index):
        which = f" These are the {len(names)} of {len(varied)} that differ most after matching."
        yield Plot(
            partial(plots.distributions_plot, matched.plot_distribution, names),
            0.6 + 1.6 * ceil(len(names) / 2),
            "The share of each group at or below each value, for covariates with more than two "
            "values. With good balance the solid lines coincide."
            f"{which if len(names) < len(varied) else ''}",
            "Distributions",
        )


def overlap(section: Section, analysis: Analysis) -> None:
    if not isinstance(matched := analysis.matched, Match):
        return
    section.title, table = "Overlap", matched.overlap()
    section.record["overlap"] = records(table)
    section.add(Plot(
        matched.plot_overlap,
        3.0,
        "The propensity score is a unit's estimated probability of treatment, given its covariates. "
        "Where only one group has units, the data offer no comparison.",
    ))  # fmt: skip
    if not (matters := table["matters"].any()):
        section.add(Text("No level or range lacks counterparts to a degree that matters."))
    if len(table):
        shown = table.head(MOST_ROWS)[list(OVERLAP_HEADINGS)].dropna(axis=1, how="all")
        shown = shown.rename(columns=OVERLAP_HEADINGS).rename_axis(["Variable", "Where"])
        shown = words.labelled_table(shown, matched.sample).frame
        count = f" ({len(shown)} of {len(table)} findings)" * (len(shown) < len(table))
        section.add(Table(shown, f"Units with no counterpart{count}", in_terminal=matters))
        section.note(
            "A few units beyond the end of a range are ordinary. Kept is how many of them this "
            "matching uses, and share is their part of their group. No matching that keeps the whole "
            "group gets below any least SMD or KS shown."
        )


def within_subgroups(section: Section, analysis: Analysis) -> None:
    if analysis.question.by:
        table = genmatch.subgroup_balance(analysis.pooled, analysis.question.subgroups)
        title = f"SMDs within each subgroup of {table.columns.name}"
        if table.columns.nlevels > 1:
            title = "SMDs within each subgroup"
            table.columns = pd.Index([f"{by} = {level}" for by, level in table.columns])
        section.keep("subgroup_balance", table)
        section.add(words.labelled_table(table, analysis.sample, title, -1))
