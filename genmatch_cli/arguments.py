"""Each command's arguments: groups of options, and options of its own. The docstrings are its help."""

from dataclasses import MISSING, dataclass
from pathlib import Path

from genmatch_cli import options
from genmatch_cli.options import Names, common, data, effect, large, matching, measuring, searching

MEASURES = "The fitnesses to compare; by default all seven."
VERBOSE = "Print every section, and not only the answer."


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
    seed: int = searching(options.SEED, 0)
    config: Path | None = common("A TOML file of these options, which flags override.")
    verbose: bool = common(VERBOSE, False)
    score: bool = options.output("Check the matching against the frontier.", True)
    scheduler: str | None = large("With --shortlist: a Dask scheduler's address.")
    gammas: Names = effect("For Rosenbaum's bounds on disjoint sets, such as 1,1.5,2.")
    refine: bool | None = searching("Re-choose partners for balance; the default after a search.")
    spread: bool | None = searching("Refine by sharing weight among near matches, or by swaps.")
    max_stretch: float | None = searching("The most that refining may multiply pair distance by.")


@dataclass(frozen=True, kw_only=True)
class Rebuild(Arguments):
    """Make a recorded matching again, without searching."""

    record: Path = options.argument("The run.json of an earlier run.", MISSING)
    output: options.OutputOptions
    path: Path | None = options.argument("The data, if they have moved.", metavar="FILE")
    verbose: bool = common(VERBOSE, False)
    # Scripts for 0.2.0 pass it. Terms are no longer run as code, so it does nothing.
    trust_formula: bool = data("", False, hidden=True)


@dataclass(frozen=True, kw_only=True)
class Front(Arguments):
    """Search over balance and effective size together, beside the exact frontier."""

    source: options.DataOptions
    constraints: options.MatchingOptions
    search: options.SearchOptions
    front_search: options.FrontOptions
    inference: options.EffectOptions
    output: options.OutputOptions
    seed: int = searching(options.SEED, 0)
    at: float | None = matching("Also give the best matching of at least this effective size.")


@dataclass(frozen=True, kw_only=True)
class Frontier(Arguments):
    """The best balance possible at each sample size, and effects along it."""

    source: options.DataOptions
    measuring_by: options.MeasureOptions
    inference: options.EffectOptions
    output: options.OutputOptions
    estimand: str | None = measuring("SATT prunes controls, FSATT both; ATE weights both.")
    sizes: Names = measuring("The sizes to solve, separated by commas.")
    weighted: bool = measuring("Choose weights at an effective size, not subsets.", False)
    replace: bool = measuring("For pair_distance: whether controls can be reused.", True)
    trim: bool = measuring("Drop units outside the overlap set first.", False)
    exact: Names = measuring("Columns in whose strata the groups must agree.")
    at: float | None = measuring("Also give the sample of this size.")
    gamma: float | None = effect("Rosenbaum's bounds at this gamma, along disjoint pairs.")


@dataclass(frozen=True, kw_only=True)
class Score(Arguments):
    """How far another tool's matching lies from the best one of its size."""

    source: options.DataOptions
    measuring_by: options.MeasureOptions
    output: options.OutputOptions
    pairs: Path | None = matching("A table with columns treated, control and perhaps weight.")
    matched: Path | None = matching("A table of matched rows with weights, such as MatchIt's.")
    weights: str | None = matching("The column of matching weights, in FILE or in --matched.")
    estimand: str | None = matching("ATT, ATC, ATE or ATO; by default ATT, or the weights'.")


@dataclass(frozen=True, kw_only=True)
class Compare(Arguments):
    """Search and refine under each balance measure, judge each on all, and recommend one."""

    source: options.DataOptions
    constraints: options.MatchingOptions
    search: options.SearchOptions
    output: options.OutputOptions
    measures: Names = searching(MEASURES)
    refine: bool | None = searching("Show each search and its refinement, or the search alone.")
    seeds: int = searching("How many seeds to search from.", 1)
    n_jobs: int | None = searching(options.JOBS)


@dataclass(frozen=True, kw_only=True)
class Simulate(Arguments):
    """Bias, RMSE and coverage of each measure, by Monte Carlo. With --out, a killed study resumes."""

    source: options.DataOptions
    constraints: options.MatchingOptions
    search: options.SearchOptions
    output: options.OutputOptions
    design: Names = data("Without a file: multivariate, frolich, or one such as frolich-3-linear.")
    n: int | None = data("The sample size of those designs.")
    planted_effect: float = data("With a file: the effect to plant.", 1.0, flag="--effect")
    measures: Names = searching(MEASURES)
    refine: bool = searching("Add each search's refined solution.", False)
    replications: int = searching("Simulated studies per design.", 200)
    seed: int = searching(options.SEED, 0)
    n_jobs: int | None = searching(options.JOBS)
    scheduler: str | None = searching("A Dask scheduler's address.")
    bias_adjust: str | None = effect(options.BIAS_ADJUST)
