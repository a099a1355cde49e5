"""`genmatch run`."""

import warnings
from dataclasses import MISSING, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import genmatch
from compare.toolkit import Analysis, Question, searches_of
from genmatch import Arms, Design, MatchOptions, Sample
from genmatch.toolkit.analysis import (
    first_options,
    groups_of,
    in_imputation,
    outcome_values,
    rehearse,
    require_unclustered,
    rosenbaum_bounds,
)
from genmatch.toolkit.data import require_whole_pool
from genmatch.toolkit.designs import (
    Nearest,
    design_named,
    match_options,
    plain_match,
    require_stretch,
    will_spread,
)
from genmatch_cli import values
from genmatch_cli.arguments import Run
from genmatch_cli.commands.rebuild import reading_record
from genmatch_cli.commands.results import RUN_FILES, idle_files, load_groups, question_of, run_page
from genmatch_cli.delivery import deliver
from genmatch_cli.files.exports import row_files
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.matchings import read_distances
from genmatch_cli.first_run import compiling_ahead
from genmatch_cli.options import ArmOptions
from genmatch_cli.terminal import Printer, announce, wants_progress
from genmatch_core.errors import ConcernWarning, DataError, Option, OptionError, listing, warn
from genmatch_core.options import require_count
from genmatch_core.storage import Json

METRIC = ("basis", "metric_weights")
# The options that cannot go with each of these.
CLASHES = {
    "arms": ("gammas", "checkpoint", "estimand", "unit", "onset"),
    "imputation": ("gammas", "checkpoint"),
    "shortlist": ("example", "arms", "imputation", "unit", "onset", "missing_codes", "distance"),
    "unit": ("gammas", "onset", "event", "entry"),
    "onset": ("gammas", "treatment", "treated", "formula"),
}
NEEDS = {
    "focal": "arms",
    "scheduler": "shortlist",
    "unit": "time",
    "onset": "time",
    "lags": "unit",
    "censor_at_onset": "onset",
}


@compiling_ahead()
def main(args: Run) -> None:
    given, seed, levels, output = args.given, args.seed, args.levels, args.output
    _refuse_clashes(given, levels)
    kind = design_named(args.plan.design)
    require_count("seed", seed, least=0)
    options = values.keywords(given, args.plan, args.constraints, args.search, args.single_search)
    options.pop("design", None)
    refines = kind.is_searched if args.refine is None else args.refine
    for name in ("spread", "max_stretch"):
        if name in given and not refines:
            raise OptionError(Option(name), " needs ", Option("refine", True), ".")
    require_stretch(args.max_stretch)
    if "distance" in options:
        options["distance"] = pd.DataFrame()  # It is read once the data's ids are known.
    # A search refines on the measure that it optimised.
    measure = options.pop("fitness", None) if refines and not kind.is_searched else None
    design = None if kind.is_searched else _design(kind, options, seed)
    if design is None:
        _refuse_others(kind, [name for name in options if name in vars(args.plan)])
    rules = design.options if design else match_options(options)
    spread = will_spread(args.spread, rules, rules.replace, is_count_given="n_matches" in given)
    effect_options = values.effect_keywords(given, args.inference, seed)
    bias_levels = values.numbers(args.gammas, "gammas")
    if bias_levels and ((rules.replace and not kind.has_sets) or not min(bias_levels) >= 1):
        raise OptionError(
            Option("gammas"), " must be at least 1, and need disjoint sets: pass ",
            Option("replace", False), " or ", Option("design", "optimal"), ".",
        )  # fmt: skip
    study, datasets = load_groups(
        replace(args.source, treated=levels.focal) if levels.arms else args.source,
        options | {"estimand": rules.estimand}, levels.arms, tables=args.tables, asked=args.asked,
        scheduler=args.scheduler,
    )  # fmt: skip
    require_whole_pool(study.sample, rules.estimand)
    if design is not None and args.plan.distance is not None:
        design = replace(design, distance=read_distances(args.plan.distance, study))  # type: ignore[call-arg]
    question = question_of(study, effect_options, bias_levels)
    idle = idle_files(study, question, levels.arms)
    inputs = args.source.path, args.plan.weights_from, args.plan.distance
    folder = Folder(output, RUN_FILES, *inputs, idle=idle)
    if bias_levels:
        values.require_outcome(study.outcome, ["gammas"])
        require_unclustered(study.sample)
    question.require_needs(study.sample)
    if design is None:
        check_question(datasets[0], question, options | {"seed": seed})

    def match_and_refine(groups: Sample | Arms) -> tuple[Any, Any]:
        if design is None:
            search = groups.search if isinstance(groups, Arms) else partial(genmatch.search, groups)
            result: Any = search(seed=seed, progress=wants_progress(output), **options)
        else:
            announce("Matching", output)
            result = _applied(design, groups)
            # This refuses the options that cannot act on it.
            rehearse(result, question.settings)
        if _is_interrupted(result) and study.later:
            raise KeyboardInterrupt
        if refines and not _is_interrupted(result):
            announce("Refining the matching", output)
            try:
                return result, genmatch.refine(
                    result, measure, spread=spread, max_stretch=args.max_stretch
                )
            except DataError as error:
                if design is not None:
                    raise
                warn("The search's matching is left unrefined. ", error)
        return result, result

    stages = []
    for position, groups in enumerate(datasets):
        # Refining may remove a search's concerns. The delivered matching's are shown later.
        quietly = warnings.catch_warnings(action="ignore", category=ConcernWarning)
        with in_imputation(position, len(datasets)), quietly:
            stages.append(match_and_refine(groups))
    (first, *_), results = zip(*stages, strict=True)
    is_hurried = _is_interrupted(first)
    analysis = Analysis(
        results, question, study.extra, first, is_hurried=is_hurried, is_scored=args.score
    )
    printer = Printer(output, is_brief=not args.verbose)
    page = run_page(study, analysis, folder, printer)
    deliver(page, printer, folder, partial(row_files, study, analysis.matchings), "run.json")


