"""The one analysis: any outcomes, in any subgroups of any groups, over any imputations."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from genmatch.inference.effect import Effect
from genmatch.inference.estimates import Estimates, Key, effect_row
from genmatch.inference.estimator import Estimator
from genmatch.inference.findings import Finding, Findings, between_subgroups
from genmatch.inference.groups import MatchedGroups, in_imputation
from genmatch.inference.influence import Influenced
from genmatch.inference.means import Fits
from genmatch.inference.omitted import sensitivity_of
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import Outcome
from genmatch.inference.pooling import pooled_concerns, wald_test
from genmatch.inference.predictors import Predictors
from genmatch.inference.subgroups import By, Subgroups, averaged
from genmatch.results.design import in_words
from genmatch.results.match import FOCAL_NOUNS
from genmatch_core.errors import Advice, DataError, MatchingWarning
from genmatch_core.options import grouped
from genmatch_core.threads import one_thread

Found = TypeVar("Found")
# An outcome in the data set at a position.
Reader = Callable[[int], Outcome]
# An outcome, and the subgroup in words, if any.
Part = tuple[Hashable, str]


def analyse(
    datasets: list[MatchedGroups],
    outcomes: Mapping[Hashable, Reader],
    by: By,
    options: EstimateOptions,
    *,
    needs_all: bool = False,
    with_bounds: bool = False,
) -> Estimates:
    """A part that cannot be estimated loses no other. If none can, the first one's error is raised."""
    analysis = _Analysis(datasets, Subgroups.all_of(datasets, by), options)
    analysis.with_bounds = with_bounds
    with one_thread():
        for name, read in outcomes.items():
            analysis.add(name, read)
    if analysis.errors and (needs_all or not analysis.found.effects):
        raise analysis.errors[0]
    return analysis.estimates()


