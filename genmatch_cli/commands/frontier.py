"""`genmatch frontier`."""

from math import ceil

import pandas as pd
import typer

import frontier
from compare.toolkit import records, words
from frontier.toolkit import plot_effects
from genmatch.toolkit import for_print
from genmatch_cli import values
from genmatch_cli.files.exports import MATCH_FILES, as_csv, as_png, match_files
from genmatch_cli.files.folder import Files, Folder
from genmatch_cli.files.study import load
from genmatch_cli.invocation import given_in
from genmatch_cli.options import DataOptions, EffectOptions, MeasureOptions, Names, OutputOptions
from genmatch_cli.terminal import Printer, announce
from genmatch_core.errors import Option, OptionError

FILES = (
    "frontier.csv",
    "frontier.png",
    "means.csv",
    "means.png",
    "effects.csv",
    "effects.png",
    "sensitivity.csv",
)
MOST_PRINTED = 20


def main(
    context: typer.Context,
    source: DataOptions,
    measuring_by: MeasureOptions,
    inference: EffectOptions,
    output: OutputOptions,
    estimand: str | None,
    sizes: Names,
    weighted: bool,
    replace: bool,
    trim: bool,
    exact: Names,
    at: float | None,
    gamma: float | None,
) -> None:
    given = given_in(context)
    measure, keywords = values.measure_and_keywords(measuring_by, "ami")
    if "replace" in given and measure != "pair_distance":
        raise OptionError(
            Option("replace", replace), " applies only to ", Option("measure", "pair_distance"), "."
        )
    if inference.method == "subsampling":
        raise OptionError(
            Option("method", "subsampling"), " matches again, which a frontier's samples do not."
        )
    effect_options = values.effect_keywords(given, inference)
    strata = values.split(exact)
    study = load(source, {"exact": strata})
    values.require_outcome(study.outcome, effect_options if gamma is None else ["gamma"])
    idle = [
        *(("effects.csv", "effects.png") if study.outcome is None else ()),
        *(("sensitivity.csv",) if gamma is None else ()),
        *(MATCH_FILES if at is None else ()),
    ]
    folder = Folder(output, (*FILES, *MATCH_FILES), source.path, idle=idle)
    announce("Solving the frontier", output)
    keywords |= {"estimand": estimand and estimand.upper()}
    curve = frontier.compute(
        study.sample,
        measure,
        sizes=values.numbers(sizes, "sizes") or None,
        weighted=weighted,
        replace=replace,
        trim=trim,
        exact=strata,
        **keywords,
    )

    printer = Printer(output)
    tables = {"frontier": curve.table}
    if study.outcome is not None:
        with printer.attempt("estimate the effects"):
            tables["effects"] = curve.effects(study.outcome, **effect_options)
    if gamma is not None:
        with printer.attempt("bound the effects"):
            tables["sensitivity"] = curve.sensitivity(study.outcome, gamma=gamma)
    printer.say(words.groups_sentence(study.sample))
    _print(curve, tables, printer)
    chosen = None
    if at is not None:
        with printer.attempt(f"give the sample of size {at:g}"):
            chosen = curve.match_at(at)
            balance = for_print(chosen.balance())
            printer.table(f"Balance at size {at:g} ({chosen.estimand})", balance)

    def files() -> Files:
        found: Files = {f"{name}.csv": as_csv(table) for name, table in tables.items()}
        with printer.attempt("draw the frontier"):
            means = curve.means()
            names = [f"{group}: {name}" for group, name in means]
            found["means.csv"] = as_csv(means.set_axis(names, axis=1))
            found["frontier.png"] = as_png(curve.plot)
            found["means.png"] = as_png(curve.plot_means)
            if "effects" in tables:
                found["effects.png"] = as_png(
                    lambda ax: plot_effects(curve, tables["effects"], study.outcome, ax)
                )
        return found if chosen is None else found | match_files(study, chosen)

    folder.save(printer, files)
    facts = {
        fact: getattr(curve, fact) for fact in ("measure", "estimand", "size_definition", "notices")
    } | words.level_facts(study.sample)
    printer.finish(facts | {name: records(table) for name, table in tables.items() if output.json})


def _print(curve: frontier.Curve, tables: dict[str, pd.DataFrame], printer: Printer) -> None:
    printer.say(repr(curve).partition("\n")[0])
    for name, table in tables.items():
        if name == "frontier":
            shown = table.loc[curve.spread_sizes(most=MOST_PRINTED)]
            shown = shown.map("{:.5g}".format).assign(exact=shown["exact"])
        else:
            shown = table.iloc[:: ceil(len(table) / MOST_PRINTED)]
        title = name.capitalize()
        if len(shown) < len(table):
            title += f" ({len(shown)} of {len(table):,} sizes)"
        printer.table(title, shown)
