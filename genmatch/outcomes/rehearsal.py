"""A quick trial of an analysis, so that what must fail does so before a long search."""

from collections.abc import Sized
from dataclasses import replace
from datetime import timedelta
from typing import Unpack

from genmatch.data.expressions import Source
from genmatch.inference.analysis import analyse
from genmatch.inference.groups import Matchings, datasets_of
from genmatch.inference.influence import Sampling
from genmatch.inference.options import AllEstimateKeywords, EstimateOptions
from genmatch.inference.subgroups import By, Subgroups
from genmatch.outcomes.effects import checked_datasets, readers
from genmatch.outcomes.event_study import changes_by_lead
from genmatch.outcomes.follow_up import TimeSources
from genmatch.outcomes.sources import Outcomes, named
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
        follow(datasets_of(matched), TimeSources(time, event, competing, entry), horizon, settings)
    datasets, settings = checked_datasets(matched, settings, by)
    Subgroups.all_of(datasets, by)
    for groups in datasets:
        Sampling.of(groups).require_clusters(groups)
    if outcomes is None or (isinstance(outcomes, Sized) and not len(outcomes)):
        return
    if datasets[0].sample.exact:
        changes_by_lead(datasets, next(iter(named(outcomes).values())), None)
        return
    found = readers(datasets, outcomes, settings)
    if settings.adjustment != "flexible" or settings.method is not None:
        analyse(datasets, found, None, settings)
        return
    errors = []
    for read in found.values():
        try:
            outcome = read(0)
            if (observed := datasets[0].observed(outcome.known)).sizes.all():
                outcome.linearised(observed)
        except DataError as error:
            errors.append(error)
    if len(errors) == len(found):
        raise errors[0]
