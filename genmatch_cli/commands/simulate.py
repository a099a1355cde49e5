"""`genmatch simulate`."""

from dataclasses import replace
from pathlib import Path

import compare
from compare.toolkit import Page, Section, Table, records
from genmatch_cli import values
from genmatch_cli.arguments import Simulate
from genmatch_cli.delivery import deliver
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.study import load
from genmatch_cli.options import OutputOptions
from genmatch_cli.terminal import Printer, wants_progress
from genmatch_core.errors import DataError, Option, OptionError

CHECKPOINT = "study.jsonl"
FILES = (CHECKPOINT, "simulation.csv", "replications.csv")
REPLACEMENT = ".study.jsonl"
SHOWN = ["bias", "bias_mcse", "rmse", "rmse_mcse", "coverage", "coverage_mcse", "width", "n_failed"]


def main(args: Simulate) -> None:
    source, output = args.source, args.output
    options = values.keywords(args.given, args.constraints, args.search)
    # A resumed study's summaries only grow, and one with other options is refused.
    resumes = output.out is not None and (output.out / CHECKPOINT).exists()
    folder = Folder(replace(output, overwrite=output.overwrite or resumes), FILES, source.path)
    designs: list[str] | compare.Planted = values.split(args.design) or ["multivariate"]
    if source.path is not None or source.example is not None:
        if args.design:
            raise OptionError("Give either data, to plant an effect in, or ", Option("design"), ".")
        study = load(source, options)
        designs = compare.Planted(study.sample, args.planted_effect, study.outcome)
    elif idle := [name for name in args.given if name in (*vars(source), "planted_effect")]:
        option = Option(idle[0].removeprefix("planted_"))
        raise OptionError(option, " applies to your own data, but no file was given.")
    # The study saves itself in the folder as it goes, so it holds the lock throughout.
    with folder.locked():
        folder.overwrite = True
        checkpoint = _checkpoint(output)
        simulation = compare.simulate(
            designs,
            values.split(args.measures) or None,
            n_jobs=args.n_jobs or -1,
            estimate_options={"bias_adjust": values.bias_adjust(args.bias_adjust)},
            checkpoint=checkpoint,
            progress=wants_progress(output),
            refine=args.refine,
            n=args.n,
            replications=args.replications,
            seed=args.seed,
            scheduler=args.scheduler,
            **options,
        )
        if len(simulation.failures) == len(simulation.replications):
            raise DataError(f"Every fit failed. {simulation.failures['error'].iloc[0]}")
        title = "Monte Carlo results, with their standard errors (mcse)"
        section = Section(
            blocks=[Table(simulation.table[SHOWN], title)],
            record={"table": records(simulation.table), "failures": records(simulation.failures)},
            files={"simulation.csv": simulation.table, "replications.csv": simulation.replications},
        )
        deliver(
            Page("", [section]),
            Printer(output),
            folder,
            lambda: {CHECKPOINT: checkpoint.read_bytes()} if checkpoint else {},
        )
        if output.out is not None:
            (output.out / REPLACEMENT).unlink(missing_ok=True)


def _checkpoint(output: OutputOptions) -> Path | None:
    """Where the study runs. One that replaces another stays beside it until it has finished."""
    if output.out is None:
        return None
    current, replacement = output.out / CHECKPOINT, output.out / REPLACEMENT
    if output.overwrite:
        replacement.unlink(missing_ok=True)
    is_replacing = replacement.exists() or (output.overwrite and current.exists())
    return replacement if is_replacing else current
