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
    missing: str = "raise"

    def sample(self, **options) -> genmatch.Sample:
        return genmatch.Sample(self.data, "treat", self.covariates, missing=self.missing, **options)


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


def with_share(study: Study, share: float) -> Study:
    """The study with selection as strong, and this share treated."""
    risk = study.data[study.covariates].mean(axis=1)
    odds = 0.8 * risk / risk.std() + np.random.default_rng(1).logistic(size=len(risk))
    return study._replace(data=study.data.assign(treat=(odds > odds.quantile(1 - share)) * 1))


def nhefs_wide() -> Study:
    """NHEFS with every column from the 1971 survey, categories as categories, and its gaps."""
    from causaldata import nhefs_complete

    data = nhefs_complete.load_pandas().data.rename(columns={"qsmk": "treat"})
    numbers = [
        "age", "income", "school", "ht", "wt71", "smokeintensity", "smokeyrs", "alcoholhowmuch",
        "pregnancies", "cholesterol", "price71", "tax71",
    ]  # fmt: skip
    categories = [
        "sex", "race", "marital", "education", "asthma", "bronch", "tb", "hf", "hbp", "pepticulcer",
        "colitis", "hepatitis", "chroniccough", "hayfever", "diabetes", "polio", "tumor",
        "nervousbreak", "alcoholpy", "alcoholfreq", "alcoholtype", "pica", "headache", "otherpain",
        "weakheart", "allergies", "nerves", "lackpep", "hbpmed", "boweltrouble", "wtloss",
        "infection", "active", "exercise", "birthcontrol",
    ]  # fmt: skip
    data = data[["treat", "wt82_71", *numbers, *categories]].astype(float)
    data = data.astype(dict.fromkeys(categories, "category"))
    return Study(data, numbers + categories, "wt82_71", missing="indicator")


def cohort(n_rows: int = 6_000, seed: int = 0) -> Study:
    """Twenty skewed, correlated numbers and thirty categories, with strong selection; 38% treated."""
    generator = np.random.default_rng(seed)
    factors = generator.standard_normal((n_rows, 4))
    latent = factors @ generator.normal(0, 0.4, (4, 50)) + generator.standard_normal((n_rows, 50))
    latent /= latent.std(axis=0)
    skews = generator.uniform(0.05, 0.8, 20)
    columns = {f"x{at}": np.expm1(skew * latent[:, at]) / skew for at, skew in enumerate(skews)}
    for at, n_levels in enumerate([2] * 20 + [3] * 4 + [4] * 3 + [5, 6, 8]):
        shares = generator.dirichlet(np.ones(n_levels)) + 0.01
        cuts = np.quantile(latent[:, 20 + at], np.cumsum(shares / shares.sum())[:-1])
        columns[f"c{at}"] = pd.Categorical(np.searchsorted(cuts, latent[:, 20 + at]))
    data = pd.DataFrame(columns)
    seen = data.astype(float).rank().to_numpy()
    seen = (seen - seen.mean(axis=0)) / seen.std(axis=0)
    risk = seen @ (generator.standard_normal(50) * generator.random(50) ** 3)
    risk /= risk.std()
    odds = 1.45 * risk + generator.logistic(size=n_rows)
    treat = odds > np.quantile(odds, 0.62)
    outcome = treat + risk + 0.3 * seen[:, 0] ** 2 + generator.standard_normal(n_rows)
    return Study(data.assign(treat=treat * 1, y=outcome), list(columns), "y")


def claims(n_rows: int = 50_000, seed: int = 1, wide: bool = False, share: float = 0.2) -> Study:
    """Ten covariates shaped like insurance claims, or sixty. The effect is 1."""
    generator = np.random.default_rng(seed)
    illness = generator.normal(size=n_rows)

    def flag(base, slope):
        return (generator.random(n_rows) < 1 / (1 + np.exp(-base - slope * illness))) * 1

    def skewed(base, slope, noise):
        return np.exp(base + slope * illness + noise * generator.normal(size=n_rows))

    columns = {
        "age": np.log(skewed(55, 5, 11)).clip(18, 95).astype(int),
        "female": flag(0.1, 0),
        "cost": (skewed(7, 0.6, 1.2) * flag(1.2, 1)).round(2),
        "visits": generator.poisson(skewed(1, 0.5, 0.4)),
        "income": skewed(10.7, -0.15, 0.6).round(-3),
        "bmi": skewed(3.3, 0.05, 0.17).round(1),
        "diabetes": flag(-1.6, 0.8),
        "smoker": flag(-1.5, 0.3),
        "region": generator.choice(list("nsew"), n_rows, p=[0.65, 0.18, 0.07, 0.1]),
        "plan": generator.choice(["hmo", "ppo", "public"], n_rows, p=[0.3, 0.5, 0.2]),
    }
    if wide:
        columns |= {f"code{at}": flag(-1.2 - 0.07 * at, 0.6) for at in range(36)}
        columns |= {f"count{at}": generator.poisson(skewed(-0.3, 0.4, 0.5)) for at in range(7)}
        columns |= {f"lab{at}": skewed(2, 0.15, 0.5).round(1) for at in range(7)}
    data = pd.DataFrame(columns)
    risk = 0.03 * data.age + 0.15 * np.log1p(data.cost) + 0.1 * data.visits + 0.4 * data.diabetes
    odds = risk + generator.logistic(size=n_rows)
    treat = (odds > odds.quantile(1 - share)) * 1
    outcome = treat + risk + generator.normal(size=n_rows)
    return Study(data.assign(treat=treat, y=outcome), list(columns), "y")


def poor_overlap(n_rows: int = 1_500, seed: int = 0) -> Study:
    """Eight covariates, and a logit of treatment whose SD is 2.5."""
    study = synthetic(n_rows, 5, 3, seed)
    generator, values = np.random.default_rng([seed, 1]), study.data[study.covariates].to_numpy()
    risk = values @ generator.standard_normal(values.shape[1])
    risk = (risk - risk.mean()) / risk.std()
    treat = 2.5 * risk + generator.logistic(size=n_rows) > 1.8
    outcome = treat + risk + generator.standard_normal(n_rows)
    return study._replace(data=study.data.assign(treat=treat * 1, y=outcome))


STUDIES = {"NSW": nsw, "NHEFS": nhefs, "NSW+CPS": lambda: nsw(cps=True)}
