"""The library's terms and numbers, as a reader who has not met them needs them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from compare.reporting.blocks import Section, Table, Text
from compare.scoring import Score
from genmatch import Effect, Sample
from genmatch.toolkit.data import labelled
from genmatch.toolkit.designs import in_words
from genmatch.toolkit.presentation import rounding, tables
from genmatch_core.options import grouped

MOST_LISTED = 4


class Definition(NamedTuple):
    name: str
    meaning: str


MEASURES = {
    "smd": Definition(
        "SMD",
        "the standardised mean difference: the difference between the groups' means of a "
        "covariate, over a standard deviation (SD) that was fixed before matching",
    ),
    "ks": Definition(
        "KS statistic",
        "the Kolmogorov-Smirnov statistic: the widest gap between the groups' cumulative "
        "distributions of a covariate, from 0 to 1",
    ),
    "mean_difference": Definition(
        "mean difference", "the difference between the groups' means, in a covariate's own units"
    ),
    "hellinger": Definition(
        "squared Hellinger distance",
        "how far the groups' smoothed distributions of a covariate differ, and 0 if they coincide",
    ),
    "ami": Definition(
        "distance to the nearest counterpart",
        "the mean Mahalanobis distance from each unit kept to the nearest one in the other group; "
        "that distance takes all covariates together, allowing for their scales and correlations",
    ),
    "pair_distance": Definition(
        "distance within pairs",
        "the mean Mahalanobis distance, or any that was supplied, from a unit to its own matches",
    ),
    "energy": Definition(
        "energy distance", "how far the groups' joint distributions differ, and 0 if they coincide"
    ),
    "l1": Definition(
        "L1 distance", "the share of the groups' joint histograms that does not overlap"
    ),
    "l2": Definition("L2 distance", "a distance on the squared gaps between the joint histograms"),
    "binned_hellinger": Definition(
        "binned Hellinger distance", "a distance between the roots of the groups' joint histograms"
    ),
    "t_pvalue": Definition("t-test p-value", "that of a test of equal means; larger is better"),
    "ks_pvalue": Definition(
        "KS p-value", "that of a test of equal distributions; larger is better"
    ),
    "pvalues": Definition(
        "p-value of either test", "the smaller of the t and KS tests'; larger is better"
    ),
}
# For a measure that the answer or the methods name before any table has explained it.
GLOSSES = {
    "ks": "the Kolmogorov-Smirnov gap between the groups' distributions of a covariate",
    "mean_difference": "in a covariate's own units",
    "hellinger": "a gap between the groups' distributions of a covariate",
    "ami": "a mean over the units kept",
    **dict.fromkeys(
        ("energy", "l1", "l2", "binned_hellinger"), "a gap between the groups' joint distributions"
    ),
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
NO_CONCERNS = "The checks raised none, but they cannot detect confounders that were not measured."


def measure_name(label: str) -> str:
    """A score's label, such as `largest smd`. A measure of the user's own keeps its name."""
    *aggregate, name = label.split(" ")
    return " ".join([*aggregate, MEASURES[name].name]) if name in MEASURES else label


def glossed(label: str) -> str:
    """The same, with a few words on what it measures."""
    gloss = GLOSSES.get(label.split(" ")[-1])
    return f"{measure_name(label)} ({gloss})" if gloss else measure_name(label)


def spelled_out(estimand: str) -> str:
    feasible = "feasible sample " if estimand.startswith("FS") else ""
    return f"the {feasible}{ESTIMANDS[estimand[-3:]]} ({estimand})"


def definitions(labels: Iterable[str]) -> list[str]:
    names = dict.fromkeys(label.split(" ")[-1] for label in labels)
    return ["The {} is {}.".format(*MEASURES[name]) for name in names if name in MEASURES]


def smd_in_words(value: float) -> str:
    return _to_places(value, 3)


def _to_places(value: float, decimals: int, scale: float = 1.0) -> str:
    """Under a millionth of the scale is a solver's rounding."""
    if value < 1e-6 * scale:
        return "0"
    if round(value, decimals) == 0:
        return f"under {tables.fixed(10**-decimals, decimals)}"
    return tables.fixed(value, decimals)


def value_of(score: Score) -> str:
    return _span(score, score.value, score.value)


def best_of(score: Score) -> str:
    return _span(score, score.upper if score.exact else score.lower, score.upper)


def _span(score: Score, low: float, high: float) -> str:
    """A score's numbers share their decimals, and have none that nobody would act on."""
    family = score.problem.family
    decimals = tables.places(family.negligible or 1e-4 * family.scale, 1)
    if not family.negligible:
        decimals = min(decimals, tables.places(score.value, 3))
    if round(high, decimals) in (0, round(low, decimals)):
        return _to_places(high, decimals, family.scale)
    return f"{tables.fixed(low, decimals)} to {tables.fixed(high, decimals)}"


def scores_table(scores: Iterable[Score]) -> pd.DataFrame:
    rows = {}
    for one in scores:
        gap = _span(one, one.gap, one.gap if one.exact else one.value - one.lower)
        rows[measure_name(one.measure)] = {
            "This matching": value_of(one),
            "Best possible": best_of(one),
            "Gap": gap if one.verified else f"{gap}, not verified",
            "Size": f"{round(one.size, 1):,g}",
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("Measure")


def score_definitions(scores: Iterable[Score]) -> Iterator[str]:
    """What each row of `scores_table` measures, and what its size counts."""
    for one in scores:
        # The balance table has explained those two.
        is_known = one.measure.split(" ")[-1] in ("smd", "ks")
        if not is_known and (meanings := definitions([one.measure])):
            yield f"{meanings[0]} Its size is the {one.size_definition}."
        else:
            yield f"For the {measure_name(one.measure)}, size is the {one.size_definition}."


def effects_in_words(effects: Sequence[Effect], first_name: str = "CI") -> Iterator[str]:
    """Each with its interval. Those of one outcome and contrast have the same decimals."""
    alike = grouped(((one.outcome, one.contrast), (one.estimate, *one.ci)) for one in effects)
    for position, effect in enumerate(effects):
        shown = rounding(*alike[effect.outcome, effect.contrast])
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
    return (
        f"{treated} = {sample.treated_level}, and the controls those with {sample.control_level}."
    )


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
