"""The shortlist of a Parquet pool, as a table."""

import hashlib
from collections.abc import Mapping
from typing import Any

import pandas as pd

import genmatch
from genmatch.toolkit.data import variables_of
from genmatch.toolkit.designs import match_options
from genmatch_cli.files.table import Table
from genmatch_cli.files.usage import model_of
from genmatch_cli.options import DataOptions
from genmatch_cli.values import split


def read_pool(
    options: DataOptions, design: Mapping[str, Any], n_nearest: int, scheduler: str | None
) -> Table:
    """Its rows gain their number in the pool, and the hash is of them alone."""
    (treatment, covariates), rules = model_of(options), match_options(design)
    rows = genmatch.shortlist(
        str(options.path), treatment, variables_of(covariates), n_nearest=n_nearest,
        treated=options.treated, categorical=split(options.categorical), missing=options.missing,  # type: ignore[arg-type]
        exact=rules.exact, caliper=rules.caliper, raw_caliper=rules.raw_caliper, scheduler=scheduler,
    )  # fmt: skip
    rows.insert(0, "pool_row", rows.index + 1, allow_duplicates=True)
    hashes = pd.util.hash_pandas_object(rows.astype(str)).to_numpy()
    return Table(rows, sha256=hashlib.sha256(hashes.tobytes()).hexdigest(), attrs=rows.attrs)
