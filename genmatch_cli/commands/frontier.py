"""`genmatch frontier`."""

from typing import Any

import frontier
from frontier.plots import plot_effects
from genmatch.presentation.tables import for_print
from genmatch_cli import values
from genmatch_cli.files.folder import MATCH_FILES, Folder, as_csv, as_png, match_files
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions, EffectOptions, MeasureOptions, Names, OutputOptions
from genmatch_cli.terminal import Printer, records
from genmatch_core.errors import OptionError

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
    source: DataOptions,
    yardstick: MeasureOptions,
    inference: EffectOptions,
    output: OutputOptions,
    estimand: str | None,
    sizes: Names,
    at: float | None,
    gamma: float | None,
    **options: Any,
) -> None:
    measure, keywords = values.measure_and_keywords(yardstick, "ami")
    folder = Folder(output, (*FILES, *MATCH_FILES), source.path)
    study, printer = load(source), Printer(output)
    if (gamma is not None or values.changed(inference)) and study.outcome is None:
        raise OptionError("The options for the effect need --outcome.")
    wanted = values.numbers(sizes, "--sizes") or None
    curve = frontier.compute(
        study.sample,
        measure,
        estimand=estimand and estimand.upper(),
        sizes=wanted,
        **options,
        **keywords,
    )
    chosen = None if at is None else curve.match_at(at)
    tables = {"frontier": curve.table}
    if study.outcome is not None:
        tables["effects"] = curve.effects(study.outcome, **values.changed(inference))
    if gamma is not None:
        tables["sensitivity"] = curve.sensitivity(study.outcome, gamma=gamma)

    printer.say(repr(curve).partition("\n")[0])
    for name, table in tables.items():
        shown = (
            table.iloc[:: -(-len(table) // MOST_PRINTED)]
            if name != "frontier"
            else table.loc[curve.spread_sizes(most=MOST_PRINTED)]
        )
        shown = (
            shown.map("{:.5g}".format).assign(exact=shown["exact"]) if name == "frontier" else shown
        )
        printer.table(
            name.capitalize()
            + f" ({len(shown)} of {len(table):,} sizes)" * (len(shown) < len(table)),
            shown,
        )
    if chosen is not None:
        printer.table(f"Balance at size {at:g} ({chosen.estimand})", for_print(chosen.balance()))
    if folder.path is not None:
        files: dict[str, str | bytes] = {
            f"{name}.csv": as_csv(table) for name, table in tables.items()
        }
        means = curve.means()
        files["means.csv"] = as_csv(
            means.set_axis([f"{group}: {name}" for group, name in means], axis=1)
        )
        files |= {"frontier.png": as_png(curve.plot), "means.png": as_png(curve.plot_means)}
        if "effects" in tables:
            files["effects.png"] = as_png(
                lambda ax: plot_effects(curve, tables["effects"], study.outcome, ax)
            )
        folder.write(files if chosen is None else files | match_files(study, chosen))
        printer.say(f"\nThe results are in {folder.path}.")
    facts = {
        fact: getattr(curve, fact) for fact in ("measure", "estimand", "size_definition", "notices")
    }
    printer.finish(facts | {name: records(table) for name, table in tables.items() if output.json})
