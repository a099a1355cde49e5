"""A run's several outcomes, subgroups and survival: checking, printing and saving them."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict

import genmatch
from compare.toolkit import Further
from genmatch import Effect, Match
from genmatch.toolkit import match_options
from genmatch_cli.files.exports import as_csv, as_png
from genmatch_cli.files.folder import Files
from genmatch_cli.files.study import Study
from genmatch_cli.terminal import Printer, records
from genmatch_core.errors import warn
from genmatch_core.storage import Json

OUTCOME_FILES = (
    "effects.csv",
    "subgroups.csv",
    "subgroup_balance.csv",
    "survival.csv",
    "curves.csv",
    "survival.png",
)
TABLES = ("effects", "subgroups", "subgroup_balance")


def further_of(study: Study, matchings: Sequence[Match], effect_options: Json) -> Further:
    asked = study.asked
    return Further(
        matchings=tuple(matchings),
        outcomes={name: name for name in study.outcomes},
        has_single=study.outcome is not None,
        by=asked.by,
        time=asked.time,
        event=asked.event,
        horizon=asked.horizon,
        options=effect_options,  # type: ignore[arg-type]
    )


def check_further(study: Study, options: Json, effect_options: Json) -> None:
    """Try them on a plain matching, so that what must fail does so before a long search."""
    if study.asked.by is study.asked.time is None and (study.outcome or not study.outcomes):
        return
    quick: Json = {"n_subsamples": 2} if effect_options.get("method") == "subsampling" else {}
    with warnings.catch_warnings(action="ignore"):
        plain = genmatch.match(study.sample, **vars(match_options(options)))
        further = further_of(study, [plain], effect_options | quick | {"bias_adjust": False})
        for finding in ("effects", "subgroups", "survival"):
            getattr(further, finding)


def effect_facts(effect: Effect) -> Json:
    return {**asdict(effect), "ci": effect.ci, "p_value": effect.p_value}


def present_further(further: Further, printer: Printer, summary: Json, files: Files) -> None:
    """Print each finding, and add it to the record and the files, whichever of them fail."""
    with printer.attempt("estimate the outcomes' effects"):
        for title, shown in further.printed_effects().items():
            printer.table(title, shown)
        for name in TABLES:
            if (table := getattr(further, name)) is not None:
                summary[name], files[f"{name}.csv"] = records(table), as_csv(table)
        summary["outcome_warnings"] = further.notes
    with printer.attempt("compare the times to event"):
        if (lives := further.survival) is not None:
            printer.table(
                f"Time to event: {lives.hazard_ratio.outcome}, with a horizon of {lives.horizon:g} "
                f"in {lives.time}",
                further.printed_survival(lives),
            )
            for concern in lives.concerns:
                warn(concern)
            effects = ("hazard_ratio", "risk_difference", "rmst_difference")
            summary["survival"] = {"horizon": lives.horizon} | {
                name: effect_facts(getattr(lives, name)) for name in effects
            }


def survival_files(further: Further, summary: Json) -> Files:
    if not summary["survival"] or (lives := further.survival) is None:
        return {}
    return {
        "survival.csv": as_csv(lives.table.assign(horizon=lives.horizon)),
        "curves.csv": as_csv(lives.curves),
        "survival.png": as_png(lives.plot, height=4.8),
    }
