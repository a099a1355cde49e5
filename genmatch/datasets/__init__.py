"""Bundled data."""

from importlib.resources import files

import pandas as pd

LALONDE_COVARIATES = (
    "age", "educ", "black", "hisp", "married", "nodegr", "re74", "re75", "u74", "u75",
)  # fmt: skip


def lalonde() -> pd.DataFrame:
    """The National Supported Work experiment: 185 trained men and 260 controls.

    `treat` marks training and `re78` is the outcome, earnings in 1978. `re74` and `re75` are
    earlier earnings, and `u74` and `u75` mark years without any.

    References
    ----------
    LaLonde (1986), American Economic Review 76(4), 604-620. The sample is that of Dehejia and
    Wahba (1999), Journal of the American Statistical Association 94(448), 1053-1062.
    """
    with files(__name__).joinpath("lalonde_nsw.csv").open("rb") as stream:
        return pd.read_csv(stream)
