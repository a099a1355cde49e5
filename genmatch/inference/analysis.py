"""The one analysis: any outcomes, in any subgroups of any groups, over any imputations."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from genmatch.inference.effect import Effect, Estimates, Key, effect_row
from genmatch.inference.estimator import Estimator
from genmatch.inference.findings import Findings, between_subgroups
from genmatch.inference.groups import Datasets, MatchedGroups, at_index_dates, in_each
from genmatch.inference.means import Fits, Predictors
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import Outcome
from genmatch.inference.pooling import pooled_concerns
from genmatch.inference.published import as_published
from genmatch.inference.subgroups import By, Subgroups, mean_smds, splits_of
from genmatch.results.design import in_words
from genmatch.results.match import FOCAL_NOUNS
from genmatch_core.errors import Advice, DataError
from genmatch_core.options import grouped
from genmatch_core.threads import one_thread

Readers = Mapping[Hashable, Callable[[MatchedGroups], Outcome]]
# What a caller finds besides, from an outcome's name and everybody's findings, while their large
# models are still at hand.
Further = Callable[[Hashable, Findings], object] | None
# An outcome, and the subgroup in words, if any.
Part = tuple[Hashable, str]
COMPARED = ("largest_smd", "difference", "difference_low", "difference_high", "p_difference")


def analyse(
    datasets: Datasets, outcomes: Readers, by: By, options: EstimateOptions, further: Further = None
) -> Estimates:
    """A part that cannot be estimated loses no other. If none can, the first one's error is raised."""
    analysis = _Analysis(datasets, by, options, further)
    for restarted in zip(*(groups.restarts for groups in datasets), strict=False):
        with suppress(DataError), warnings.catch_warnings(action="ignore"):
            analysis.restarts.append(analyse(restarted, outcomes, by, options).effects)
    with one_thread():
        for name, read in outcomes.items():
            analysis.add(name, read)
    if not analysis.found.effects:
        raise analysis.errors[0]
    return analysis.estimates()


