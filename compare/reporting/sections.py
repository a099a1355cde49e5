"""The sections of a study, in their order."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from compare.analysis import Analysis
from compare.reporting import balance, bounds, effects, matching, scores, words
from compare.reporting.blocks import File, Page, Section


class Step(NamedTuple):
    """`fill` first says what must stand if it fails. The record's `keys` are null until it sets them."""

    action: str
    fill: Callable[[Section, Analysis], None]
    title: str = ""
    keys: tuple[str, ...] = ()


OF_MATCHING = (
    Step("describe the design", matching.design),
    Step("describe the sample", matching.flow, "Sample flow", ("flow",)),
    Step("make Table 1", balance.table_one, "Table 1", ("table_one",)),
    Step("check the balance", balance.balance, "Balance", ("balance", "pooled_balance")),
    Step("check the overlap", balance.overlap, keys=("overlap",)),
    Step("score the matching", scores.frontier),
    Step("compare with the baselines", scores.baselines),
)
OF_OUTCOMES = (
    Step(
        "estimate the effect", effects.outcomes, "Effects", ("effect", "effects", "decomposition")
    ),
    Step("estimate the subgroups' effects", effects.subgroups, keys=("subgroups",)),
    Step("compare the times to event", effects.survival, keys=("survival", "survival_subgroups")),
    Step("estimate the effects by lead", effects.by_lead, keys=("event_study",)),
    Step("check the subgroups' balance", balance.within_subgroups, keys=("subgroup_balance",)),
    Step("weigh hidden bias", bounds.hidden_bias, keys=("hidden_bias", "benchmarks")),
    Step("test the negative controls", bounds.negative_controls, keys=("negative_controls",)),
    Step("bound the effect", bounds.rosenbaum, keys=("sensitivity",)),
    Step("sum up the estimates", effects.closing),
)


def study_page(
    analysis: Analysis, attempt: Callable[[str], AbstractContextManager[object]] = nullcontext
) -> Page:
    """Each step runs inside `attempt`, which may carry on after a failure."""
    sections = []
    for step in (*OF_MATCHING, *OF_OUTCOMES):
        key = "outcome_warnings" if step in OF_OUTCOMES else "warnings"
        section = Section(step.title, record=dict.fromkeys(step.keys), concerns_key=key)
        with attempt(step.action):
            step.fill(section, analysis)
        if analysis.is_hurried:
            for blocks in (section.blocks, section.appendix):
                blocks[:] = [block for block in blocks if block.kind != "plot"]
        sections.append(section)
    sample = analysis.sample
    return Page(f"Matching report: {words.shown_name(sample.treatment, sample.labels)}", sections)


def table_files(analysis: Analysis) -> dict[str, File]:
    """Table 1 and the balance table, without the rest of a study."""
    balance.table_one(section := Section(), analysis)
    balance.balance(section, analysis)
    return section.files
