"""The sections of a study, in their order."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from compare.analysis import Analysis
from compare.reporting import effects, matching, scores, words
from compare.reporting.blocks import File, Page, Section

# Each fills in its section. It first says what must stand if it fails, and then replaces that.
STEPS: dict[str, Callable[[Section, Analysis], None]] = {
    "describe the design": matching.design,
    "describe the sample": matching.flow,
    "make Table 1": matching.table_one,
    "check the balance": matching.balance,
    "check the overlap": matching.overlap,
    "score the matching": scores.frontier,
    "compare with the baselines": scores.baselines,
    "estimate the effect": effects.outcomes,
    "estimate the subgroups' effects": effects.subgroups,
    "compare the times to event": effects.survival,
    "check the subgroups' balance": effects.subgroup_balance,
    "bound the effect": effects.hidden_bias,
    "sum up the estimates": effects.closing,
}


def study_page(
    analysis: Analysis, attempt: Callable[[str], AbstractContextManager[object]] = nullcontext
) -> Page:
    """Each step runs inside `attempt`, which may carry on after a failure."""
    sections = [Section() for _ in STEPS]
    for section, (step, fill) in zip(sections, STEPS.items(), strict=True):
        with attempt(step):
            fill(section, analysis)
    if analysis.is_hurried:
        for blocks in (part for one in sections for part in (one.blocks, one.appendix)):
            blocks[:] = [block for block in blocks if block.kind != "plot"]
    sample = analysis.sample
    return Page(f"Matching report: {words.shown_name(sample.treatment, sample.labels)}", sections)


def table_files(analysis: Analysis) -> dict[str, File]:
    """Table 1 and the balance table, without the rest of a study."""
    matching.table_one(section := Section(), analysis)
    matching.balance(section, analysis)
    return section.files
