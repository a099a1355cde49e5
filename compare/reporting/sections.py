"""The page about one matching of two groups."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from compare.advice import confinement
from compare.analysis import Analysis
from compare.outcomes import p_in_print
from compare.reporting import answer, figures, prose, words
from compare.reporting.blocks import Block, Page, Plot, Table, Text, heading, note
from genmatch import Effect, Sample, Sensitivity
from genmatch.toolkit import DISTANCES, FOCAL_NOUNS, labelled, plots, significant, tables
from genmatch_core.errors import Advice

MOST_ROWS = 25
MOST_DISTRIBUTIONS = 6
COMPOSITION = {"remained": "Mean, remained", "left": "Mean, left", "smd": "SMD"}
BOUNDS = {
    "p_lower": "Least p",
    "p_upper": "Greatest p",
    "estimate_lower": "Least estimate",
    "estimate_upper": "Greatest estimate",
}
BALANCE_TERMS = (
    "Means and variance ratios are after matching, and a ratio of 1 means equal spread. "
    + " ".join(words.definitions(["smd", "ks"]))
)


def page(analysis: Analysis, bounds: Sensitivity | None = None) -> Page:
    paragraph, references = prose.methods(analysis, bounds)
    return Page(
        title=title_of(analysis.matched.sample),
        answer=answer.answer(analysis),
        concerns=(*analysis.concerns, *answer.effect_concerns(analysis)),
        sections={
            "Sample flow": _flow(analysis),
            "Table 1": _table_one(analysis),
            "Balance": _balance(analysis),
            "Overlap": _overlap(analysis),
            "Against the frontier": _frontier(analysis),
            "Effects": [*_effects(analysis), *_hidden_bias(bounds, analysis.effect)],
        },
        methods=paragraph,
        references=references,
        appendix=_appendix(analysis),
    )


def short_page(analysis: Analysis, opening: dict[str, str], concerns: tuple[str, ...]) -> Page:
    """Without figures or scores, for a run that was cut short."""
    balance: list[Block] = [Table(tables.for_print(analysis.balance)), note(BALANCE_TERMS)]
    sections = {"Sample flow": list(_flow(analysis)), "Balance": balance}
    return Page("Incomplete matching report", opening, concerns, sections)


def title_of(sample: Sample) -> str:
    return f"Matching report: {words.shown_name(sample.treatment, sample.labels)}"


def frontier_table(analysis: Analysis) -> pd.DataFrame:
    """The scores, after that of the matching before it was refined."""
    table = words.scores_table(analysis.scores)
    if analysis.start_score is None:
        return table
    start = words.scores_table([analysis.start_score])
    return pd.concat([start.rename("{}, before refining".format), table])


def composition_table(composition: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    sds = analysis.balance["smd_denominator"].loc[composition.index]
    shown = tables.with_small_means(composition, ["remained", "left"], sds)
    return shown.rename(columns=COMPOSITION)


def worst_rows(balance: pd.DataFrame) -> pd.DataFrame:
    """All of a short table, and of a long one the rows that are least balanced after matching."""
    if len(balance) <= MOST_ROWS:
        return balance
    return balance.sort_values("smd", key=abs, ascending=False, kind="stable").head(MOST_ROWS)


def only_worst(n_shown: int, n_terms: int) -> Text:
    return Text(
        f"These are the {n_shown} terms of {n_terms} that are least balanced after matching. The "
        "appendix has them all."
    )


def learned_weights(analysis: Analysis) -> pd.Series:
    """Heaviest first. Of a full matrix, the diagonal."""
    weights = analysis.matched.metric.weights
    if isinstance(weights, pd.DataFrame):
        weights = pd.Series(weights.to_numpy().diagonal(), weights.index)
    return weights.sort_values(ascending=False, kind="stable").rename("Weight")


def labelled_table(table: pd.DataFrame, sample: Sample, level: int = 0) -> Table:
    """With the sample's labels for the names in one level of the index."""
    shown = labelled(map(str, table.index.unique(level)), sample.labels)
    return Table(table.rename(index=lambda name: shown[str(name)], level=level))


def _flow(analysis: Analysis) -> Iterator[Block]:
    matched = analysis.matched
    yield Table(analysis.flow)
    treated, controls = matched.effective_sizes
    yield note(
        f"The effective sample sizes are {treated:,.0f} treated units and {controls:,.0f} controls. "
        f"{words.EFFECTIVE_SIZE}"
    )
    yield from map(note, matched.notices)
    if (composition := matched.composition())["left"].notna().any():
        yield heading("Who remained, against who left")
        yield labelled_table(composition_table(worst_rows(composition), analysis), matched.sample)
        if len(composition) > MOST_ROWS:
            yield note(f"These are the {MOST_ROWS} terms of {len(composition)} that differ most.")


