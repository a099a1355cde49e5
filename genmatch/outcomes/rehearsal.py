"""A quick trial of an analysis, so that what must fail does so before a long search."""

from collections.abc import Sized
from dataclasses import replace
from datetime import timedelta
from typing import Unpack

from genmatch.data.expressions import Source
from genmatch.inference.analysis import analyse
from genmatch.inference.groups import Matchings, at_index_dates
from genmatch.inference.influence import Sampling
from genmatch.inference.options import AllEstimateKeywords, EstimateOptions
from genmatch.inference.outcome import Outcomes, named
from genmatch.inference.subgroups import By, splits_of
from genmatch.outcomes.effects import checked_datasets, readers
from genmatch.outcomes.event_study import Changes
from genmatch.outcomes.follow_up import TimeSources
from genmatch.outcomes.time_to_event import follow
from genmatch_core.errors import DataError


def rehearse(
    matched: Matchings,
    outcomes: Outcomes = None,
    by: By = None,
    time: Source = None,
    event: Source = None,
    horizon: float | timedelta | None = None,
    competing: Source = None,
    entry: Source = None,
    **options: Unpack[AllEstimateKeywords],
) -> None:
    """Raise what `effects` and `survival` would, without the flexible model or most subsamples."""
    settings = EstimateOptions(**options)
    if settings.method == "subsampling":
        settings = replace(settings, n_subsamples=2)
    if event is not None:
        follow(matched, TimeSources(time, event, competing, entry), horizon, settings)
    datasets, settings = checked_datasets(matched, settings, by)
    splits_of(datasets, by)
    for groups in datasets:
        Sampling.of(groups).require_clusters(groups)
    if outcomes is None or (isinstance(outcomes, Sized) and not len(outcomes)):
        return
    if datasets[0].sample.exact:
        Changes(datasets[0], *named(outcomes).values())
        return
    found = readers(datasets[0].sample, outcomes, settings)
    if settings.adjustment != "flexible" or settings.method is not None:
        analyse(datasets, found, None, settings)
        return
    errors, groups = [], at_index_dates(datasets[0])
    for read in found.values():
        try:
            outcome = read(groups)
            if (observed := groups.observed(outcome.known)).sizes.all():
                outcome.linearised(observed)
        except DataError as error:
            errors.append(error)
    if len(errors) == len(found):
        raise errors[0]
