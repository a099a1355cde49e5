"""Balance-sample size frontiers: the best balance possible at each size, with proven bounds."""

# ruff: noqa: E402
from genmatch_core.shadowing import require_own

require_own("fitness")

from frontier.computing import compute, overlap
from frontier.curve import Curve
from frontier.measures import NAMES as MEASURES

__all__ = ["MEASURES", "Curve", "compute", "overlap"]
