"""What compare and the command may use besides the public names. It can change in any release."""

from frontier.computing import MeasureKeywords
from frontier.curve import Sizes
from frontier.distance.geometry import Geometry
from frontier.family import Form, Point
from frontier.measures.covariates import StandardisedDifferences
from frontier.measures.registry import (
    PER_COVARIATE,
    REGISTERED,
    MeasureLike,
    frontier_of,
    is_p_value,
    resolve,
)
from frontier.plots import plot_effects
from frontier.problem import FrontierProblem, budget_for
