"""`shortlist`: from a pool beyond memory to a table that fits."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from typing import Literal, Protocol

import dask
import numpy as np
import pandas as pd

from genmatch.data.columns import get_column
from genmatch.data.derived import SHORTLIST
from genmatch.data.treatment import assignment_of
from genmatch.distance.options import Caliper, MatchOptions, Names
from genmatch.distance.space import inverse_root
from genmatch.pools.partitions import pool_of
from genmatch.pools.passes import Reader, Seekers, merged, pooled_moments
from genmatch_core.arrays import Floats
from genmatch_core.cluster import client_at
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import (
    as_list,
    require_choice,
    require_count,
    require_non_negative,
    strict,
)
from genmatch_core.progress import showing

MERGED_AT_ONCE = 4


class DaskFrame(Protocol):
    def to_delayed(self) -> object: ...


@strict
@showing("Shortlisting the pool")
def shortlist(
    pool: str | PathLike[str] | Sequence[str | PathLike[str]] | DaskFrame,
    treatment: Hashable,
    covariates: Iterable[Hashable],
    *,
    n_nearest: int = 50,
    treated: Hashable | None = None,
    categorical: Names | None = None,
    missing: Literal["raise", "drop"] = "raise",
    exact: Names | None = None,
    caliper: Caliper = None,
    raw_caliper: Caliper = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Every treated unit of a pool that is too large for memory, and the nearest controls of each.

    One pass finds the pool's covariance, and a second the nearest in its Mahalanobis distance.

    Parameters
    ----------
    pool
        Parquet files, as a path, a folder, a pattern or a list of them; or a Dask frame.
    treatment, covariates, treated
        As in `Sample`, but covariates are columns and not terms.
    n_nearest
        How many controls each treated unit keeps, where the rules allow so many.
    categorical
        Covariates whose numbers are labels.
    missing
        `"drop"` leaves incomplete controls behind. Incomplete treated units are returned as they are.
    exact, caliper, raw_caliper
        As in `match`. The SDs are the pool's, and a `caliper` names covariates.
    scheduler
        The address of a Dask scheduler. By default the work runs on local threads.

    Returns
    -------
    DataFrame
        The rows with all their columns, by their position in the pool. It serves the ATT only.

    Examples
    --------
    >>> import genmatch
    >>> genmatch.datasets.lalonde_cps().to_parquet("pool.parquet")
    >>> table = genmatch.shortlist("*.parquet", "treat", ["age", "educ", "re74"], n_nearest=5)
    >>> genmatch.match(genmatch.Sample(table, "treat", ["age", "educ", "re74"])).n_treated
    185
    """
    require_count("n_nearest", n_nearest)
    require_choice("missing", missing, ("raise", "drop"))
    source, covariates = pool_of(pool), list(dict.fromkeys(as_list(covariates)))
    if not covariates or treatment in covariates:
        raise OptionError("Name at least one covariate, and not the treatment.")
    raw = dict(raw_caliper) if isinstance(raw_caliper, Mapping | pd.Series) else {}
    ruled, labels = [*as_list(exact), *raw], as_list(categorical)
    reader = Reader(treatment, treated, covariates, labels, ruled, missing, n_nearest)
    for name in (*reader.names, *labels):
        get_column(source.empty, name)
    with nullcontext("threads") if scheduler is None else client_at(scheduler) as workers:
        tasks = map(dask.delayed(reader.summarise), source.partitions(reader.names))
        by_partition = dask.compute(*tasks, scheduler=workers)
        summaries = [summary for each in by_partition for summary in each]
        assignment_of(pd.concat([one.levels for one in summaries]), treated, {})
        units = pd.concat([one.treated for one in summaries])
        reader.require_few(len(units))
        if units.empty:
            raise DataError("No treated unit of the pool is complete.")
        mean, covariance = pooled_moments(summaries)
        sd = np.sqrt(np.diag(covariance))
        related = covariance / np.where(sd > 0, sd, np.inf) / np.where(sd > 0, sd, np.inf)[:, None]
        widths = _widths(caliper, None if raw else raw_caliper, mean.index, sd)
        rules = MatchOptions(
            exact=exact, raw_caliper=raw | {(x, 0): widths[x] for x in widths} or None
        )
        seekers = Seekers(reader, units, mean, inverse_root(related, sd), widths, rules)
        # The tasks hold all that they need, so Dask repeats those of a worker that it loses.
        nearest = dask.delayed(seekers, traverse=False).nearest
        firsts = np.cumsum(
            [0, *(sum(one.n_rows for one in each) for each in by_partition)]
        ).tolist()
        found = list(map(nearest, source.partitions(list(source.empty.columns)), firsts))
        while len(found) > 1:
            starts = range(0, len(found), MERGED_AT_ONCE)
            found = [dask.delayed(merged)(found[at : at + MERGED_AT_ONCE]) for at in starts]
        table: pd.DataFrame = found[0].rows.compute(scheduler=workers)
    table = table.sort_index().astype(dict.fromkeys(labels, "category"))
    table.attrs = {SHORTLIST: {"n_nearest": n_nearest, "n_left": firsts[-1] - len(table)}}
    return table


def _widths(caliper: Caliper, raw: Caliper, names: pd.Index, sd: Floats) -> dict[str, float]:
    """Calipers in SDs, and one raw width for all, in the encoded columns' own units."""
    is_by_column = isinstance(caliper, Mapping | pd.Series)
    given = dict(caliper) if is_by_column else dict.fromkeys(names, caliper)  # type: ignore[arg-type]
    widths = pd.Series(np.inf, names)
    if raw is not None and not isinstance(raw, Mapping | pd.Series):
        require_non_negative("raw_caliper", raw)
        widths[:] = raw
    for name, width in () if caliper is None else given.items():
        require_non_negative("caliper", width)
        if str(name) not in names:
            raise OptionError(
                Option("caliper"),
                f" names {name!r}, but in a pool it takes only numeric covariates.",
            )
        widths[str(name)] = min(widths[str(name)], width * sd[names.get_loc(str(name))])
    return dict(widths[widths < np.inf])
