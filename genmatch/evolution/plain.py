"""The plain matchings with which every search starts."""

import numpy as np

from genmatch.data.propensity import PROPENSITY
from genmatch.data.redundancy import DEPENDENT
from genmatch.distance.problem import Problem
from genmatch.distance.space import Basis, basis_transform
from genmatch_core.arrays import Floats


def plain_matrices(problem: Problem, basis: Basis, full_matrix: bool) -> list[Floats]:
    """The weights of Mahalanobis, inverse-variance and propensity matching, where expressible."""
    sample, units = problem.sample, problem.constraints.eligible
    n_axes, has_score = len(sample.distance.names), sample.propensity is not None
    only_score = np.diag([float(name == PROPENSITY) for name in sample.distance.names])
    matrices: list[Floats] = [np.eye(n_axes)]
    if has_score and basis == "standardized":
        matrices.append(only_score)
    if not full_matrix:
        return matrices

    def coordinates(of: Basis) -> Floats:
        values = sample.distance.values[units]
        return (values - values.mean(axis=0)) @ basis_transform(values, sample.weights[units], of)

    if basis == "standardized":
        others = [coordinates("mahalanobis")]
    else:
        others = [coordinates("standardized")]
        if has_score:
            others.append(others[0] @ only_score)
    own = coordinates(basis)
    inverse = np.linalg.pinv(own, rcond=np.sqrt(DEPENDENT))
    # No two units differ outside the data's span, so weight there is free, and keeps pruning on.
    unspanned = np.eye(n_axes) - inverse @ own
    factors = [inverse @ other for other in others]
    return matrices + [factor @ factor.T + unspanned @ unspanned.T for factor in factors]
