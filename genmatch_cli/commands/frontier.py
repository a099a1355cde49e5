"""`genmatch frontier`."""

from functools import partial
from math import ceil

import pandas as pd

import frontier
from compare.toolkit import Page, Table, records, words
from frontier.toolkit import plot_effects
from genmatch.toolkit.presentation import for_print
from genmatch_cli import values
from genmatch_cli.arguments import Frontier
from genmatch_cli.delivery import deliver
from genmatch_cli.files.exports import MATCH_FILES, match_files
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.matchings import with_distances
from genmatch_cli.files.study import load
from genmatch_cli.terminal import Printer, announce
from genmatch_core.errors import Option, OptionError

EFFECT_FILES = ("effects.csv", "effects.png")
FILES = ("frontier.csv", "frontier.png", "means.csv", "means.png", *EFFECT_FILES, "sensitivity.csv")
FACTS = ("measure", "estimand", "size_definition", "notices")
MOST_PRINTED = 20


def main(args: Frontier) -> None:
    at, gamma, output = args.at, args.gamma, args.output
    measure, keywords = values.measure_and_keywords(args.measuring_by, "ami")
    if "replace" in args.given and measure != "pair_distance":
        option = Option("replace", args.replace)
        raise OptionError(option, " applies only to ", Option("measure", "pair_distance"), ".")
    if args.inference.method == "subsampling":
        fault = " matches again, which a frontier's samples do not."
        raise OptionError(Option("method", "subsampling"), fault)
    effect_options = values.effect_keywords(args.given, args.inference)
    strata = values.split(args.exact)
    study = load(args.source, {"exact": strata})
    values.require_outcome(study.outcome, effect_options if gamma is None else ["gamma"])
    idle = [
        *(EFFECT_FILES if study.outcome is None else ()),
        *(("sensitivity.csv",) if gamma is None else ()),
        *(MATCH_FILES if at is None else ()),
    ]
    folder = Folder(output, (*FILES, *MATCH_FILES), args.source.path, idle=idle)
    announce("Solving the frontier", output)
    keywords |= {"estimand": args.estimand and args.estimand.upper()}
    curve = frontier.compute(
        study.sample,
        measure,
        sizes=values.numbers(args.sizes, "sizes") or None,
        weighted=args.weighted,
        replace=args.replace,
        trim=args.trim,
        exact=strata,
        **with_distances(keywords, study),
    )

    printer, section = Printer(output), words.summary_section(curve, study.sample, FACTS)

    def add(name: str, table: pd.DataFrame, shown: pd.DataFrame | None = None) -> None:
        shown = table.iloc[:: ceil(len(table) / MOST_PRINTED)] if shown is None else shown
        count = f" ({len(shown)} of {len(table):,} sizes)" * (len(shown) < len(table))
        section.add(Table(shown, f"{name.capitalize()}{count}"))
        section.files[f"{name}.csv"] = table
        section.record[name] = records(table) if output.json else None

    spread = curve.table.loc[curve.spread_sizes(most=MOST_PRINTED)]
    add("frontier", curve.table, spread.map("{:.5g}".format).assign(exact=spread["exact"]))
    section.files |= {"frontier.png": curve.plot, "means.png": curve.plot_means}
    if study.outcome is not None:
        with printer.attempt("estimate the effects"):
            add("effects", effects := curve.effects(study.outcome, **effect_options))
            section.files["effects.png"] = partial(plot_effects, curve, effects, study.outcome)
    if gamma is not None:
        with printer.attempt("bound the effects"):
            add("sensitivity", curve.sensitivity(study.outcome, gamma=gamma))
    if folder.path is not None:
        with printer.attempt("find the means"):
            means = curve.means()
            headings = [f"{group}: {name}" for group, name in means]
            section.files["means.csv"] = means.set_axis(headings, axis=1)
    chosen = None
    if at is not None:
        with printer.attempt(f"give the sample of size {at:g}"):
            chosen = curve.match_at(at)
            title = f"Balance at size {at:g} ({chosen.estimand})"
            section.add(Table(for_print(chosen.balance()), title))
    page = Page("", [section])
    deliver(page, printer, folder, lambda: match_files(study, chosen) if chosen else {})
