"""The sections that describe a matching: its design and its sample."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from compare.analysis import Analysis
from compare.reporting import prose, words
from compare.reporting.balance import MOST_ROWS, least_balanced
from compare.reporting.blocks import Plot, Section, Table, Text
from genmatch import Match, MatchedArms, SearchResult
from genmatch.toolkit.analysis import pooled_concerns
from genmatch.toolkit.data import shortlist_of
from genmatch.toolkit.designs import DISTANCES, FOCAL_NOUNS, in_words
from genmatch.toolkit.presentation import plots, tables
from genmatch_core.arrays import Flags

CUT_SHORT = {"interrupted": "was interrupted", "time_limit": "ran out of time"}
UNIT_PERIODS = "These are unit-periods: each start of treatment, and the untreated in that period."
COMPOSITION = {"remained": "Mean, remained", "left": "Mean, left", "smd": "SMD"}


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
    if rows := next((one.subsample for one in searches.values() if one.subsample), ""):
        section.brief.append(Text(f"The search learned its weights{rows}, and matched them all."))
    origin = analysis.groups.design.origin
    if not searches and origin.is_searched and origin.optimised is not None:
        # A point of a front was chosen for its size as well.
        searched = [f"The search judged balance by {prose.credited_aim(origin.optimised)}."]
    section.methods += [
        *([sample.timing.description] if sample.timing else []),
        *prose.data_sentences(sample),
        _groups_sentence(analysis),
        *prose.sentences_by_arm({arm: one.design.describe(one) for arm, one in matches.items()}),
        *searched,
        *prose.balanced_too(sample),
    ]
    section.references += [work for one in matches.values() for work in one.design.references]
    if isinstance(analysis.matched, Match):
        section.appendix += _weights(analysis.matched, searches.get(None))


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
    is_learned = search is not None or matched.design.optimised is not None
    if is_learned and not matched.design.supplied:
        weights = matched.metric.weights
        if isinstance(weights, pd.DataFrame):
            weights = pd.Series(weights.to_numpy().diagonal(), weights.index)
        weights = weights.sort_values(ascending=False, kind="stable").rename("Weight")
        shown = weights.head(MOST_ROWS)
        which = f" These are the heaviest {len(shown)} of {len(weights)}."
        yield Plot(
            partial(plots.weights_plot, shown, matched.sample.labels),
            0.8 + 0.19 * len(shown),
            "A weight says how closely a term was matched, and not how much it matters to the "
            f"outcome.{which if len(shown) < len(weights) else ''}",
            f"Weights in the {DISTANCES[matched.metric.basis]}",
            Table(weights.to_frame()),
        )
    if search is not None:
        yield Plot(
            search.plot_history,
            2.6,
            "The least imbalance found so far, for each way of scaling the covariates that was tried.",
            "Convergence",
            Text(prose.search_sentence(search)),
        )


def flow(section: Section, analysis: Analysis) -> None:
    matched = analysis.matched
    section.record |= {"estimand": matched.estimand, "notices": matched.notices}
    n_kept = np.count_nonzero(analysis.groups.target)
    if isinstance(matched, MatchedArms):
        table, focal = matched.flow, matched.arms.focal
        noun = "units" if focal is None else f"units of the arm {focal}"
        levels = in_words(matched.arms.levels)
        target = f"They are the target, to which the arms {levels} are matched."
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
        treated, controls = (f"{size:,.0f}" for size in matched.effective_sizes)
        meaning = f"The effective sample sizes are {treated} treated units and {controls} controls."
        section.record |= words.level_facts(matched.sample)
    section.record["flow"] = table
    name, n_lost = words.spelled_out(matched.estimand), matched.n_lost
    extent = "up to" if analysis.sample.exact else "all"  # Units leave a panel's later leads.
    whose = f"The effect is that among {extent} {n_kept:,} {noun}, known as {name}."
    if analysis.groups.design.is_for_overlap:
        whose += " Units count for more, the likelier both treatments were for them."
    if n_lost:
        whose = (
            f"The effect is that among the {n_kept:,} {noun} that remain, known as {name}, and may "
            f"not hold for the {n_lost:,} dropped; the sample flow shows why they left."
        )
    if analysis.is_imputed and any(one.n_lost for one in analysis.matchings):
        whose += " That is in the first imputation; the others may drop other units."
    dropped = f", since {n_lost:,} of the {noun} had been dropped" if n_lost else ""
    method = f"{size}, and the estimand was {name}{dropped}."
    if analysis.sample.windows and analysis.question.outcomes and analysis.question.event is None:
        method = whose = (
            f"The odds ratio compares the exposure of {n_kept:,} cases, here called the treated, with "
            f"that of controls from their risk sets{dropped}."
        )
    section.answer["Whose effect"] = f"{whose} {target}"
    section.methods.append(method)
    if analysis.is_imputed:
        imputed = (
            f"Each of {len(analysis.matchings)} imputed data sets was matched in the same way. The "
            "estimates are pooled over all of them, and other figures are for the first."
        )
        section.methods.append(imputed)
        section.add(Text(imputed))
    section.add(Table(table.map("{:,.0f}".format)), *map(Text, matched.notices))
    if analysis.sample.exact:
        section.add(Text(UNIT_PERIODS))
    section.note(f"{meaning} {words.EFFECTIVE_SIZE}")
    if isinstance(matched, Match) and (composition := matched.composition())["left"].notna().any():
        shown = composition.loc[least_balanced(composition["smd"])]
        sds = analysis.balances[0]["smd_denominator"].loc[shown.index]
        shown = tables.with_small_means(shown, ["remained", "left"], sds)
        shown = shown.rename(columns=COMPOSITION)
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
    left = [0, shortlist_of(sample).get("n_left", 0)]
    rows = {
        "in the data": np.sum([count(slice(None)), incomplete, left], axis=0).tolist(),
        "left in the pool: not shortlisted": left,
        "dropped: incomplete": incomplete,
    }
    for reason, units in matched.reasons.groupby(matched.reasons):
        rows[f"dropped: {reason}"] = count(units.index)
    unused = matched.unit_weights == 0
    unused[matched.reasons.index] = False
    rows |= {"not used as a match": count(unused), "matched": count(matched.unit_weights > 0)}
    table = pd.DataFrame.from_dict(rows, "index", columns=["treated", "controls"])
    return table[table.any(axis=1)]
