"""`genmatch run`."""

import warnings
from dataclasses import MISSING, fields
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import typer

import genmatch
from compare.toolkit import Analysis, require_needs
from genmatch import Design, Match, MatchOptions, Sample, SearchResult
from genmatch.toolkit import (
    EstimateOptions,
    Genetic,
    as_match,
    check_outcome,
    design_named,
    first_options,
    in_imputation,
    match_options,
    outcome_values,
    rehearse,
    require_stretch,
    require_unclustered,
)
from genmatch_cli import values
from genmatch_cli.commands import arms
from genmatch_cli.commands.outcomes import check_further, further_of
from genmatch_cli.commands.rebuild import reading_record
from genmatch_cli.commands.results import RUN_FILES, idle_files, present
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.study import Study, load
from genmatch_cli.invocation import given_in
from genmatch_cli.options import (
    ArmOptions,
    DataOptions,
    DesignOptions,
    EffectOptions,
    MatchingOptions,
    Names,
    OutcomeOptions,
    OutputOptions,
    SearchOptions,
    SingleSearchOptions,
    TableOptions,
)
from genmatch_cli.terminal import announce, wants_progress
from genmatch_core.errors import ConcernWarning, DataError, Option, OptionError, listing, warn
from genmatch_core.options import require_count
from genmatch_core.storage import Json

METRIC = ("basis", "metric_weights")


class Found(NamedTuple):
    """One data set's matching. `hurry` says that the user interrupted it."""

    result: Match | SearchResult
    refined: Match | None
    hurry: bool


def main(
    context: typer.Context,
    source: DataOptions,
    plan: DesignOptions,
    constraints: MatchingOptions,
    search: SearchOptions,
    single_search: SingleSearchOptions,
    inference: EffectOptions,
    asked: OutcomeOptions,
    levels: ArmOptions,
    tables: TableOptions,
    output: OutputOptions,
    seed: int,
    gammas: Names,
    refine: bool | None,
    max_stretch: float,
) -> None:
    given = given_in(context)
    if levels.arms or levels.focal is not None:
        rest = SimpleNamespace(seed=seed, gammas=gammas, refine=refine, max_stretch=max_stretch)
        groups = plan, constraints, search, single_search, inference, asked, rest
        return arms.run(source, levels, values.keywords(given, *groups), tables, output)
    kind = design_named(plan.design)
    require_count("seed", seed, least=0)
    options = values.keywords(given, plan, constraints, search, single_search)
    options.pop("design", None)
    refines = kind is Genetic if refine is None else refine
    if "max_stretch" in given and not refines:
        raise OptionError(Option("max_stretch"), " needs ", Option("refine", True), ".")
    require_stretch(max_stretch)
    # A search refines on the measure that it optimised.
    measure = options.pop("fitness", None) if refines and kind is not Genetic else None
    design = None if kind is Genetic else _design(kind, options, seed)
    if design is None:
        _refuse_others(kind, [name for name in options if name in vars(plan)])
    rules = design.options if design else match_options(options)
    effect_options = values.effect_keywords(given, inference, seed)
    bias_levels = values.numbers(gammas, "gammas")
    if bias_levels and (rules.replace or rules.n_matches > 1 or not min(bias_levels) >= 1):
        raise OptionError(
            Option("gammas"), " must be at least 1, and need disjoint 1:1 pairs: pass ",
            Option("replace", False), " or ", Option("design", "optimal"), ".",
        )  # fmt: skip
    for name, value in (("gammas", bias_levels), ("checkpoint", single_search.checkpoint)):
        if value and asked.imputation is not None:
            raise OptionError(Option(name), " does not apply with ", Option("imputation"), ".")
    study = load(source, options | {"estimand": rules.estimand}, tables=tables, asked=asked)
    idle = idle_files(study, bias_levels)
    folder = Folder(output, RUN_FILES, source.path, plan.weights_from, idle=idle)
    values.require_outcome(study.outcome, ["gammas"] if bias_levels else [])
    if bias_levels:
        require_unclustered(study.sample)
    require_needs(vars(asked) | {"outcome": study.options.outcome}, effect_options)
    if design is None:
        check_effect(study, options | {"seed": seed}, effect_options, bias_levels)
        check_further(study, options | {"seed": seed}, effect_options)

    def matching_of(sample: Sample) -> Found:
        # Refining may remove the search's concerns, so only the delivered matching's are shown.
        with warnings.catch_warnings(action="ignore", category=ConcernWarning):
            found = matched_and_refined(sample)
        if design is None:
            for concern in (found.refined or as_match(found.result)).concerns:
                warn(concern)
        return found

    def matched_and_refined(sample: Sample) -> Found:
        found: Match | SearchResult
        if design is None:
            found = genmatch.search(sample, seed=seed, progress=wants_progress(output), **options)
        else:
            announce("Matching", output)
            found = design.apply(sample)
            _refuse_idle(found, effect_options)
        hurry = isinstance(found, SearchResult) and found.stop_reason == "interrupted"
        if hurry or not refines:
            return Found(found, None, hurry)
        announce("Refining the matching", output)
        try:
            return Found(found, genmatch.refine(found, measure, max_stretch=max_stretch), False)
        except DataError as error:
            if design is not None:
                raise
            warn("The search's matching is left unrefined. ", error)
            return Found(found, None, False)

    results: list[Found] = []
    for position, one in enumerate((study, *study.later)):
        with in_imputation(position, 1 + len(study.later)):
            results.append(matching_of(one.sample))
        if results[-1].hurry and study.later:
            raise KeyboardInterrupt
    found, refined, hurry = results[0]
    matchings = [one.refined or as_match(one.result) for one in results]
    further = further_of(study, matchings, effect_options)
    analysis = Analysis(found, study.outcome, effect_options, refined, study.extra, further)  # type: ignore[arg-type]
    present(study, analysis, bias_levels, folder, output, hurry=hurry)


