"""Each command's arguments: groups of options, and options of its own. The docstrings are its help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from genmatch_cli import options
from genmatch_cli.options import (
    Jobs,
    Names,
    Seed,
    common,
    data,
    effect,
    large,
    matching,
    measuring,
    searching,
)

Measures = Annotated[Names, searching("The fitnesses to compare; by default all seven.")]
Verbose = Annotated[bool, common("Print every section, and not only the answer.", "--verbose")]
Refine = Annotated[bool, searching("Add each search's refined solution.", "--refine")]


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """`given` names the options that were typed, even where they repeat a default."""

    given: list[str]


@dataclass(frozen=True, kw_only=True)
class Run(Arguments):
    """Match, check balance against the frontier, and estimate the effect."""

    source: options.DataOptions
    plan: options.DesignOptions
    constraints: options.MatchingOptions
    search: options.SearchOptions
    single_search: options.SingleSearchOptions
    inference: options.EffectOptions
    asked: options.OutcomeOptions
    levels: options.ArmOptions
    tables: options.TableOptions
    output: options.OutputOptions
    seed: Seed = 0
    config: Annotated[
        Path | None, common("A TOML file of these options, which flags override.")
    ] = None
    verbose: Verbose = False
    score: Annotated[bool, options.output("Check the matching against the frontier.")] = True
    scheduler: Annotated[str | None, large("With --shortlist: a Dask scheduler's address.")] = None
    gammas: Annotated[
        Names, effect("Rosenbaum's bounds at these gammas, such as 1,1.5,2. Needs disjoint sets.")
    ] = None
    refine: Annotated[
        bool | None,
        searching(
            "Re-choose partners for balance; the default after a search.", "--refine/--no-refine"
        ),
    ] = None
    spread: Annotated[
        bool | None,
        searching(
            "Refine by sharing weight among near matches, or by swaps.", "--spread/--no-spread"
        ),
    ] = None
    max_stretch: Annotated[
        float | None, searching("The most that refining may multiply pair distance by.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Rebuild(Arguments):
    """Make a recorded matching again, without searching."""

    record: Annotated[Path, typer.Argument(help="The run.json of an earlier run.")]
    output: options.OutputOptions
    path: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="The data, if they have moved.")
    ] = None
    verbose: Verbose = False
    # Scripts for 0.2.0 pass it. Terms are no longer run as code, so it does nothing.
    trust_formula: Annotated[bool, data("", "--trust-formula", hidden=True)] = False


@dataclass(frozen=True, kw_only=True)
class Front(Arguments):
    """Search over balance and effective size together, beside the exact frontier."""

    source: options.DataOptions
    constraints: options.MatchingOptions
    search: options.SearchOptions
    front_search: options.FrontOptions
    inference: options.EffectOptions
    output: options.OutputOptions
    seed: Seed = 0
    at: Annotated[
        float | None, matching("Also give the best matching of at least this effective size.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Frontier(Arguments):
    """The best balance possible at each sample size, and effects along it."""

    source: options.DataOptions
    measuring_by: options.MeasureOptions
    inference: options.EffectOptions
    output: options.OutputOptions
    estimand: Annotated[
        str | None,
        measuring("SATT keeps every treated unit; FSATT prunes both groups; ATE weights both."),
    ] = None
    sizes: Annotated[Names, measuring("The sizes to solve, separated by commas.")] = None
    weighted: Annotated[
        bool, measuring("Choose weights at an effective size, not subsets.", "--weighted")
    ] = False
    replace: Annotated[bool, measuring("For pair_distance: whether controls can be reused.")] = True
    trim: Annotated[bool, measuring("Drop units outside the overlap set first.", "--trim")] = False
    exact: Annotated[Names, measuring("Columns in whose strata the groups must agree.")] = None
    at: Annotated[float | None, measuring("Also give the sample of this size.")] = None
    gamma: Annotated[
        float | None, effect("Rosenbaum's bounds at this gamma, along disjoint pairs.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Score(Arguments):
    """How far another tool's matching lies from the best one of its size."""

    source: options.DataOptions
    measuring_by: options.MeasureOptions
    output: options.OutputOptions
    pairs: Annotated[
        Path | None, matching("A table with columns treated, control and perhaps weight.")
    ] = None
    matched: Annotated[
        Path | None, matching("A table of matched rows with weights, such as MatchIt's.")
    ] = None
    weights: Annotated[
        str | None, matching("The column of matching weights, in FILE or in --matched.")
    ] = None
    estimand: Annotated[
        str | None,
        matching("ATT, ATC, ATE or ATO. By default ATT, or the one that the weights fit."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Compare(Arguments):
    """Search and refine under each balance measure, judge each on all, and recommend one."""

    source: options.DataOptions
    constraints: options.MatchingOptions
    search: options.SearchOptions
    output: options.OutputOptions
    measures: Measures = None
    refine: Annotated[
        bool | None,
        searching(
            "Show each search and its refinement, or the search alone.", "--refine/--no-refine"
        ),
    ] = None
    seeds: Annotated[int, searching("How many seeds to search from.")] = 1
    n_jobs: Jobs = None


@dataclass(frozen=True, kw_only=True)
class Simulate(Arguments):
    """Bias, RMSE and coverage of each measure, by Monte Carlo. With --out, a killed study resumes."""

    source: options.DataOptions
    constraints: options.MatchingOptions
    search: options.SearchOptions
    output: options.OutputOptions
    design: Annotated[
        Names, data("Without a file: multivariate, frolich, or one such as frolich-3-linear.")
    ] = None
    n: Annotated[int | None, data("The sample size of those designs.")] = None
    planted_effect: Annotated[
        float, data("With a file: the effect to plant in your covariates.", "--effect")
    ] = 1.0
    measures: Measures = None
    refine: Refine = False
    replications: Annotated[int, searching("Simulated studies per design.")] = 200
    seed: Seed = 0
    n_jobs: Jobs = None
    scheduler: Annotated[str | None, searching("A Dask scheduler's address.")] = None
    bias_adjust: options.BiasAdjust = None
