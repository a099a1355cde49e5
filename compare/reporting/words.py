"""The library's terms and numbers, as a reader who has not met them needs them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from compare.advice import in_figures
from compare.reporting.blocks import Section, Table, Text
from compare.scoring import Score
from genmatch import Effect, Sample
from genmatch.toolkit.data import labelled
from genmatch.toolkit.designs import in_words
from genmatch.toolkit.presentation import tables
from genmatch_core.options import grouped

MOST_LISTED = 4
# Each measure's name, and what it means.
MEASURES = {
    "smd": ("SMD", "a difference in means, over a standard deviation (SD) from before matching"),
    "ks": ("KS statistic", "the Kolmogorov-Smirnov gap between two cumulative distributions"),
    "mean_difference": ("mean difference", "the gap between the means, in a covariate's own units"),
    "hellinger": ("squared Hellinger distance", "a gap between two smoothed distributions"),
    "ami": (
        "distance to the nearest counterpart",
        "the mean Mahalanobis distance from each unit kept to the nearest one in the other group",
    ),
    "pair_distance": (
        "distance within pairs",
        "the mean Mahalanobis distance, or any that was supplied, from a unit to its own matches",
    ),
    "energy": ("energy distance", "a gap between the groups' joint distributions"),
    "l1": ("L1 distance", "the share of the groups' joint histograms that does not overlap"),
    "l2": ("L2 distance", "a distance on the squared gaps between the joint histograms"),
    "binned_hellinger": ("binned Hellinger distance", "a gap between the joint histograms' roots"),
    "t_pvalue": ("t-test p-value", "that of a test of equal means; larger is better"),
    "ks_pvalue": ("KS p-value", "that of a test of equal distributions; larger is better"),
    "pvalues": ("p-value of either test", "the smaller of the t and KS tests'; larger is better"),
}
ESTIMANDS = {
    "ATT": "average treatment effect on the treated",
    "ATC": "average treatment effect on the controls",
    "ATE": "average treatment effect",
    "ATO": "average treatment effect in the overlap population",
}
EFFECTIVE_SIZE = (
    "An effective sample size is the number of equally weighted units that would be as precise as "
    "the weighted ones."
)
FRONTIER = (
    "The frontier is the best balance that any sample of a given size can have. The gap is how far "
    "a matching lies above it at its own size: at 0 nothing can do better, and a wide gap means "
    "that balance could improve at no cost in size. Where the best is not known exactly, it is "
    'proven to lie in the range shown, and "not verified" marks a range too wide to judge by.'
)
EXPECTED_ERROR = (
    "The expected error is that of a difference in means, over effects planted in outcomes that "
    "depend as much on the covariates as on chance. It counts gaps in means and distributions as "
    "bias, and the effective sizes as precision."
)
BASELINES = (
    "The baseline mahalanobis takes the nearest neighbours on all covariates, with no learned "
    "weights, and propensity takes those on the propensity score. Both keep any rules for pairs."
)
NO_CONCERNS = "The checks raised none, but they cannot detect confounders that were not measured."


def measure_name(label: str) -> str:
    """A score's label, such as `largest smd`. A measure of the user's own keeps its name."""
    *aggregate, name = label.split(" ")
    return " ".join([*aggregate, MEASURES[name][0]]) if name in MEASURES else label


def glossed(label: str) -> str:
    """The same, with what it means. The answer has explained the SMD already."""
    if (name := label.split(" ")[-1]) == "smd" or name not in MEASURES:
        return measure_name(label)
    return f"{measure_name(label)} ({MEASURES[name][1]})"


def spelled_out(estimand: str) -> str:
    feasible = "feasible sample " if estimand.startswith("FS") else ""
    return f"the {feasible}{ESTIMANDS[estimand[-3:]]} ({estimand})"


def definition(name: str) -> str:
    return "The {} is {}.".format(*MEASURES[name])


def scores_table(scores: Iterable[Score]) -> pd.DataFrame:
    rows = {measure_name(one.measure): in_figures(one) for one in scores}
    return pd.DataFrame.from_dict(rows, "index").rename_axis("Measure")


def effects_in_words(effects: Sequence[Effect], first_name: str = "CI") -> Iterator[str]:
    """Each with its interval. Those of one outcome and contrast have the same decimals."""
    alike = grouped(((one.outcome, one.contrast), (one.estimate, *one.ci)) for one in effects)
    for position, effect in enumerate(effects):
        shown = tables.rounding(*alike[effect.outcome, effect.contrast])
        name = f"{100 * effect.level:g}% {'CI' if position else first_name}"
        interval = f"{name} {' to '.join(map(shown, effect.ci))}"
        if np.isnan(effect.ci[0]):
            interval = "too few units for a confidence interval"
        yield f"{shown(effect.estimate)} ({interval})"


def listed(results: list[str]) -> str:
    if len(results) > MOST_LISTED:
        return f"{'; '.join(results[:MOST_LISTED])}; see below for all {len(results)}"
    return f"{'; '.join(results[:-1])}; and {results[-1]}" if results[2:] else in_words(results)


def shown_name(name: object, labels: Mapping[str, str]) -> str:
    return labels.get(str(name), str(name))


def labelled_table(table: pd.DataFrame, sample: Sample, title: str = "", level: int = 0) -> Table:
    """With the sample's labels for the names in one level of the index."""
    level %= table.index.nlevels
    shown = labelled(map(str, table.index.unique(level)), sample.labels)
    table = table.rename(index=lambda name: shown[str(name)], level=level)
    table.attrs["nested"] = True
    return Table(table, title)


def treatment_in_words(sample: Sample, *, with_levels: bool = True) -> str:
    """With its levels, unless a bare 1 or True marks the treated."""
    name = shown_name(sample.treatment, sample.labels)
    if not with_levels or sample.treated_level in ("1", "True"):
        return name
    return f"{name} ({sample.treated_level} versus {sample.control_level})"


def groups_sentence(sample: Sample, verb: str = "are") -> str:
    treated = f"The treated {verb} those with {shown_name(sample.treatment, sample.labels)}"
    if sample.windows:
        return f"{treated}, and the controls those still without it then."
    controls = f"the controls those with {sample.control_level}"
    return f"{treated} = {sample.treated_level}, and {controls}."


def summary_section(result: object, sample: Sample, facts: Iterable[str]) -> Section:
    """What opens a command that has no report: its result's first line and facts, and the levels."""
    return Section(
        blocks=[Text(f"{repr(result).splitlines()[0]}\n{groups_sentence(sample)}")],
        record={fact: getattr(result, fact) for fact in facts} | level_facts(sample),
    )


def level_facts(sample: Sample) -> dict[str, str]:
    return {"treated_level": sample.treated_level, "control_level": sample.control_level}


def indefinite(contrast: str) -> str:
    return f"{'an' if contrast.startswith('odds') else 'a'} {contrast}"


def p_in_words(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
