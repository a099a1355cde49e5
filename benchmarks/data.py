"""The benchmark data sets, each with its treatment in the column `treat`."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import genmatch

NSW_COVARIATES = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
NHEFS_COVARIATES = [
    "sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71",
]  # fmt: skip


class Study(NamedTuple):
    data: pd.DataFrame
    covariates: list[str]
    outcome: str

    def sample(self, **options) -> genmatch.Sample:
        return genmatch.Sample(self.data, "treat", self.covariates, **options)


def nsw(*, cps: bool = False, zero_indicators: bool = True) -> Study:
    """The NSW experiment, or its treated with the CPS as controls (Dehejia and Wahba 1999)."""
    from causaldata import cps_mixtape, nsw_mixtape

    data = nsw_mixtape.load_pandas().data
    if cps:
        data = pd.concat([data[data["treat"] == 1], cps_mixtape.load_pandas().data])
    data = data.drop(columns="data_id").astype(float).reset_index(drop=True)
    data = data.assign(u74=(data["re74"] == 0) * 1.0, u75=(data["re75"] == 0) * 1.0)
    return Study(data, NSW_COVARIATES + ["u74", "u75"] * zero_indicators, "re78")


def nhefs() -> Study:
    """Quitting smoking and weight gain, in the NHANES I Epidemiologic Follow-up Study."""
    from causaldata import nhefs_complete

    data = nhefs_complete.load_pandas().data.rename(columns={"qsmk": "treat"})
    columns = ["treat", *NHEFS_COVARIATES, "wt82_71"]
    return Study(data[columns].astype(float), NHEFS_COVARIATES, "wt82_71")


def synthetic(n_rows: int, n_continuous: int = 6, n_binary: int = 4, seed: int = 0) -> Study:
    """Correlated covariates, about 18% treated, and an effect of 1."""
    generator, n_columns = np.random.default_rng(seed), n_continuous + n_binary
    shared = generator.standard_normal((n_rows, 1))
    latent = 0.5 * shared + np.sqrt(0.75) * generator.standard_normal((n_rows, n_columns))
    values = np.where(np.arange(n_columns) < n_continuous, latent, latent > 0.3)
    risk = latent.mean(axis=1) / latent.mean(axis=1).std()
    treat = generator.random(n_rows) < 1 / (1 + np.exp(1.7 - 0.8 * risk))
    names = [f"x{position}" for position in range(n_columns)]
    outcome = treat + risk + generator.standard_normal(n_rows)
    return Study(pd.DataFrame(values, columns=names).assign(treat=treat * 1, y=outcome), names, "y")


STUDIES = {"NSW": nsw, "NHEFS": nhefs, "NSW+CPS": lambda: nsw(cps=True)}
