"""The sections that describe a matching: its design, sample, Table 1, balance and overlap."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import genmatch
from compare.analysis import Analysis
from compare.reporting import figures, prose, words
from compare.reporting.blocks import File, Plot, Section, Table, Text, records, stacked
from genmatch import Match, MatchedArms, SearchResult
from genmatch.toolkit import (
    DISTANCES,
    FOCAL_NOUNS,
    POOR_SMD,
    arms_for_print,
    in_words,
    love_plot,
    plots,
    pooled_concerns,
    tables,
)
from genmatch_core.arrays import Flags

MOST_ROWS = 25
MOST_DISTRIBUTIONS = 6
CUT_SHORT = {"interrupted": "was interrupted", "time_limit": "ran out of time"}
COMPOSITION = {"remained": "Mean, remained", "left": "Mean, left", "smd": "SMD"}
POOLED_HEADINGS = {
    "smd_before": "Mean SMD before",
    "smd": "Mean SMD after",
    "smd_worst": "Worst SMD after",
    "ks_before": "Mean KS before",
    "ks": "Mean KS after",
    "ks_worst": "Worst KS after",
}
HTML_HEAD = '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>Table 1</title>'


def design(section: Section, analysis: Analysis) -> None:
    matches, searches, sample = analysis.matches, analysis.searches, analysis.sample
    section.concerns += pooled_concerns([one.concerns for one in analysis.matchings])
    section.concerns += prose.by_arm({
        arm: f"The search {CUT_SHORT[search.stop_reason]}, so this is only the best matching that "
        "it had found."
        for arm, search in searches.items()
        if search.stop_reason in CUT_SHORT
    }, matches)  # fmt: skip
    searched = prose.by_arm({arm: prose.search_sentence(one) for arm, one in searches.items()})
    origin = analysis.groups.design.origin
    if not searches and origin.is_searched and origin.optimised is not None:
        # A point of a front was chosen for its size as well.
        searched = [f"The search judged balance by {prose.aim_of(origin.optimised)}."]
    section.methods += [
        *prose.data_sentences(sample),
        _groups_sentence(analysis),
        *prose.by_arm({arm: one.design.describe(one) for arm, one in matches.items()}),
        *searched,
        *prose.balanced_too(sample),
    ]
    section.references += [work for one in matches.values() for work in one.design.references]
    if isinstance(analysis.matched, Match):
        section.appendix += _weights(analysis.matched, searches.get(None))
    section.appendix += map(Text, searched)


def _groups_sentence(analysis: Analysis) -> str:
    matched, sample = analysis.matched, analysis.sample
    if isinstance(matched, Match):
        return words.groups_sentence(sample, "were")
    arms, counts = matched.arms, matched.flow.loc["in the data"]
    sizes = (f"{level} (n = {n:,})" for level, n in zip(arms.levels, counts, strict=False))
    return (
        f"The treatment, {words.shown_name(arms.treatment, sample.labels)}, had the arms "
        f"{in_words(sizes)}. We matched every arm to one target, "
        f"{'the whole sample' if arms.focal is None else f'the arm {arms.focal}'}: each unit of the "
        "target stood for itself in its own arm, and sought matches in each other arm. In each such "
        "matching, the target's units took the part of the treated."
    )


def _weights(matched: Match, search: SearchResult | None) -> Iterator[Plot]:
    if search is not None or matched.design.optimised is not None:
        weights = matched.metric.weights
        if isinstance(weights, pd.DataFrame):
            weights = pd.Series(weights.to_numpy().diagonal(), weights.index)
        weights = weights.sort_values(ascending=False, kind="stable").rename("Weight")
        shown = weights.head(MOST_ROWS)
        which = f" These are the heaviest {len(shown)} of {len(weights)}."
        yield Plot(
            lambda figure: plots.weights_plot(shown, matched.sample.labels, figure.subplots()),
            0.8 + 0.19 * len(shown),
            "A weight says how closely a term was matched, and not how much it matters to the "
            f"outcome.{which if len(shown) < len(weights) else ''}",
            f"Weights in the {DISTANCES[matched.metric.basis]}",
            Table(weights.to_frame()),
        )
    if search is not None:
        yield Plot(
            lambda figure: search.plot_history(figure.subplots()),
            2.6,
            "The least imbalance found so far, for each way of scaling the covariates that was tried.",
            "Convergence",
        )


def flow(section: Section, analysis: Analysis) -> None:
    matched, section.title = analysis.matched, "Sample flow"
    section.record |= {"estimand": matched.estimand, "notices": matched.notices, "flow": None}
    n_kept = np.count_nonzero(analysis.groups.target)
    if isinstance(matched, MatchedArms):
        table, focal = matched.flow, matched.arms.focal
        noun = "units" if focal is None else f"units of the arm {focal}"
        target = (
            f"They are the target, to which the arms {in_words(matched.arms.levels)} are matched."
        )
        size = f"The target had {n_kept:,} units"
        meaning = "A unit has weight if it is in the target, or is a match."
    else:
        table, estimand = flow_table(matched), matched.requested_estimand
        noun = f"{FOCAL_NOUNS[estimand]}{' of both groups' if estimand == 'ATE' else ''}"
        target = words.groups_sentence(matched.sample)
        size = (
            f"The matched sample had {matched.n_treated:,} treated units and "
            f"{matched.n_controls:,} controls"
        )
        meaning = (
            "The effective sample sizes are {:,.0f} treated units and {:,.0f} controls."
        ).format(*matched.effective_sizes)
        section.record |= words.level_facts(matched.sample)
    section.record["flow"] = table
    name, n_lost = words.spelled_out(matched.estimand), matched.n_lost
    whose = f"The effect is that among all {n_kept:,} {noun}, known as {name}."
    if n_lost:
        whose = (
            f"The effect is that among the {n_kept:,} {noun} that remain, known as {name}, and may "
            f"not hold for the {n_lost:,} dropped; the sample flow shows why they left."
        )
    if analysis.is_imputed and any(one.n_lost for one in analysis.matchings):
        whose += " That is in the first imputation; the others may drop other units."
    section.answer["Whose effect"] = f"{whose} {target}"
    dropped = f", since {n_lost:,} of the {noun} had been dropped" if n_lost else ""
    section.methods.append(f"{size}, and the estimand was {name}{dropped}.")
    if analysis.is_imputed:
        imputed = (
            f"Each of {len(analysis.matchings)} imputed data sets was matched in the same way. The "
            "estimates are pooled over all of them, and other figures are for the first."
        )
        section.methods.append(imputed)
        section.add(Text(imputed))
    section.add(Table(table), *map(Text, matched.notices))
    section.note(f"{meaning} {words.EFFECTIVE_SIZE}")
    if isinstance(matched, Match) and (composition := matched.composition())["left"].notna().any():
        shown = composition.loc[_least_balanced(composition["smd"])]
        sds = analysis.balances[0]["smd_denominator"].loc[shown.index]
        shown = tables.with_small_means(shown, ["remained", "left"], sds).rename(
            columns=COMPOSITION
        )
        section.add(words.labelled_table(shown, matched.sample, "Who remained, against who left"))
        if len(shown) < len(composition):
            section.add(Text(f"These are the {len(shown)} terms that differ most."))


def flow_table(matched: Match) -> pd.DataFrame:
    """How many rows of each group were given, dropped for each reason, unused and matched."""
    sample = matched.sample

    def count(units: slice | Flags | pd.Index) -> list[int]:
        treated = sample.treated[units]
        return [int(treated.sum()), int((~treated).sum())]

    incomplete = [sample.n_excluded_treated, sample.n_excluded_controls]
    rows = {
        "in the data": np.add(count(slice(None)), incomplete).tolist(),
        "dropped: incomplete": incomplete,
    }
    for reason, units in matched.reasons.groupby(matched.reasons):
        rows[f"dropped: {reason}"] = count(units.index)
    unused = matched.unit_weights == 0
    unused[matched.reasons.index] = False
    rows |= {"not used as a match": count(unused), "matched": count(matched.unit_weights > 0)}
    table = pd.DataFrame.from_dict(rows, "index", columns=["treated", "controls"])
    return table[table.any(axis=1)]


def table_one(section: Section, analysis: Analysis) -> None:
    section.title, section.record["table_one"] = "Table 1", None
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
    section.title = "Balance"
    section.record |= {"balance": None, "pooled_balance": None}
    each, sample, has_arms = analysis.balances, analysis.sample, analysis.has_arms
    table, for_print = each[0], arms_for_print if has_arms else tables.for_print
    section.record["balance"] = records(table) if has_arms else table
    section.files |= _table_files("balance", each, for_print(table))

    between = "between an arm and the target" if has_arms else "between the groups"
    if analysis.is_imputed:
        between += f" in any of the {len(each)} imputations"
    worst = _by_term(pd.concat(each)[["smd_before", "smd"]])
    before, after = map(words.smd_in_words, worst.max())
    change = (
        f"the largest standardised mean difference (SMD) {between} is {after}, against {before} "
        "before matching"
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

    names = _least_balanced(_by_term(table["smd"]))
    shown = table.loc[(slice(None), names), :] if has_arms else table.loc[names]
    if len(shown) < len(table):
        section.add(Text(
            f"These are the {len(names)} terms of {len(worst)} that are least balanced after "
            "matching. The appendix has them all."
        ))  # fmt: skip
        whole = words.labelled_table(for_print(table), sample, "Balance on every term", -1)
        section.appendix.append(whole)
    draw = love_plot if has_arms else plots.love_plot
    section.add(
        Plot(
            lambda figure: draw(shown, "smd", sample.labels, figure.subplots()),
            1.2 + len(names) * max(0.19, 0.1 * len(analysis.matches)),
            "How far the means differ, before and after matching. The dotted line is the usual "
            "limit of 0.1.",
        ),
        words.labelled_table(for_print(shown), sample, level=-1),
    )
    section.note(
        f"Differences are {'arm minus target' if has_arms else 'treated minus control'}. Means and "
        "variance ratios are after matching, and a ratio of 1 means equal spread. "
        + " ".join(words.definitions(["smd", "ks"]))
    )
    if analysis.is_imputed:
        pooled = genmatch.pooled_balance(analysis.matchings, extra=analysis.extra)
        section.keep("pooled_balance", pooled)
        title, shown_pooled = (
            f"Balance across {len(each)} imputations",
            pooled.rename(columns=POOLED_HEADINGS),
        )
        section.add(words.labelled_table(shown_pooled, sample, title, -1))
    if isinstance(analysis.matched, Match):
        section.add(*_distributions(analysis.matched, table))


def _by_term(values: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    """The largest absolute values over arms and imputations."""
    return values.abs().groupby(level="covariate", sort=False).max()


def _least_balanced(smds: pd.Series) -> pd.Index:
    """All of a few terms, and of many those with the largest SMDs."""
    return (smds if len(smds) <= MOST_ROWS else smds.abs().nlargest(MOST_ROWS)).index


def _distributions(matched: Match, balance: pd.DataFrame) -> Iterator[Plot]:
    covariates = matched.sample.to_balance(matched.requested_estimand)
    varied = pd.Index(covariates.names)[covariates.n_levels > 2]
    if names := list(balance.loc[varied, "ks"].nlargest(MOST_DISTRIBUTIONS).index):
        which = f" These are the {len(names)} of {len(varied)} that differ most after matching."
        yield Plot(
            partial(figures.distributions, matched, names),
            0.6 + 1.6 * figures.n_rows(names),
            "The share of each group at or below each value, for covariates with more than two "
            "values. With good balance the solid lines coincide."
            f"{which if len(names) < len(varied) else ''}",
            "Distributions",
        )


def overlap(section: Section, analysis: Analysis) -> None:
    if not isinstance(matched := analysis.matched, Match):
        return
    section.title, section.record["overlap"] = "Overlap", None
    table = matched.overlap()
    section.record["overlap"] = records(table)
    section.add(Plot(
        lambda figure: matched.plot_overlap(figure.subplots()),
        3.0,
        "The propensity score is a unit's estimated probability of treatment, given its covariates. "
        "Where only one group has units, the data offer no comparison.",
    ))  # fmt: skip
    if not (matters := table["matters"].any()):
        section.add(Text("No level or range of note lacks counterparts in the other group."))
    if len(table):
        shown = tables.overlap_for_print(table.head(MOST_ROWS)).dropna(axis=1, how="all")
        shown = words.labelled_table(shown, matched.sample).frame
        section.add(Table(shown, "Units with no counterpart", in_terminal=matters))
        section.note(
            f"These are {len(shown)} of {len(table)} findings, each on one variable. A few units "
            "beyond the end of a range are ordinary. Kept is how many of them this matching uses, "
            "and share is their part of their group. No matching that keeps the whole group gets "
            "below any least SMD or KS shown."
        )
