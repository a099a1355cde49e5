"""Samples that are made from another without checking and encoding its data again."""

from copy import copy

from genmatch.data.conventions import Conventions
from genmatch.data.sample import Sample


def under(sample: Sample, conventions: Conventions) -> Sample:
    """The same sample, to be matched under these conventions."""
    if conventions != sample.conventions:
        sample = copy(sample)
        sample._set(conventions=conventions)
    return sample
