"""One distance: a basis, the user's weights on it, and a radius for ties."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, get_args

import numpy as np
import pandas as pd

from genmatch.data.redundancy import CONSTANT, semidefinite_cholesky
from genmatch.data.sample import Sample
from genmatch.distance.space import Basis, Space, basis_transform, ranks_among
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import Option, OptionError, listing, unknown_name
from genmatch_core.options import require_choice, require_non_negative

MetricWeights: TypeAlias = (
    Mapping[str, float] | Sequence[float] | np.ndarray | pd.Series | pd.DataFrame | None
)
WEIGHTS = Option("metric_weights")


@dataclass(frozen=True, eq=False)
class Metric:
    """The squared distance ‖δ `transform`‖² between units whose columns differ by δ.

    `transform` acts on `columns`: the covariates, or their ranks. It and `tie_radius` are rescaled
    together to be near 1, and distances in the user's units are `scale` times longer. `units` marks
    those to which the basis was fitted.
    """

    basis: Basis
    names: tuple[str, ...]
    values: Floats
    tie_tolerance: float | None
    transform: Floats
    tie_radius: float
    units: Flags
    columns: Floats
    scale: float

    @classmethod
    def of(
        cls,
        sample: Sample,
        basis: Basis = "mahalanobis",
        metric_weights: MetricWeights = None,
        tie_tolerance: float | None = None,
        units: Flags | None = None,
    ) -> Self:
        """Check the user's options, and fit the basis to some of the sample's units."""
        require_choice("basis", basis, get_args(Basis))
        if tie_tolerance is not None:
            require_non_negative("tie_tolerance", tie_tolerance)
        weights = distance_weights(sample, metric_weights)
        units = np.ones(len(sample), dtype=bool) if units is None else units
        rows = slice(None) if units.all() else units
        columns, largest = sample.distance.values, float(weights.max())
        if basis == "rank":
            columns = ranks_among(columns, rows)
        transform = basis_transform(columns[rows], sample.weights[rows], basis)
        if basis == "euclidean":
            largest *= float(columns.var(axis=0).max()) or 1.0
        return cls(
            basis, sample.distance.names, weights, tie_tolerance,
            with_weights(transform, weights / largest), (tie_tolerance or 0.0) / largest, units,
            columns, largest**0.5,
        )  # fmt: skip

    def space(self, units: Ints | None = None) -> Space:
        """The coordinates of some units, by default all."""
        # Columns and axes without weight would only slow the search for neighbours.
        used, axes = self.transform.any(axis=1), self.transform.any(axis=0)
        columns = self.columns if units is None else self.columns[units]
        if used.all() or not used.any():
            return Space.of(columns, self.transform)
        return Space.of(np.ascontiguousarray(columns[:, used]), self.transform[used][:, axes])

    @property
    def weights(self) -> pd.Series | pd.DataFrame:
        return labelled(self.names, self.values)


def labelled(columns: tuple[str, ...], weights: Floats) -> pd.Series | pd.DataFrame:
    """Weights, or a matrix of them, under the names of the distance's columns."""
    names = list(columns)
    if weights.ndim == 1:
        return pd.Series(weights, index=names, name="metric_weight")
    return pd.DataFrame(weights, index=names, columns=names)


def with_weights(transform: Floats, weights: Floats) -> Floats:
    """A transform under which Euclidean distance applies these weights, or this matrix."""
    if weights.ndim == 1:
        return transform * np.sqrt(weights)
    return transform @ semidefinite_cholesky(weights)


def distance_weights(sample: Sample, given: Any) -> Floats:
    """A weight for each column of the distance, or a matrix over them."""
    distance = sample.distance
    if given is None:
        return np.ones(len(distance.names))
    names, sources = list(sample.covariates.names), list(sample.covariates.sources)
    originals = sample._originals.tolist()
    for name in distance.names:
        if name not in names:  # A fitted score.
            originals.append(len(names))
            names.append(name)
            sources.append(name)
    kept = [position for position, original in enumerate(originals) if original == position]

    if isinstance(given, Mapping) and any(isinstance(row, Mapping) for row in given.values()):
        given = pd.DataFrame.from_dict(given, "index")  # A matrix, as records hold it.
    if isinstance(given, Mapping | pd.Series):
        weights = np.full(len(names), np.nan)
        # A level's own weight overrides its category's, whichever comes first.
        for name, weight in sorted(given.items(), key=lambda item: str(item[0]) in names):
            require_non_negative("metric_weights", weight, of=f" for {name!r}")
            named = [str(name) in labels for labels in zip(names, sources, strict=True)]
            if not any(named):
                raise unknown_name("metric_weights", name, "covariate", [*sources, *names])
            weights[named] = weight
    else:
        weights = _as_array(given, names, distance.names)

    if weights.ndim == 2:
        weights = weights if len(weights) == len(kept) else weights[np.ix_(kept, kept)]
        _check_matrix(weights)
    elif len(weights) == len(names):
        # Copies of a column count once, with the largest weight that any of them was given.
        merged = pd.Series(weights).groupby(originals).max().drop(CONSTANT, errors="ignore")
        weights = merged.fillna(1.0).to_numpy()
    if not np.isfinite(weights).all() or weights.max() <= 0:
        raise OptionError(WEIGHTS, " must be finite, and positive for a column that varies.")
    return np.array(weights)


def _as_array(given: Any, all_names: list[str], kept_names: tuple[str, ...]) -> Floats:
    if isinstance(given, pd.DataFrame):
        given = given.rename(index=str, columns=str)
        order = all_names if len(given) == len(all_names) else list(kept_names)
        if not sorted(given.index) == sorted(given.columns) == sorted(order):
            raise OptionError("Label the rows and columns of ", WEIGHTS, f" {listing(order)}.")
        given = given.loc[order, order]
    try:
        weights = np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise OptionError(WEIGHTS, f" must hold numbers: {error}.") from error
    sizes = len(all_names), len(kept_names)
    if weights.shape not in [shape for size in sizes for shape in ((size,), (size, size))]:
        raise OptionError(
            WEIGHTS,
            f" has shape {weights.shape}, but needs a weight, or a row and a column, "
            f"for each of {len(all_names)} columns: {listing(all_names)}.",
        )
    if not np.isfinite(weights).all() or (weights.ndim == 1 and weights.min() < 0):
        raise OptionError(WEIGHTS, " must be finite, and not negative.")
    return weights


def _check_matrix(matrix: Floats) -> None:
    roots = np.sqrt(np.abs(np.diag(matrix)))
    roots = np.where(roots > 0, roots, 1e-150)
    unit = matrix / roots / roots[:, None]
    if not np.allclose(unit, unit.T, rtol=0, atol=1e-8):
        raise OptionError("A matrix of ", WEIGHTS, " must be symmetric.")
    if np.linalg.eigvalsh(unit)[0] < -1e-9:
        raise OptionError(
            "A matrix of ",
            WEIGHTS,
            " must be positive definite or semidefinite, but its "
            f"smallest eigenvalue is {np.linalg.eigvalsh(matrix)[0]:.3g}.",
        )
