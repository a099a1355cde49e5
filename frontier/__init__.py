"""Balance-sample size frontiers: the best balance possible at each size, with proven bounds."""

# ruff: noqa: E402
from genmatch_core.shadowing import require_own

require_own("fitness")

from frontier.computing import compute, overlap
from frontier.curve import Curve
from frontier.designs.cardinality import largest
from frontier.designs.weights import best
from frontier.measures.measure import FrontierMeasure
from frontier.measures.registry import REGISTERED, register_measure

__all__ = [
    "MEASURES",
    "Curve",
    "FrontierMeasure",
    "best",
    "compute",
    "largest",
    "overlap",
    "register_measure",
]

MEASURES: tuple[str, ...]


def __getattr__(name: str) -> tuple[str, ...]:
    """`MEASURES` is read afresh, so that it names the measures registered since the import."""
    if name != "MEASURES":
        raise AttributeError(f"module 'frontier' has no attribute {name!r}")
    return tuple(REGISTERED)
