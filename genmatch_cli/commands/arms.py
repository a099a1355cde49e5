"""`genmatch run --arms`, and `genmatch rebuild` on its record."""

import warnings
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial

import pandas as pd

import genmatch
from compare.toolkit import (
    ESTIMATE_OPTIONS,
    ArmsAnalysis,
    arms_page,
    effect_tables,
    opening,
    refuse_for_arms,
    render,
)
from genmatch import Arms, Sample, to_latex, to_markdown
from genmatch.toolkit import (
    EstimateOptions,
    arms_for_print,
    first_options,
    match_options,
    require_stretch,
)
from genmatch_cli import values
from genmatch_cli.commands.results import ARM_FILES, RUN_FILES, idle_files, input_facts, score_facts
from genmatch_cli.files.exports import MOST_TIED_PAIRS, as_csv, matched_rows
from genmatch_cli.files.folder import Files, Folder
from genmatch_cli.files.legacy import legacy_of
from genmatch_cli.files.study import Study, load
from genmatch_cli.options import (
    ArmOptions,
    DataOptions,
    OutcomeOptions,
    OutputOptions,
    TableOptions,
)
from genmatch_cli.terminal import Printer, announce, as_advised, as_json, records, wants_progress
from genmatch_core.errors import DataError, Option, OptionError, warn
from genmatch_core.options import require_count
from genmatch_core.storage import Json

# Beside the rules for pairs, each design's own options.
OWN_OPTIONS = {
    "nearest": ("basis", "metric_weights", "tie_tolerance"),
    "genetic": (
        "fitness", "basis", "full_matrix", "tie_tolerance", "population", "max_evaluations",
        "stall", "time_limit", "restarts", "n_jobs", "device",
    ),
}  # fmt: skip


def run(
    source: DataOptions,
    levels: ArmOptions,
    options: Json,
    tables: TableOptions,
    output: OutputOptions,
) -> None:
    """`options` holds every other option that was given, as the library takes it."""
    if not levels.arms:
        raise OptionError(Option("focal"), " needs ", Option("arms"), ".")
    design, seed = options.pop("design", "genetic"), options.pop("seed", 0)
    if design not in OWN_OPTIONS:
        raise OptionError(
            Option("arms"), " takes ", Option("design", "genetic"), " or ",
            Option("design", "nearest"), ".",
        )  # fmt: skip
    require_count("seed", seed, least=0)
    refines = options.pop("refine", design == "genetic")
    refining = {"max_stretch": options.pop("max_stretch")} if "max_stretch" in options else {}
    if refining and not refines:
        raise OptionError(Option("max_stretch"), " needs ", Option("refine", True), ".")
    require_stretch(refining.get("max_stretch", 1))
    if refines and design == "nearest":
        refining["fitness"] = options.pop("fitness", None)
    effect_options = {name: options.pop(name) for name in ESTIMATE_OPTIONS if name in options}
    known = {*vars(match_options({})), *OWN_OPTIONS[design]}
    for name in options:
        if name not in known and any(name in own for own in OWN_OPTIONS.values()):
            raise OptionError(Option(name), " does not apply to ", Option("design", design), ".")
    refuse_for_arms([name for name in options if name not in known])
    if source.treated is not None:
        raise OptionError(
            Option("treated"), " is for two groups. Name the target arm with ", Option("focal"), "."
        )
    study, arms = _load(replace(source, treated=levels.focal), options, tables)
    folder = Folder(output, RUN_FILES, source.path, idle=idle_files(study, has_arms=True))
    values.require_outcome(study.outcome, effect_options)

    if design == "genetic":
        _check_effects(arms, study.outcome, options, effect_options)
        matched = arms.search(seed=seed, progress=wants_progress(output), **options)
    else:
        announce("Matching", output)
        matched = arms.match(seed=seed, **options)
    hurry = any(search.stop_reason == "interrupted" for search in matched.searches.values())
    if refines and not hurry:
        announce("Refining the matching", output)
        try:
            matched = matched.refine(**refining)
        except DataError as error:
            if design != "genetic":
                raise
            warn("The searches' matchings are left unrefined. ", error)
    analysis = ArmsAnalysis(matched, study.outcome, effect_options, study.extra)
    present(study, analysis, folder, output, hurry=hurry)


def rebuilt(
    stored: Json, source: DataOptions, may_evaluate: bool
) -> tuple[Study, Callable[[Folder, OutputOptions], None]]:
    """The study of a record, and what presents its matched arms."""
    tables = TableOptions(stored["input"]["labels"], stored["input"]["extra"])
    study, arms = _load(
        source, first_options(stored["matches"][0]), tables, may_evaluate, legacy_of(stored)
    )
    matched = genmatch.rebuild(stored, arms)
    # A damaged history would otherwise surface only when the new record is made.
    genmatch.record(matched)
    options = EstimateOptions(**stored["estimate_options"])
    analysis = ArmsAnalysis(matched, study.outcome, _in_full(options), study.extra)
    return study, partial(present, study, analysis)


