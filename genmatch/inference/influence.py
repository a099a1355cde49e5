"""Estimates as sums of per-unit influence values, and the one variance that all of them share."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitness.toolkit import effective_size
from genmatch.data.cells import number_distinct
from genmatch.inference.effect import ErrorMethod
from genmatch.inference.groups import MatchedGroups
from genmatch_core.arrays import Floats, Ints
from genmatch_core.errors import DataError, Option
from genmatch_core.options import as_list

FEWEST_SETS = 10


@dataclass(frozen=True, eq=False)
class Influenced:
    """An estimate whose error is, to first order, the sum of its influence values plus a bias."""

    value: float
    influence: Floats
    weights: Floats  # Each outcome's weight in it, from which the degrees of freedom follow
    bias: float = 0.0  # An estimate, which is not subtracted. Two of them can add up or cancel.
    bias_variance: float = 0.0  # The expected square of any other error that no residual shows

    @classmethod
    def combined(cls, value: float, slopes: Floats, parts: Sequence[Self]) -> Self:
        """A function of estimates, from its value and derivatives."""
        return cls(
            value=value,
            influence=slopes @ np.array([part.influence for part in parts]),
            weights=slopes @ np.array([part.weights for part in parts]),
            bias=float(slopes @ [part.bias for part in parts]),
            bias_variance=float(slopes**2 @ [part.bias_variance for part in parts]),
        )

    def widened(self, variance: float) -> Self:
        return replace(self, bias_variance=self.bias_variance + variance)


@dataclass(frozen=True, kw_only=True, eq=False)
class Sampling:
    """Which units' errors may be related, and the strata within which they were drawn."""

    groups: Ints  # A number for each unit. Groups are independent of each other.
    clusters: Ints | None = None  # The same, where they are the sample's own clusters
    strata: Ints | None = None  # Each group's survey stratum
    is_disjoint: bool = False  # The design forms disjoint sets, without clusters or strata.
    method: ErrorMethod

    @classmethod
    def of(cls, matched: MatchedGroups) -> Self:
        sample, n_units = matched.sample, len(matched.sample)
        if sample.cluster is None and sample.survey_strata is None:
            is_disjoint = matched.design.inference(matched.pairing) == "clustered"
            sets = _matched_sets(matched, is_disjoint)
            method = ErrorMethod(in_sets=sets is not None)
            groups = np.arange(n_units) if sets is None else sets
            return cls(groups=groups, is_disjoint=is_disjoint, method=method)
        clusters, strata = sample.clusters, None
        groups = np.arange(n_units) if clusters is None else clusters
        if sample.survey_strata is not None:
            strata = np.zeros(groups.max() + 1, dtype=np.int64)
            strata[groups] = number_distinct([sample.column(sample.survey_strata)], n_units)
        method = ErrorMethod(
            cluster=sample.cluster,
            n_clusters=0 if clusters is None else int(clusters.max()) + 1,
            survey_strata=sample.survey_strata,
            n_strata=0 if strata is None else int(strata.max()) + 1,
        )
        return cls(groups=groups, clusters=clusters, strata=strata, method=method)

    def require_clusters(self, matched: MatchedGroups) -> None:
        for code, members in enumerate(matched.members):
            used = members & (matched.weights > 0)
            if self.clusters is not None and not np.ptp(self.clusters[used]):
                raise DataError(
                    f"All of the matched {matched.noun(code)} are in one cluster of "
                    f"{matched.sample.cluster!r}, so the effect cannot be told from that cluster's "
                    "own. ", Option("cluster"), " needs at least two in each group.",
                )  # fmt: skip

    def deviations(self, weights: Floats, values: Floats) -> Floats:
        """The influence values of a weighted mean, scaled up for the mean's being estimated."""
        shares = weights if self.clusters is None else _sums(self.clusters, weights)[self.clusters]
        others = np.where(shares < 1 - 1e-12, 1 - shares, np.nan)
        return np.asarray(weights * (values - weights @ values) / np.sqrt(others))

    def covariance(self, estimates: Sequence[Influenced]) -> Floats:
        """The estimates' covariance matrix, with their biases."""
        totals = np.array([np.append(self._totals(one.influence), one.bias) for one in estimates])
        return np.asarray(totals @ totals.T + np.diag([one.bias_variance for one in estimates]))

    def error(self, estimate: Influenced) -> tuple[float, float]:
        """The standard error, and its degrees of freedom by Satterthwaite's rule on the weights."""
        variance = float(self.covariance([estimate])[0, 0])
        weights = np.abs(estimate.weights) / np.abs(estimate.weights).max()
        freedom = max(effective_size(_sums(self.groups, weights) ** 2) - 1, 1.0)
        # The bias term does not vary with the residuals.
        if (noise := variance - estimate.bias**2 - estimate.bias_variance) > 0:
            freedom *= (variance / noise) ** 2
        most = max(self.groups.max() + 1 - max(self.method.n_strata, 1), 1)
        return float(np.sqrt(variance)), float(min(freedom, most))

    def _totals(self, influence: Floats) -> Floats:
        totals = _sums(self.groups, influence)
        if self.strata is None:
            return totals
        sizes = np.bincount(self.strata)[self.strata]
        centred = totals - np.bincount(self.strata, totals)[self.strata] / sizes
        # A stratum's only cluster is measured from the overall mean, which errs on the wide side.
        return np.where(sizes > 1, centred * np.sqrt(sizes / np.maximum(sizes - 1, 1)), totals)


def further_strata(matched: MatchedGroups) -> list[Hashable]:
    """The columns of the data on which matches agree exactly, and that are no covariates."""
    sample, design = matched.sample, matched.design
    rules = set(design.options.columns) - set(as_list(design.options.exact))
    names = dict.fromkeys([*(name for name in design.columns if name not in rules), *sample.exact])
    return [name for name in names if name in sample.data.columns and name not in sample.variables]


def _sums(groups: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(groups, values), dtype=np.float64)


def _matched_sets(matched: MatchedGroups, is_disjoint: bool) -> Ints | None:
    """The matched sets, where there are enough and they may share what no covariate shows."""
    design, pairing = matched.design, matched.pairing
    if pairing is None:
        return None
    sees_more = not design.knows_rules or design.supplied or further_strata(matched)
    if not (is_disjoint or sees_more):
        return None
    used = pairing.sets >= 0
    if effective_size(_sums(pairing.sets[used], pairing.unit_weights[used])) < FEWEST_SETS:
        return None
    return number_distinct([np.where(used, pairing.sets, -1 - np.arange(len(used)))], len(used))
