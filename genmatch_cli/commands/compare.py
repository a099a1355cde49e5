"""`genmatch compare`."""

import compare
from compare.toolkit import comparison_page
from genmatch_cli import values
from genmatch_cli.arguments import Compare
from genmatch_cli.commands.results import question_of
from genmatch_cli.commands.run import check_question
from genmatch_cli.delivery import deliver
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.study import load
from genmatch_cli.terminal import Printer, wants_progress

PICTURES = ("heatmap.png", "frontier.png", "estimates.png")
FILES = ("comparison.csv", "summary.csv", *PICTURES, "report.html")


def main(args: Compare) -> None:
    options = values.keywords(args.given, args.constraints, args.search)
    study = load(args.source, options)
    idle = () if study.outcome else ("estimates.png",)
    folder = Folder(args.output, FILES, args.source.path, idle=idle)
    check_question(study.sample, question_of(study, {}), options)
    comparison = compare.measures(
        study.sample,
        values.split(args.measures) or None,
        outcome=study.outcome,
        seeds=args.seeds,
        n_jobs=args.n_jobs,
        progress=wants_progress(args.output),
        refine=args.refine,
        **options,
    )
    deliver(comparison_page(comparison), Printer(args.output), folder)