class _Analysis:
    def __init__(
        self, datasets: Datasets, by: By, options: EstimateOptions, further: Further
    ) -> None:
        self.datasets = datasets = list(map(at_index_dates, datasets))
        if options.variance_neighbors is not None:
            self.datasets = datasets = list(map(as_published, datasets))
        self.options, self.further, self.splits = options, further, splits_of(datasets, by)
        splits = self.splits or [list(map(Subgroups, datasets))]
        self.predictors = [[Predictors(one, options.seed) for one in each] for each in splits]
        self.of_matching = pooled_concerns([groups.concerns for groups in datasets])
        self.found = Estimates(table=pd.DataFrame())
        self.restarts: list[dict[Key, Effect]] = []
        self.rows: dict[Key, dict[str, object]] = {}
        self.of_missing: dict[Hashable, str] = {}
        self.of_balance: list[str] = []
        self.errors: list[DataError] = []
        self.parts_by_failure: dict[str, list[Part]] = {}
        self.parts_by_concern: dict[str, list[Part]] = {}

    def add(self, name: Hashable, read: Callable[[MatchedGroups], Outcome]) -> None:
        for split in (each[0].subgroups for each in self.predictors):
            for level in split.levels:
                self.rows |= {Key(name, split.name, level, *pair): {} for pair in split.whole.pairs}
        with self._attempt((name, "")):
            outcomes = in_each(read, self.datasets)
            observed = in_each(self._observed, self.datasets, outcomes)
            for each in self.predictors:
                fits = in_each(partial(Fits, options=self.options), each, outcomes)
                self._add_split(name, fits, observed)

    def estimates(self) -> Estimates:
        keys = pd.DataFrame(list(self.rows), dtype=object).infer_objects()
        names = ["outcome", *["by"] * (len(self.splits) > 1), *["subgroup"] * bool(self.splits)]
        names += ["arm", "versus"] * self.datasets[0].has_arms
        index = keys.set_index(names).index
        if len(self.splits) == 1:
            index = index.set_names(self.splits[0][0].name, level=1)
        failures = _each_once(self.parts_by_failure, "There is no estimate for", ". ")
        of_parts = _each_once(self.parts_by_concern, "For", ": ")
        of_data = *self.of_matching, *self.of_missing.values(), *self.of_balance
        concerns = dict.fromkeys((*failures, *of_data, *of_parts))
        table = pd.DataFrame(list(self.rows.values()), index)
        return replace(self.found, table=table, concerns=tuple(concerns), failures=failures)

    def _add_split(self, name: Hashable, fits: list[Fits], observed: list[MatchedGroups]) -> None:
        splits, is_whole = [one.predictors.subgroups for one in fits], observed == self.datasets
        found: dict[Hashable, Findings] = {}
        for level in splits[0].levels:
            subject = name, f"{level!r} of {splits[0].name!r}" * bool(self.splits)
            part_of = partial(Subgroups.part, level=level)
            with self._attempt(subject):
                parts = in_each(part_of, splits, observed)
                findings = Findings(in_each(Estimator, parts, fits))
                for text in dict.fromkeys(t for each in findings.effects for t in each.concerns):
                    self.parts_by_concern.setdefault(text, []).append(subject)
                wholes = parts if is_whole else in_each(part_of, splits, self.datasets)
                used, whole = (np.mean([one.n_target for one in of]) for of in (parts, wholes))
                counts = {"n": round(used), "n_missing": round(whole - used)}
                keys = [Key(name, splits[0].name, level, *pair) for pair in parts[0].pairs]
                findings.effects = list(map(partial(self._note, counts), keys, findings.effects))
                found[level] = findings
        if None in found:
            self.found.results[name] = found[None].result
            self.found.further[name] = self.further and self.further(name, found[None])
        elif found:
            among = "" if is_whole else f" among the units that have {name!r}"
            self._compare(name, splits, found, among)

    def _note(self, counts: dict[str, int], key: Key, effect: Effect) -> Effect:
        """Enter a contrast's row, and its effect with all that is known of it."""
        effect = replace(effect, concerns=(*self.of_matching, *effect.concerns))
        if others := [effects[key].estimate for effects in self.restarts if key in effects]:
            effect = replace(effect, restarts=(effect.estimate, *others))
        facts = {fact: getattr(effect, fact) for fact in ("estimand", "contrast", "method")}
        self.found.effects[key], self.rows[key] = effect, effect_row(effect) | counts | facts
        return effect

    def _compare(
        self, name: Hashable, splits: list[Subgroups], found: dict[Hashable, Findings], among: str
    ) -> None:
        """Add each subgroup's balance, and its difference from the first that has an estimate."""
        smds = {
            level: mean_smds(splits, (one.groups for one in findings.each)).abs()
            for level, findings in found.items()
        }
        self.of_balance += splits[0].imbalance(smds, among)
        for contrast, pair in enumerate(self.datasets[0].pairs):
            later, p_value = between_subgroups(list(found.values()), contrast)
            for level, effect in zip(found, [None, *later], strict=True):
                gap = (effect.estimate, *effect.ci) if effect else [np.nan] * 3
                facts = zip(COMPARED, (smds[level].max(), *gap, p_value), strict=True)
                self.rows[Key(name, splits[0].name, level, *pair)].update(facts)

    def _observed(self, groups: MatchedGroups, outcome: Outcome) -> MatchedGroups:
        if (part := groups.observed(outcome.known)) is groups:
            return groups
        missing = ~outcome.known & (groups.weights > 0)
        count = f"{missing.sum():,} matched units ({groups.count(missing)})"
        lacking = f"The outcome {outcome.name!r} is missing for {count}"
        if not part.sizes.all():
            raise DataError(f"{lacking}, which leaves nobody to compare.")
        if groups.sample.exact:  # Units leave a panel's leads by design.
            return part
        noun = "units of the target" if groups.has_arms else FOCAL_NOUNS[groups.design.estimand]
        self.of_missing.setdefault(
            outcome.name,
            f"{lacking}. Its effect is the {part.estimand} of the {part.n_target:,} of "
            f"{groups.n_target:,} {noun} that can still be compared. To use them all, impute it.",
        )
        return part

    @contextmanager
    def _attempt(self, subject: Part) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.errors.append(error)
            self.parts_by_failure.setdefault(Advice(error), []).append(subject)


def _each_once(parts_by_text: dict[str, list[Part]], opening: str, stop: str) -> tuple[str, ...]:
    """Each text once, after the outcomes and subgroups that share it."""
    texts = grouped((_named(parts), text) for text, parts in parts_by_text.items())
    return tuple(Advice(f"{opening} {name}{stop}", Advice.joined(texts[name])) for name in texts)


def _named(parts: list[Part]) -> str:
    outcomes = grouped((tuple(levels), repr(name)) for name, levels in grouped(parts).items())
    return "; and for ".join(
        in_words(names)
        + f" in the subgroup{'s' * (len(levels) > 1)} {in_words(levels)}" * any(levels)
        for levels, names in outcomes.items()
    )
