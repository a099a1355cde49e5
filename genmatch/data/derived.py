"""Samples that are made from another without checking and encoding its data again."""

from copy import copy

import pandas as pd

from genmatch.data.conventions import Conventions
from genmatch.data.sample import Sample


def under(sample: Sample, conventions: Conventions) -> Sample:
    """The same sample, to be matched under these conventions."""
    if conventions != sample.conventions:
        sample = copy(sample)
        sample._set(conventions=conventions)
    return sample


def with_data(sample: Sample, data: pd.DataFrame) -> Sample:
    """The same units, in other data with the same rows, such as those before a column was recoded."""
    sample = copy(sample)
    sample._set(_data=data)
    return sample