def _table_one(analysis: Analysis) -> Iterator[Block]:
    # Inside the table, its note would scroll sideways with it on a phone.
    table = analysis.table_one.copy()
    said = table.attrs.pop("note")
    yield Text("The groups before and after matching.")
    yield Table(table)
    yield note(said)


def _balance(analysis: Analysis) -> Iterator[Block]:
    matched, balance = analysis.matched, analysis.balance
    sample, shown = matched.sample, worst_rows(balance)
    if analysis.further.is_imputed:
        yield Text(
            "Each imputed data set was matched in the same way, and the effects are pooled over all "
            "of them. Except where it says otherwise, this report describes the first."
        )
    if len(shown) < len(balance):
        yield only_worst(len(shown), len(balance))
    yield Plot(
        lambda figure: plots.love_plot(shown, "smd", sample.labels, figure.subplots()),
        1.1 + 0.19 * len(shown),
        "How far the groups' means differ, before and after matching. The dotted line is the usual "
        "limit of 0.1.",
    )
    yield labelled_table(tables.for_print(shown), sample)
    yield note(f"Differences are treated minus control. {BALANCE_TERMS}")
    for title, table in analysis.further.printed_balance().items():
        yield heading(title)
        yield labelled_table(table, sample)
    covariates = sample.to_balance(matched.requested_estimand)
    varied = pd.Index(covariates.names)[covariates.n_levels > 2]
    if names := list(balance.loc[varied, "ks"].nlargest(MOST_DISTRIBUTIONS).index):
        which = f" These are the {len(names)} of {len(varied)} that differ most after matching."
        yield heading("Distributions")
        yield Plot(
            partial(figures.distributions, matched, names),
            0.6 + 1.6 * figures.n_rows(names),
            "The share of each group at or below each value, for covariates with more than two "
            "values. With good balance the solid lines coincide."
            f"{which if len(names) < len(varied) else ''}",
        )


def _overlap(analysis: Analysis) -> Iterator[Block]:
    matched = analysis.matched
    yield Plot(
        lambda figure: matched.plot_overlap(figure.subplots()),
        3.0,
        "The propensity score is a unit's estimated probability of treatment, given its covariates. "
        "Where only one group has units, the data offer no comparison.",
    )
    if not len(overlap := analysis.overlap):
        yield Text("Taken one variable at a time, every level and range has units of both groups.")
        return
    yield Text(
        "These units have no counterpart in the other group. A few beyond the end of a range are "
        "ordinary."
    )
    shown = overlap.sort_values("matters", ascending=False, kind="stable").head(MOST_ROWS)
    yield labelled_table(tables.overlap_for_print(shown).dropna(axis=1, how="all"), matched.sample)
    if len(shown) < len(overlap):
        yield note(f"These are {len(shown)} of {len(overlap)} such findings.")
    if matched.requested_estimand != "ATE":
        yield note(
            "Kept is how many of those units this matching uses, and share is their part of their "
            "group. No matching that keeps the whole group gets below the least SMD or KS shown."
        )


def _frontier(analysis: Analysis) -> Iterator[Block]:
    yield Text(words.FRONTIER)
    if within := confinement(analysis.scores[0]):
        yield Text(f"Only samples{within} as this matching count here. Others may do better.")
    yield Plot(
        partial(figures.on_frontier, analysis),
        3.2,
        "The matching beside the frontier, which was solved at the sizes marked. Lower is better "
        "balanced, and further left is larger.",
    )
    yield Table(frontier_table(analysis))
    yield from map(note, words.score_definitions(analysis.scores))
    if len(analysis.scores) > 1 + len(analysis.scores[0].related):
        yield note(
            "The advice rests on the first measure. A gap on the others is to be expected, since "
            "each has a best sample of its own."
        )
    *notes, trade_off, advice = analysis.verdict
    yield from map(note, notes)
    yield Text(Advice.joined([trade_off, advice]))
    yield note(
        "Size efficiency is this size over the largest found at this balance. The distance to the "
        "other group is the Mahalanobis distance from each match to the nearest unit that it could "
        "stand for; the smaller it is, the less an estimate depends on a model."
    )
    yield heading("Beside simpler matchings")
    yield Table(analysis.beside_baselines)
    yield note(
        "The row mahalanobis takes the nearest neighbours on all covariates with no learned weights, "
        "and propensity takes those on the propensity score. Both keep any rules that this matching "
        "has for pairs, such as calipers."
    )