class _Analysis:
    with_bounds = False

    def __init__(
        self, datasets: list[MatchedGroups], splits: list[Subgroups], options: EstimateOptions
    ) -> None:
        self.placebos: list[list[Influenced]] = []
        self.datasets, self.splits, self.options = datasets, splits, options
        each: Sequence[Subgroups | None] = splits
        self.predictors = {
            split: [
                Predictors(groups, options.seed, split.indicators(position) if split else None)
                for position, groups in enumerate(datasets)
            ]
            for split in each or [None]
        }
        self.of_matching = pooled_concerns([groups.concerns for groups in datasets])
        self.found = Estimates(table=pd.DataFrame())
        self.rows: dict[Key, dict[str, object]] = {}
        self.of_missing: dict[Hashable, str] = {}
        self.of_balance: list[str] = []
        self.errors: list[DataError] = []
        self.parts_by_failure: dict[str, list[Part]] = {}
        self.parts_by_concern: dict[str, list[Part]] = {}

    def add(self, name: Hashable, read: Reader) -> None:
        groups = self.datasets[0]
        for split in self.predictors:
            for level in split.levels if split else [None]:
                for arm, versus in groups.contrasts:
                    pair = groups.levels[arm], groups.levels[versus]
                    self.rows[Key(name, split and split.name, level, *pair)] = {}
        with self._attempt((name, "")):
            outcomes = self._each(read)
            observed = self._each(lambda position: self._observed(position, outcomes[position]))
            for split in self.predictors:
                self._add_split(name, outcomes, observed, split)

    def estimates(self) -> Estimates:
        keys = pd.DataFrame(list(self.rows), dtype=object).infer_objects()
        names = ["outcome", *["by"] * (len(self.splits) > 1), *["subgroup"] * bool(self.splits)]
        names += ["arm", "versus"] * self.datasets[0].has_arms
        index = keys.set_index(names).index
        if len(self.splits) == 1:
            index = index.set_names(self.splits[0].name, level=1)
        failures = _each_once(self.parts_by_failure, "There is no estimate for", ". ")
        of_parts = _each_once(self.parts_by_concern, "For", ": ")
        of_data = *self.of_matching, *self.of_missing.values(), *self.of_balance
        concerns = dict.fromkeys((*failures, *of_data, *of_parts))
        table = pd.DataFrame(list(self.rows.values()), index)
        found = replace(self.found, table=table, concerns=tuple(concerns), failures=failures)
        return replace(found, placebo_p=self._placebo_p()) if self.placebos else found

    def _placebo_p(self) -> float:
        each = list(zip(self.predictors[None], zip(*self.placebos, strict=True), strict=True))
        values = np.array([[part.value for part in parts] for _, parts in each])
        covariances = np.array([one.sampling.covariance(parts) for one, parts in each])
        df = min(one.sampling.error(part)[1] for one, parts in each for part in parts)
        return wald_test(values, covariances, df)["p_value"]

    def _add_split(
        self,
        name: Hashable,
        outcomes: list[Outcome],
        observed: list[MatchedGroups],
        split: Subgroups | None,
    ) -> None:
        fits = [Fits(predictors, self.options) for predictors in self.predictors[split]]

        def part(groups: MatchedGroups, position: int, level: Hashable) -> MatchedGroups:
            return split.part(groups, position, level) if split else groups

        def find(level: Hashable) -> Findings:
            def finding(position: int) -> Finding:
                groups = part(observed[position], position, level)
                return Finding(Estimator(groups, outcomes[position], fits[position]))

            return Findings(self._each(finding))

        found: dict[Hashable, Findings] = {}
        for level in split.levels if split else [None]:
            subject = name, f"{level!r} of {split.name!r}" if split else ""
            with self._attempt(subject):
                findings = found[level] = find(level)
                n_used = np.mean([_n_target(finding.groups) for finding in findings.each])
                n_matched = n_used
                if observed != self.datasets:
                    wholes = (part(groups, at, level) for at, groups in enumerate(self.datasets))
                    n_matched = np.mean(list(map(_n_target, wholes)))
                counts = {"n": round(n_used), "n_missing": round(n_matched - n_used)}
                effects = self._note(Key(name, split and split.name, level, 0, 0), findings, counts)
                for text in dict.fromkeys(t for each in findings.effects for t in each.concerns):
                    self.parts_by_concern.setdefault(text, []).append(subject)
                if split is None:
                    self.found.results[name] = findings.result(effects)
                    self.found.means[name] = findings.means
                if split is None and (outcomes[0].lead or 0) < 0:
                    self.placebos.append([one.estimator.contrast(1, 0) for one in findings.each])
                if split is None and self.with_bounds and outcomes[0].is_mean:
                    for at, pair in enumerate(findings.pairs):
                        bounds = sensitivity_of(findings, at, effects[at])
                        self.found.bounds[Key(name, None, None, *pair)] = bounds
        if split and found:
            among = f" among the units that have {name!r}" * (observed != self.datasets)
            self._compare(name, split, found, among)

    def _note(self, key: Key, findings: Findings, counts: dict[str, int]) -> list[Effect]:
        """Enter each contrast's row and effect."""
        effects = [
            replace(effect, concerns=(*self.of_matching, *effect.concerns))
            for effect in findings.effects
        ]
        for (arm, versus), effect in zip(findings.pairs, effects, strict=True):
            key = key._replace(arm=arm, versus=versus)
            facts = {fact: getattr(effect, fact) for fact in ("estimand", "contrast", "method")}
            self.found.effects[key], self.rows[key] = effect, effect_row(effect) | counts | facts
        return effects

    def _compare(
        self, name: Hashable, split: Subgroups, found: dict[Hashable, Findings], among: str
    ) -> None:
        """Add each subgroup's balance, and its difference from the first that has an estimate."""
        smds = {
            level: averaged(
                [split.smds(each.groups, at) for at, each in enumerate(findings.each)]
            ).abs()
            for level, findings in found.items()
        }
        self.of_balance += split.imbalance(smds, among)
        subgroups = list(found.values())
        for contrast, pair in enumerate(subgroups[0].pairs):
            later, p_value = between_subgroups(subgroups, contrast)
            for level, effect in zip(found, [None, *later], strict=True):
                low, high = effect.ci if effect else (np.nan, np.nan)
                self.rows[Key(name, split.name, level, *pair)] |= {
                    "largest_smd": smds[level].max(),
                    "difference": effect.estimate if effect else np.nan,
                    "difference_low": low,
                    "difference_high": high,
                    "p_difference": p_value,
                }

    def _observed(self, position: int, outcome: Outcome) -> MatchedGroups:
        groups = self.datasets[position]
        if (part := groups.observed(outcome.known)) is groups:
            return groups
        missing = ~outcome.known & (groups.weights > 0)
        lacking = (
            f"The outcome {outcome.name!r} is missing for {missing.sum():,} matched units "
            f"({groups.count(missing)})"
        )
        if not part.sizes.all():
            raise DataError(f"{lacking}, which leaves nobody to compare.")
        if outcome.lead is not None:
            return part
        noun = "units of the target" if groups.has_arms else FOCAL_NOUNS[groups.design.estimand]
        self.of_missing.setdefault(
            outcome.name,
            f"{lacking}. Its effect is the {part.estimand} of the {_n_target(part):,} of "
            f"{_n_target(groups):,} {noun} that can still be compared. To use them all, impute it.",
        )
        return part

    def _each(self, find: Callable[[int], Found]) -> list[Found]:
        found = []
        for position in range(len(self.datasets)):
            with in_imputation(position, len(self.datasets)):
                found.append(find(position))
        return found

    @contextmanager
    def _attempt(self, subject: Part) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.errors.append(error)
            cause = Advice(*MatchingWarning(error)._parts())
            self.parts_by_failure.setdefault(cause, []).append(subject)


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


def _n_target(groups: MatchedGroups) -> int:
    return int(np.count_nonzero(groups.target))
