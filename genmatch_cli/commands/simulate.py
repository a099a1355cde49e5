"""`genmatch simulate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import compare
from genmatch_cli import values
from genmatch_cli.files.folder import Folder, as_csv
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions, MatchingOptions, Names, OutputOptions, SearchOptions
from genmatch_cli.terminal import Printer, counting, records
from genmatch_core.errors import DataError, OptionError

CHECKPOINT = "study.jsonl"
SHOWN = ["bias", "bias_mcse", "rmse", "rmse_mcse", "coverage", "coverage_mcse", "width", "n_failed"]


def main(
    source: DataOptions,
    constraints: MatchingOptions,
    search: SearchOptions,
    output: OutputOptions,
    design: Names,
    planted_effect: float,
    measures: Names,
    n_jobs: int | None,
    bias_adjust: bool,
    **settings: Any,
) -> None:
    options = values.match_keywords(constraints) | values.search_keywords(search)
    checkpoint = output.out and output.out / CHECKPOINT
    # A resumed study's summaries only grow, and one with other options is refused.
    resumes = checkpoint is not None and checkpoint.exists()
    folder = Folder(
        replace(output, overwrite=output.overwrite or resumes),
        ("simulation.csv", "replications.csv"),
        source.path,
    )
    designs: Any = values.split(design) or "multivariate"
    if source.path is not None or source.example is not None:
        if design:
            raise OptionError("Give either data, to plant an effect in, or --design.")
        study = load(source, options)
        designs = compare.Planted(study.sample, planted_effect, study.outcome)
    elif source != DataOptions() or planted_effect != 1:
        raise OptionError("Those options describe your own data, but no file was given.")
    with (
        _set_aside(checkpoint if resumes and output.overwrite else None),
        counting("Replications", output) as advance,
    ):
        simulation = compare.simulate(
            designs,
            values.split(measures) or None,
            n_jobs=n_jobs or -1,
            estimate_options={} if bias_adjust else {"bias_adjust": False},
            checkpoint=checkpoint,
            progress=advance,
            **settings,
            **options,
        )
    if len(simulation.failures) == len(simulation.replications):
        raise DataError(f"Every fit failed. {simulation.failures['error'].iloc[0]}")
    table, printer = simulation.table, Printer(output)
    printer.table("Monte Carlo results, with their standard errors (mcse)", table[SHOWN])
    if folder.path is not None:
        folder.write(
            {
                "simulation.csv": as_csv(table),
                "replications.csv": as_csv(simulation.replications, index=False),
            }
        )
        printer.say(f"\nThe results are in {folder.path}.")
    printer.finish({"table": records(table), "failures": records(simulation.failures)})


@contextmanager
def _set_aside(path: Path | None) -> Iterator[None]:
    """Keep an earlier study until the new one has passed its checks and taken its place."""
    earlier = path and path.replace(path.with_suffix(".earlier"))
    try:
        yield
    finally:
        if path and earlier:
            earlier.unlink() if path.exists() else earlier.replace(path)