def _design(kind: type[Design], given: Json, seed: int) -> Design:
    """A design with the options that are its fields. Others must only repeat what it does anyway."""
    own = {field.name: field for field in fields(kind) if field.init}
    options = dict(given)
    if (path := options.pop("weights_from", None)) is not None:
        if not own.keys() >= set(METRIC):
            _refuse_others(kind, ["weights_from"])
        options |= _learned(path, options)
    if "measure" in own and "measure" not in options and "fitness" in options:
        options["measure"] = options.pop("fitness")
    if "seed" in own:
        options["seed"] = seed
    if lacking := [
        name
        for name, field in own.items()
        if name not in options and field.default is field.default_factory is MISSING
    ]:
        raise OptionError(
            Option("design", kind.name), f" needs {listing(lacking)}, which was not given. Where "
            "the command has no such option, apply the design from Python.",
        )  # fmt: skip
    design = kind(**{name: value for name, value in options.items() if name in own})
    usual = vars(MatchOptions())
    fixed = {
        name: value for name, value in vars(design.options).items() if value != usual.get(name)
    }
    _refuse_others(
        kind,
        [name for name in options if name not in own and options[name] != fixed.get(name, MISSING)],
    )
    return design


def _refuse_others(kind: type[Design], names: list[str]) -> None:
    if names:
        raise OptionError(Option(names[0]), " does not apply to ", Option("design", kind.name), ".")


def _learned(path: Path, options: Json) -> Json:
    if clashes := [name for name in METRIC if name in options]:
        raise OptionError(Option("weights_from"), " takes the place of ", Option(clashes[0]), ".")
    with reading_record(path) as stored:
        if "basis" not in (learned := first_options(stored)):
            raise OptionError(Option("weights_from", path), " records no metric weights.")
        return {name: learned[name] for name in METRIC}


def check_effect(study: Study, options: Json, effect_options: Json, gammas: list[float]) -> None:
    """Estimate after a plain matching, so that what must fail does so before a long search."""
    if study.outcome is None:
        return
    sample = study.sample
    with warnings.catch_warnings(action="ignore"):
        plain = genmatch.match(sample, **vars(match_options(options)))
        _refuse_idle(plain, effect_options)
        focal = sample.to_balance(plain.requested_estimand).focal
        outcome_values(plain, study.outcome, focal & (plain.unit_weights > 0))
        n_gaps = np.isnan(check_outcome(sample, study.outcome, ()))[~focal].sum()
        if not n_gaps:
            rehearse(plain, study.outcome, **effect_options)
            if gammas:
                genmatch.sensitivity(plain, study.outcome, gammas=gammas)
    if n_gaps:
        warn(
            f"The outcome {study.outcome!r} is missing for {n_gaps:,} possible matches. If the "
            "search uses any of them, there will be a matching but no effect."
        )


def _refuse_idle(matched: Match, effect_options: Json) -> None:
    for name, needed in EstimateOptions(**effect_options).idle(matched).items():
        raise OptionError(
            Option(name), " cannot act on this estimate. Leave it out, or pass ", needed, "."
        )
