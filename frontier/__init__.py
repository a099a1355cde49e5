"""Balance-sample size frontiers: the best balance possible at each size, with proven bounds."""

from frontier.computing import compute, overlap
from frontier.curve import Curve
from frontier.measures import NAMES as MEASURES

__all__ = ["MEASURES", "Curve", "compute", "overlap"]
