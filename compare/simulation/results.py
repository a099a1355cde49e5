"""A study's replications, and their summary."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from compare.simulation import store
from compare.simulation.trial import NUMBERS
from genmatch_core.options import strict
from genmatch_core.storage import Json


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """A Monte Carlo study.

    Parameters
    ----------
    replications
        A row per design, replication and method: the true `effect`, the `estimate` with its `se`
        and interval, the `unadjusted` estimate, the `error` message if it failed, and whether its
        search `timed_out`.
    options
        What was simulated.

    Examples
    --------
    >>> import compare
    >>> study = compare.simulate("frolich-1-linear", ["ks"], replications=2, n_jobs=1)
    >>> study.table["n_fitted"].tolist()
    [2, 2]
    """

    replications: pd.DataFrame
    options: Json

    @classmethod
    @strict
    def load(cls, path: str | PathLike[str]) -> "Simulation":
        """The finished replications in the `checkpoint` of `simulate`, even of an unfinished study."""
        options, records = store.read_study(Path(path))
        return assembled(records, options)

    @property
    def table(self) -> pd.DataFrame:
        """By design and method: bias, RMSE and coverage, each with its Monte Carlo standard error.

        Failed replications are counted in `n_failed`, and left out of the rest.
        """
        grouped = self.replications.groupby(["design", "method"], sort=False)
        rows = {key: _summary(group) for key, group in grouped}
        index = pd.MultiIndex.from_tuples(rows, names=["design", "method"])
        return pd.DataFrame(list(rows.values()), index)

    @property
    def failures(self) -> pd.DataFrame:
        """The replications that failed, with their errors."""
        failed = self.replications.dropna(subset="error")
        return failed[["design", "replication", "method", "error"]]

    def __repr__(self) -> str:
        return str(self.table.to_string(float_format="{:.4f}".format))


def assembled(records: list[Json], options: Json) -> Simulation:
    order = {name: position for position, (name, _) in enumerate(options["designs"])}
    unique = {(order[record["design"]], record["replication"]): record for record in records}
    keys = ["design", "replication"]
    rows = [
        {key: record[key] for key in keys} | {"method": method, "timed_out": False, **result}
        for _, record in sorted(unique.items())
        for method, result in record["results"].items()
    ]
    table = pd.DataFrame(rows, columns=[*keys, "method", *NUMBERS, "error", "timed_out"])
    return Simulation(table.astype(dict.fromkeys(NUMBERS, float)), options)


def _summary(rows: pd.DataFrame) -> dict[str, float]:
    fitted = rows[rows["error"].isna()]
    covers = (fitted["ci_lower"] <= fitted["effect"]) & (fitted["effect"] <= fitted["ci_upper"])
    summary = {}
    for column, suffix in (("estimate", ""), ("unadjusted", "_unadjusted")):
        errors = fitted[column] - fitted["effect"]
        rmse = (errors**2).mean() ** 0.5
        summary[f"bias{suffix}"] = errors.mean()
        summary[f"bias{suffix}_mcse"] = errors.sem()
        summary[f"rmse{suffix}"] = rmse
        summary[f"rmse{suffix}_mcse"] = (errors**2).sem() / (2 * rmse or 1)
        if not suffix:
            summary["coverage"], summary["coverage_mcse"] = covers.mean(), (covers * 1.0).sem()
            summary["width"] = (fitted["ci_upper"] - fitted["ci_lower"]).mean()
    return {**summary, "n_fitted": len(fitted), "n_failed": len(rows) - len(fitted)}
