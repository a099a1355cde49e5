"""The commands and their options. Nothing slow is imported until one of them runs."""

from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from genmatch_cli.invocation import Command
from genmatch_cli.options import (
    ArmOptions,
    BiasAdjust,
    DataOptions,
    DesignOptions,
    EffectOptions,
    FrontOptions,
    Jobs,
    MatchingOptions,
    MeasureOptions,
    Names,
    OutcomeOptions,
    OutputOptions,
    SearchOptions,
    Seed,
    SingleSearchOptions,
    TableOptions,
    data,
    effect,
    matching,
    measuring,
    searching,
    with_groups,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
Measures = Annotated[Names, searching("The fitnesses to compare; by default all seven.")]
Refine = Annotated[bool, searching("Add each search's refined solution.", "--refine")]
Gammas = Annotated[
    Names, effect("Rosenbaum's bounds at these gammas, such as 1,1.5,2. Needs disjoint pairs.")
]


def _execute(command: str, arguments: dict[str, object]) -> None:
    from genmatch_core.progress import showing

    is_silent = getattr(arguments.get("output"), "progress", None) is False
    with showing(command, wanted=False) if is_silent else nullcontext():
        import_module(f"genmatch_cli.commands.{command}").main(**arguments)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"genmatch {version('genmatch')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Genetic matching for causal inference, verified against the exact balance frontier."""


@app.command(cls=Command)
@with_groups
def run(
    context: typer.Context,
    source: DataOptions,
    plan: DesignOptions,
    constraints: MatchingOptions,
    search: SearchOptions,
    single_search: SingleSearchOptions,
    inference: EffectOptions,
    asked: OutcomeOptions,
    levels: ArmOptions,
    tables: TableOptions,
    output: OutputOptions,
    seed: Seed = 0,
    gammas: Gammas = None,
    refine: Annotated[
        bool | None,
        searching(
            "Re-choose partners for balance; the default after a search.", "--refine/--no-refine"
        ),
    ] = None,
    spread: Annotated[
        bool | None,
        searching(
            "Refine by sharing weight among near matches, or by swaps.", "--spread/--no-spread"
        ),
    ] = None,
    max_stretch: Annotated[
        float | None, searching("The most that refining may multiply pair distance by.")
    ] = None,
) -> None:
    """Match, check balance against the frontier, and estimate the effect."""
    _execute("run", locals())


@app.command(cls=Command)
@with_groups
def rebuild(
    record: Annotated[Path, typer.Argument(help="The run.json of an earlier run.")],
    output: OutputOptions,
    path: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="The data, if they have moved.")
    ] = None,
    trust_formula: Annotated[
        bool, data("Evaluate the record's formula terms, which are code.", "--trust-formula")
    ] = False,
) -> None:
    """Make a recorded matching again, without searching."""
    _execute("rebuild", locals())


@app.command(cls=Command)
@with_groups
def front(
    context: typer.Context,
    source: DataOptions,
    constraints: MatchingOptions,
    search: SearchOptions,
    front_search: FrontOptions,
    inference: EffectOptions,
    output: OutputOptions,
    seed: Seed = 0,
    at: Annotated[
        float | None, matching("Also give the best matching of at least this effective size.")
    ] = None,
) -> None:
    """Search over balance and effective size together, beside the exact frontier."""
    _execute("front", locals())


@app.command(cls=Command)
@with_groups
def frontier(
    context: typer.Context,
    source: DataOptions,
    measuring_by: MeasureOptions,
    inference: EffectOptions,
    output: OutputOptions,
    estimand: Annotated[
        str | None,
        measuring("SATT keeps every treated unit; FSATT prunes both groups; ATE weights both."),
    ] = None,
    sizes: Annotated[Names, measuring("The sizes to solve, separated by commas.")] = None,
    weighted: Annotated[
        bool, measuring("Choose weights at an effective size, not subsets.", "--weighted")
    ] = False,
    replace: Annotated[
        bool, measuring("For pair_distance: whether controls can be reused.")
    ] = True,
    trim: Annotated[bool, measuring("Drop units outside the overlap set first.", "--trim")] = False,
    exact: Annotated[Names, measuring("Columns in whose strata the groups must agree.")] = None,
    at: Annotated[float | None, measuring("Also give the sample of this size.")] = None,
    gamma: Annotated[
        float | None, effect("Rosenbaum's bounds at this gamma, along disjoint pairs.")
    ] = None,
) -> None:
    """The best balance possible at each sample size, and effects along it."""
    _execute("frontier", locals())


@app.command(cls=Command)
@with_groups
def score(
    source: DataOptions,
    measuring_by: MeasureOptions,
    output: OutputOptions,
    pairs: Annotated[
        Path | None, matching("A table with columns treated, control and perhaps weight.")
    ] = None,
    matched: Annotated[
        Path | None, matching("A table of matched rows with weights, such as MatchIt's.")
    ] = None,
    weights: Annotated[
        str | None, matching("The column of matching weights, in FILE or in --matched.")
    ] = None,
    estimand: Annotated[
        str | None, matching("ATT, ATC or ATE. By default ATT, or the one that the weights fit.")
    ] = None,
) -> None:
    """How far another tool's matching lies from the best one of its size."""
    from genmatch_cli.commands.score import main
    from genmatch_cli.terminal import announce

    announce("Scoring the matching", output)
    main(source, measuring_by, output, pairs, matched, weights, estimand)


@app.command(cls=Command)
@with_groups
def compare(
    context: typer.Context,
    source: DataOptions,
    constraints: MatchingOptions,
    search: SearchOptions,
    output: OutputOptions,
    measures: Measures = None,
    refine: Refine = False,
    seeds: Annotated[int, searching("How many seeds to search from.")] = 3,
    n_jobs: Jobs = None,
) -> None:
    """Search under each balance measure, and judge every result on all of them."""
    _execute("compare", locals())


@app.command(cls=Command)
@with_groups
def simulate(
    context: typer.Context,
    source: DataOptions,
    constraints: MatchingOptions,
    search: SearchOptions,
    output: OutputOptions,
    design: Annotated[
        Names, data("Without a file: multivariate, frolich, or one such as frolich-3-linear.")
    ] = None,
    n: Annotated[int | None, data("The sample size of those designs.")] = None,
    planted_effect: Annotated[
        float, data("With a file: the effect to plant in your covariates.", "--effect")
    ] = 1.0,
    measures: Measures = None,
    refine: Refine = False,
    replications: Annotated[int, searching("Simulated studies per design.")] = 200,
    seed: Seed = 0,
    n_jobs: Jobs = None,
    scheduler: Annotated[str | None, searching("A Dask scheduler's address.")] = None,
    bias_adjust: BiasAdjust = None,
) -> None:
    """Bias, RMSE and coverage of each measure, by Monte Carlo. With --out, a killed study resumes."""
    _execute("simulate", locals())
