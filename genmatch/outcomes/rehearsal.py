"""A quick trial of an analysis, so that what must fail does so before a long search."""

from dataclasses import replace
from typing import Any

from genmatch.inference.analysis import analyse
from genmatch.inference.groups import Matchings
from genmatch.inference.influence import Sampling
from genmatch.inference.options import EstimateOptions
from genmatch.inference.outcome import Outcomes, named
from genmatch.inference.subgroups import By, splits_of
from genmatch.outcomes.effects import checked_datasets, readers
from genmatch.outcomes.event_study import Changes
from genmatch.outcomes.time_to_event import follow


def rehearse(
    matched: Matchings,
    options: EstimateOptions,
    outcomes: Outcomes = None,
    by: By = None,
    **times: Any,
) -> None:
    """Raise what `effects` and `survival` would, without the flexible model or most subsamples."""
    if options.method == "subsampling":
        options = replace(options, n_subsamples=2)
    if times.get("event") is not None:
        follow(matched, options, **times)
    datasets, options = checked_datasets(matched, options, by)
    splits_of(datasets, by)
    for groups in datasets:
        Sampling.of(groups).require_clusters(groups)
    if options.adjustment == "flexible" and options.method is None:
        options = replace(options, bias_adjust=False)
    if outcomes and datasets[0].sample.exact:
        Changes(datasets[0], *named(outcomes).values())
    elif outcomes:
        analyse(datasets, readers(datasets[0].sample, outcomes, options), None, options)
