"""Bundled data, whose terms are in the file LICENSE-DATA."""

from importlib.resources import as_file, files

import pandas as pd

LALONDE_COVARIATES = (
    "age", "educ", "black", "hisp", "married", "nodegr", "re74", "re75", "u74", "u75",
)  # fmt: skip


def lalonde() -> pd.DataFrame:
    """The National Supported Work experiment: 185 trained men and 260 controls.

    `treat` marks training and `re78` is the outcome, earnings in 1978. `re74` and `re75` are
    earlier earnings, and `u74` and `u75` mark years without any.

    Notes
    -----
    These data are for attributable non-commercial use (CC BY-NC 2.0), and not under the code's MIT
    licence. Their source asks that Dehejia and Wahba (2002) be cited too.

    References
    ----------
    LaLonde (1986), American Economic Review 76(4), 604-620. The sample is that of Dehejia and
    Wahba (1999), Journal of the American Statistical Association 94(448), 1053-1062.
    """
    return _read("lalonde_nsw.csv")


def lalonde_cps() -> pd.DataFrame:
    """The same 185 trained men, with 15,992 men from the Current Population Survey as controls.

    The columns are those of `lalonde`. The raw difference in `re78` is about −8,500 dollars, where
    the experiment found about 1,800, which makes this the classic test of a method.

    Notes
    -----
    These data are for attributable non-commercial use (CC BY-NC 2.0), and not under the code's MIT
    licence. Their source asks that Dehejia and Wahba (2002) be cited too.

    References
    ----------
    The comparison group is CPS-1 of LaLonde (1986), as used by Dehejia and Wahba (1999). This copy
    is from the causaldata package's `cps_mixtape`.
    """
    trained = lalonde().query("treat == 1")
    return pd.concat([trained, _read("lalonde_cps.csv.xz")], ignore_index=True)


def _read(name: str) -> pd.DataFrame:
    with as_file(files(__name__) / name) as path:
        return pd.read_csv(path)