def _refuse_clashes(given: list[str], levels: ArmOptions) -> None:
    for name, needed in NEEDS.items():
        if name in given and needed not in given:
            raise OptionError(Option(name), " needs ", Option(needed), ".")
    if levels.arms and "treated" in given:
        way_out = " Name the target arm with ", Option("focal"), "."
        raise OptionError(Option("treated"), " is for two groups.", *way_out)
    for option, names in CLASHES.items():
        for name in names:
            if option in given and name in given:
                raise OptionError(Option(name), " does not apply to ", Option(option), ".")


def _is_interrupted(result: Any) -> bool:
    return any(search.stop_reason == "interrupted" for search in searches_of(result).values())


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
    fixed = {name: one for name, one in vars(design.options).items() if one != usual.get(name)}
    others = [name for name in options if name not in own]
    _refuse_others(kind, [name for name in others if options[name] != fixed.get(name, MISSING)])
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


def _applied(design: Design, groups: Sample | Arms) -> Any:
    return groups.apply(design) if isinstance(groups, Arms) else design.apply(groups)


def check_question(groups: Sample | Arms, question: Question, options: Json) -> None:
    """Try it on a plain matching, so that what must fail does so before a long search."""
    if not question.outcomes and question.event is None:
        return
    n_missing = 0
    with warnings.catch_warnings(action="ignore"):
        rules = match_options(options)
        plain = (
            groups.apply(Nearest(**vars(rules)))
            if isinstance(groups, Arms)
            else plain_match(groups, rules)
        )
        if question.outcome is not None:
            kept = groups_of(plain)
            outcome = outcome_values(kept, question.outcome, kept.target > 0)
            n_missing = np.isnan(outcome[~kept.focal]).sum()
        rehearse(plain, question.settings, question.outcomes, question.subgroups, **question.times)
        if question.gammas and not n_missing:
            rosenbaum_bounds(plain, question.outcome, question.gammas)
    if n_missing:
        warn(
            f"The outcome {question.outcome!r} is missing for {n_missing:,} possible matches. If "
            "the search uses any of them, there will be a matching but no effect."
        )
