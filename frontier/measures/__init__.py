"""The measures that have a frontier."""

from frontier.measures.registry import PER_COVARIATE

__all__ = ["PER_COVARIATE"]
