"""Scoring matchings against the frontier, comparing balance measures, simulation and reports."""

# ruff: noqa: E402
from genmatch_core.shadowing import require_own

require_own("fitness", "frontier")

from compare.arms_score import ArmsScore
from compare.comparison import Comparison, measures
from compare.front_score import FrontScore
from compare.reporting.page import report
from compare.scoring import Score, score
from compare.simulation.designs import Draw, Frolich, Multivariate, Planted
from compare.simulation.results import Simulation
from compare.simulation.study import simulate

__all__ = [
    "ArmsScore",
    "Comparison",
    "Draw",
    "Frolich",
    "FrontScore",
    "Multivariate",
    "Planted",
    "Score",
    "Simulation",
    "measures",
    "report",
    "score",
    "simulate",
]
