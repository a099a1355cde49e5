"""Metrics, neighbour indexes and assignment solvers."""

from genmatch.distance.across import AcrossGroups
from genmatch.distance.assignment.all_pairs import pairs_among_all
from genmatch.distance.assignment.pairs import least_pairs
from genmatch.distance.assignment.sides import Neighbours
from genmatch.distance.assignment.transport import transport
from genmatch.distance.constraints import on_support
from genmatch.distance.metric import Metric, with_weights
from genmatch.distance.neighbours.index import Index, Points
from genmatch.distance.neighbours.links import PARTNER, SEEKER
from genmatch.distance.neighbours.metrics import RELATIVE_TIE
from genmatch.distance.problem import Problem, axis_order
from genmatch.distance.space import Basis, Space, inverse_root
from genmatch.distance.stopping import OutOfTimeError, never, stoppable
from genmatch.distance.table import (
    OwnDistance,
    Supplied,
    Tabulated,
    entries,
    least_in_rows,
    typical,
)
from genmatch.refinement.shares import sum_rows
from genmatch.refinement.spreading import near_links