def _load(
    source: DataOptions,
    design: Json,
    tables: TableOptions,
    may_evaluate: bool = True,
    legacy: int | None = None,
) -> tuple[Study, Arms]:
    """The study and its arms. The focal level is in `treated`, and so may be a label or a code."""
    made: list[Arms] = []

    def make(
        data: pd.DataFrame,
        treatment: Hashable,
        covariates: Iterable[Hashable],
        treated: str | None,
        **options: object,
    ) -> Sample:
        # A file may label values that no row has.
        if isinstance(data[treatment].dtype, pd.CategoricalDtype):
            data[treatment] = data[treatment].cat.remove_unused_categories()
        made.append(Arms(data, treatment, covariates, focal=treated, **options))  # type: ignore[arg-type]
        return made[0]._whole

    study = load(
        source,
        design,
        (),
        may_evaluate,
        legacy=legacy,
        tables=tables,
        asked=OutcomeOptions(),
        make=make,
    )
    if study.outcomes and study.outcome is None:
        raise OptionError("With ", Option("arms"), ", ", Option("outcome"), " takes one column.")
    return study, made[0]


def _check_effects(arms: Arms, outcome: str | None, options: Json, effect_options: Json) -> None:
    """Estimate after a plain matching, so that what must fail does so before a long search."""
    if outcome is not None:
        rules = {name: value for name, value in options.items() if name in vars(match_options({}))}
        quick: Json = effect_options | {"bias_adjust": False}
        with warnings.catch_warnings(action="ignore"):
            arms.match(**rules).estimate(outcome, **quick)


def present(
    study: Study, analysis: ArmsAnalysis, folder: Folder, output: OutputOptions, hurry: bool = False
) -> None:
    """Show the analysis, and write it with its record, whichever of its steps fail."""
    matched, printer = analysis.matched, Printer(output)
    summary = {
        **genmatch.record(matched),
        "input": input_facts(study, folder),
        "estimate_options": _in_full(EstimateOptions(**analysis.estimate_options)),
        "gammas": [],
        "estimand": matched.estimand,
        "notices": matched.notices,
        "warnings": (),
        **dict.fromkeys(("flow", "balance", "scores", "effects")),
    }
    files: Files = {}
    with printer.attempt("describe the matching"):
        summary |= _describe(analysis, printer)
    if not hurry:
        announce("Scoring the matching", output)
        with printer.attempt("score the matching"):
            title = "Against the frontier: each arm's best balance at the same size"
            printer.table(title, analysis.beside_frontier)
            for advice in analysis.verdict:
                printer.say(advice)
            summary["scores"] = [
                {"arm": level, **score_facts(analysis.score[level]), "advice": advice}
                for level, advice in analysis.score.advice.items()
            ]
    with printer.attempt("estimate the effects"):
        if (effects := analysis.effects) is not None:
            contrasts, means = effect_tables(effects)
            printer.table("Effects", contrasts)
            printer.say(effects.description)
            printer.table("The target's mean under each arm", means)
            covariance = effects.covariance.set_axis(
                [f"{arm} versus {versus}" for arm, versus in effects.table.index], axis=1
            )
            tables = effects.table, effects.means, covariance
            files |= dict(zip(ARM_FILES, map(as_csv, tables), strict=True))
            summary["effects"] = vars(effects) | {
                "table": records(effects.table),
                "means": records(effects.means),
                "covariance": covariance.to_numpy(),
            }
    done = {"scored": bool(summary["scores"]), "estimated": bool(summary["effects"])}
    with printer.attempt("sum up the results"):
        _describe_searches(analysis, printer)
        concerns = (
            *summary["warnings"],
            *(effects.concerns if done["estimated"] and effects else ()),
        )
        printer.open_with(opening(analysis, **done), concerns)
    for concern in summary["warnings"]:
        warn(concern)
    if folder.path is not None:
        with printer.attempt("draw the report"):
            files["report.html"] = render(arms_page(analysis, **done), as_advised)
    summary["failed"] = list(printer.failures)
    folder.save(printer, lambda: _files(study, analysis) | files | {"run.json": as_json(summary)})
    printer.finish(summary)


def _in_full(options: EstimateOptions) -> Json:
    spelled = vars(options) | {"bias_adjust": options.spelled_adjustment}
    return {name: spelled[name] for name in ESTIMATE_OPTIONS}


def _describe_searches(analysis: ArmsAnalysis, printer: Printer) -> None:
    if searches := analysis.matched.searches:
        printer.heading("Searches")
    for level, search in searches.items():
        printer.say(
            f"Genetic search for the arm {level} on {search.fitness_name}: "
            f"{search.n_evaluations:,} candidates; it stopped {search.stopped}."
        )


def _describe(analysis: ArmsAnalysis, printer: Printer) -> Json:
    matched = analysis.matched
    printer.table(f"Sample ({matched.estimand}; the target is {matched.arms.target})", matched.flow)
    printer.table("Balance of each arm against the target", arms_for_print(analysis.balance))
    return {
        "flow": matched.flow,
        "balance": records(analysis.balance),
        "warnings": analysis.concerns,
    }


def _files(study: Study, analysis: ArmsAnalysis) -> Files:
    matched, balance = analysis.matched, analysis.balance
    files: Files = {
        "matched.csv": matched_rows(study, {"weight": matched.weights}),
        "dropped.csv": as_csv(matched.dropped),
        "balance.csv": as_csv(balance),
        "balance.tex": to_latex(arms_for_print(balance)),
        "balance.md": to_markdown(arms_for_print(balance)),
    }
    pairings = [one.pairing for one in matched.matches.values() if one.pairing is not None]
    n_pairs = sum(pairing.n_pairs for pairing in pairings)
    n_links = sum(len(pairing.seekers) for pairing in pairings)
    if n_pairs > max(MOST_TIED_PAIRS, 2 * n_links):
        warn(f"Ties make {n_pairs:,} pairs, so pairs.csv is left out. matched.csv has the weights.")
        return files
    return files | {"pairs.csv": as_csv(matched.pairs, index=False)}