def effect_details(effect: Effect, needed_no_model: bool) -> str:
    of_log = " of its logarithm" if effect.is_ratio else ""
    sentences = [f"The standard error{of_log} is {significant(effect.se)}."]
    if pd.notna(effect.treated_mean):
        sentences.append(
            f"The mean outcome is {significant(effect.treated_mean)} with treatment, and "
            f"{significant(effect.control_mean)} without."
        )
    if effect.bias_adjusted and not needed_no_model:
        linear = f", and {significant(effect.linear)} with a linear model"
        sentences.append(
            "A model of the outcome corrects for the differences that matching left; the estimate "
            f"is {significant(effect.unadjusted)} with no model{linear if effect.has_linear else ''}."
        )
    return " ".join(sentences)


def _effects(analysis: Analysis) -> Iterator[Block]:
    further, sample = analysis.further, analysis.matched.sample
    if (effect := analysis.effect) is not None:
        yield Text(
            f"The {effect.contrast} for {words.shown_name(effect.outcome, sample.labels)} is "
            f"{words.effect_in_words(effect)}. {effect_details(effect, analysis.needed_no_model)}"
        )
        if analysis.decomposition is not None:
            yield Text(str(analysis.decomposition))
    elif not (further.outcomes or further.survival):
        yield Text(answer.NO_OUTCOME)
    for title, table in further.printed_effects().items():
        if title != "Effects":
            yield heading(title)
        yield labelled_table(table, sample)
    if further.effects is not None or further.subgroups is not None:
        yield note(f"n counts the {FOCAL_NOUNS[analysis.matched.requested_estimand]} compared.")
    if further.subgroups is not None:
        yield note(
            '"Against the first" is a subgroup\'s effect less that of the first, or for a ratio '
            'over it, and "p, all '
            'equal" tests that all subgroups share one effect. No p-value is adjusted for there '
            "being several."
        )
    if (lives := further.survival) is not None:
        yield heading("Time to event")
        yield Plot(
            partial(figures.survival, lives, sample.labels),
            3.8,
            "Kaplan-Meier curves of the matched groups, above the weighted numbers at risk.",
        )
        yield Table(further.printed_survival(lives))
        yield note(
            "The hazard ratio compares the rates of the event over the whole follow-up. The risk is "
            "the share with the event, and the restricted mean is the mean time without it, both up "
            f"to the horizon of {lives.horizon:,g} ({words.shown_name(lives.time, sample.labels)})."
        )


def bounds_table(bounds: Sensitivity) -> pd.DataFrame:
    columns = {
        heading: bounds.table[name].map(p_in_print if name.startswith("p_") else significant)
        for name, heading in BOUNDS.items()
        if name in bounds.table
    }
    return pd.DataFrame(columns).rename("{:g}".format).rename_axis("Gamma")


def _hidden_bias(bounds: Sensitivity | None, effect: Effect | None) -> Iterator[Block]:
    if bounds is None:
        return
    yield heading("Hidden bias")
    yield Text(prose.hidden_bias(bounds, effect))
    yield Table(bounds_table(bounds))
    yield note(
        f"Rosenbaum's bounds on the {bounds.alternative} {bounds.test} test, without a model of the "
        "outcome. Gamma is the most by which an unmeasured covariate multiplies the odds of "
        "treatment within a pair. Any estimates are Hodges and Lehmann's, of a constant effect."
    )


def _appendix(analysis: Analysis) -> Iterator[Block]:
    matched, search = analysis.matched, analysis.search
    if len(analysis.balance) > MOST_ROWS:
        yield heading("Balance on every term")
        yield labelled_table(tables.for_print(analysis.balance), matched.sample)
    if search is not None or matched.design.optimised is not None:
        weights = learned_weights(analysis)
        shown = weights.head(MOST_ROWS)
        which = f" These are the heaviest {len(shown)} of {len(weights)}."
        yield heading("Weights in the distance")
        yield Plot(
            lambda figure: plots.weights_plot(shown, matched.sample.labels, figure.subplots()),
            0.8 + 0.19 * len(shown),
            f"How much each term counts in the {DISTANCES[matched.metric.basis]}. A weight says how "
            "closely a term was matched, and not how much it matters to the outcome."
            f"{which if len(shown) < len(weights) else ''}",
        )
    if search is not None:
        yield heading("Convergence")
        yield Plot(
            lambda figure: search.plot_history(figure.subplots()),
            2.6,
            f"The least imbalance found so far, for each way of scaling the covariates that was "
            f"tried. {prose.search_sentence(search)}",
        )
