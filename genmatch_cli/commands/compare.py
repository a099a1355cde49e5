"""`genmatch compare`."""

from functools import partial

import compare
from genmatch_cli import values
from genmatch_cli.files.folder import Folder, as_csv, as_png
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions, MatchingOptions, Names, OutputOptions, SearchOptions
from genmatch_cli.terminal import Printer, counting, records

FILES = ("comparison.csv", "summary.csv", "heatmap.png", "frontier.png", "estimates.png")


def main(
    source: DataOptions,
    constraints: MatchingOptions,
    search: SearchOptions,
    output: OutputOptions,
    measures: Names,
    seeds: int,
    n_jobs: int | None,
) -> None:
    options = values.match_keywords(constraints) | values.search_keywords(search)
    folder = Folder(output, FILES, source.path)
    study, printer = load(source, options), Printer(output)
    with counting("Solutions", output) as advance:
        comparison = compare.measures(
            study.sample,
            values.split(measures) or None,
            outcome=study.outcome,
            seeds=seeds,
            n_jobs=n_jobs,
            progress=advance,
            **options,
        )
    summary, judged_on = comparison.summary, list(comparison.table["measure"].unique())
    printer.table(
        "Each solution on each measure (worst covariate; median over seeds)", summary[judged_on]
    )
    printer.table("Size and effect", summary.drop(columns=judged_on))
    if folder.path is not None:
        files: dict[str, str | bytes] = {
            "comparison.csv": as_csv(comparison.table, index=False),
            "summary.csv": as_csv(summary),
            "heatmap.png": as_png(comparison.plot_heatmap, 8, 5),
        }
        if options.get("estimand") != "ATE":
            files["frontier.png"] = as_png(partial(comparison.plot_frontier, "smd"))
        if study.outcome is not None:
            files["estimates.png"] = as_png(comparison.plot_estimates, height=5)
        folder.write(files)
        printer.say(f"\nThe results are in {folder.path}.")
    printer.finish({"summary": records(summary), "table": records(comparison.table)})
