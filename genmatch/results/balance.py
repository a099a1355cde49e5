"""The balance table."""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from fitness import KS, SMD, Covariates, Hellinger, Matchings, means, variances
from fitness.toolkit import (
    as_matchings,
    effective_size,
    ks_neg_log_p,
    pair_moments,
    paired_neg_log_p,
    simulated_ks_pvalues,
    welch_neg_log_p,
)
from genmatch.data.encoding import Columns
from genmatch.data.missing import FILLED
from genmatch.results.characteristics import encode_known, extra_items
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Flags, Floats
from genmatch_core.options import require_count

if TYPE_CHECKING:
    from genmatch.results.match import Match


class Tests(NamedTuple):
    """−log p of each column's t and KS tests, with the two groups' sizes and variances.

    With pairs, the t-test is paired and each group's size is the total pair weight. Otherwise,
    and so before matching, it is Welch's and the sizes are the effective ones.
    """

    t: Floats
    ks: Floats
    sizes: Floats
    variances: Floats

    @classmethod
    def of(
        cls,
        covariates: Covariates,
        matching: Matchings,
        pairing: Pairing | None,
        gap: Floats,
        ks: Floats,
    ) -> Self:
        """The tests of one matching, from its differences in means and its KS statistics."""
        groups = matching.treated, matching.controls
        spreads = np.vstack([variances(covariates.values, group) for group in groups])
        if pairing is None:
            sizes = np.array([effective_size(group.weights) for group in groups])
            t = welch_neg_log_p(gap, spreads, sizes)
        else:
            sizes = np.full(2, pairing.weights.sum())
            t = _paired_neg_log_p(covariates, pairing)
        return cls(t, ks_neg_log_p(ks, *sizes), sizes, spreads)


def balance_table(
    matched: "Match",
    extra: Hashable | Iterable[Hashable],
    denominator: Literal["focal", "pooled"],
    ks_simulations: int,
    seed: int,
) -> pd.DataFrame:
    """A row per balance term, and then those of further columns, from their observed values."""
    require_count("ks_simulations", ks_simulations, least=0)
    sample, weights = matched.sample, matched.unit_weights
    everybody = sample.to_balance(matched.requested_estimand)
    rows = partial(_rows, SMD(denominator=denominator), ks_simulations, seed)
    parts = [rows(everybody, weights, matched.pairing)]
    for item in extra_items(sample, extra):
        blocks = [encode_known(sample, item)]
        if not (known := blocks[0][1]).all():
            blocks.append((Columns.single(f"{item}[{FILLED}]", 1.0 - known), np.ones_like(known)))
        for columns, known in blocks:
            if len(np.unique(sample.treated[known & (weights > 0)])) < 2:
                parts.append(parts[0][:0].reindex(columns.names))
                continue
            # Missing values break pairs, so the tests are then those for unpaired groups.
            pairs = matched.pairing if known.all() else None
            parts.append(rows(_bound_to(everybody, columns, known), weights[known], pairs))
    table = pd.concat(parts)
    return table[~table.index.duplicated()]


def _bound_to(everybody: Covariates, columns: Columns, known: Flags) -> Covariates:
    """Columns of the known units, with the scales that the balance table would give them."""
    weights = everybody.sample_weights[known]
    return Covariates(
        values=columns.values,
        treated=everybody.treated[known],
        names=columns.names,
        sample_weights=weights / weights.mean(),
        estimand=everybody.estimand,
        categories=columns.categories,
    )


def _rows(
    smd: SMD, n_draws: int, seed: int, covariates: Covariates, after: Floats, pairs: Pairing | None
) -> pd.DataFrame:
    measured = {one.name: one.statistic(covariates) for one in (smd, KS(), Hellinger())}
    generator = np.random.default_rng(seed)

    def describe(weights: Floats, pairs: Pairing | None) -> pd.DataFrame:
        matching = Matchings.from_weights(weights, covariates.treated)
        groups = matching.treated, matching.controls
        table = {name: statistic(matching)[0] for name, statistic in measured.items()}
        gap = table["smd"] * smd.scale(covariates)
        tests = Tests.of(covariates, matching, pairs, gap, table["ks"])
        spreads, sizes = tests.variances, tests.sizes
        with np.errstate(divide="ignore", invalid="ignore"):
            unbiased = spreads if pairs is not None else spreads / (1 - 1 / sizes[:, None])
            table["variance_ratio"] = np.where(spreads.any(axis=0), unbiased[0] / unbiased[1], 1.0)
        table["p_t"] = np.exp(-tests.t)
        table["p_ks"] = (
            simulated_ks_pvalues(covariates, weights, table["ks"], sizes, n_draws, generator)
            if n_draws
            else np.exp(-tests.ks)
        )
        for name, group in zip(("mean_treated", "mean_control"), groups, strict=True):
            table[name] = means(covariates.values, group)[0]
        table["mean_difference"] = gap
        return pd.DataFrame(table, index=pd.Index(covariates.names, name="covariate"))

    before = describe(covariates.sample_weights, None).add_suffix("_before")
    return describe(after, pairs).join(before).assign(smd_denominator=smd.scale(covariates))


def _paired_neg_log_p(covariates: Covariates, pairing: Pairing) -> Floats:
    cells, size = pairing.cells, pairing.weights.sum()
    ends, treated = (pairing.seekers, pairing.partners), covariates.treated[cells.first]
    links = as_matchings(*ends, pairing.weights, treated, tilts=pairing.tilts)
    columns, unit_weights = covariates.values.T, pairing.unit_weights
    if pairing.tilts is not None:
        squares = pairing.per_unit(pairing.partners, pairing.weights * pairing.tilts**2)
        unit_weights = pairing.as_seeker + squares * cells.shares
    mean, mean_square = pair_moments(np.column_stack([cells.mean(x) for x in columns]), links)
    mean_square += np.array([pairing.scatter_within_cells(x, unit_weights) for x in columns]) / size
    return paired_neg_log_p(mean[0], mean_square[0], size)
