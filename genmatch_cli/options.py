"""The command line's options, in groups that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any


def _declare(panel: str | None, text: str, default: object = None, **settings: object) -> Any:
    """A field with its help, the panel in which that is listed, and any settings for typer."""
    return field(default=default, metadata={"help": text, "rich_help_panel": panel, **settings})


def _panel(title: str | None) -> Callable[..., Any]:
    return partial(_declare, title)


argument = partial(_declare, None, is_argument=True)
# The help opens with the panel that has no title.
common, data, file, timed, large = map(_panel, (None, "Data", "File format", "Time", "Large data"))
matching, designs, searching = map(_panel, ("Matching", "Other designs", "Search"))
effect, measuring, output = map(_panel, ("Effect", "Measure", "Output"))
Names = list[str] | None
BIAS_ADJUST = (
    "none (or --no-bias-adjust), linear (or the flag alone), or flexible, which is the default "
    "except along a frontier."
)
SEED = "One seed gives one result. Of the estimates, only subsampling takes it."
JOBS = "Threads or processes; by default as many as help."


@dataclass(frozen=True)
class DataOptions:
    path: Path | None = argument(
        "Text, Excel, Parquet, Feather, Stata, SPSS, SAS or R.", metavar="FILE"
    )
    example: str | None = data("Use bundled data instead of a file: lalonde, or lalonde-cps.")
    treatment: str | None = common("The column with two levels, or with --arms more.")
    covariates: Names = common("Columns to match on, separated by commas.")
    formula: str | None = data("Treatment and covariates, as 'treat ~ age + I(age**2)'.")
    outcome: str | None = common("A column; for run, also a list such as 'y,wt82 - wt71'.")
    treated: str | None = data("The treated level, if it is not evident.")
    balance: Names = data("Further columns or formula terms to balance.")
    id: str | None = data("The column that names rows; by default they count from 1.")
    missing: str = common("For missing values: raise, drop or indicator.", "raise")
    missing_codes: Names = data("Codes for missing values: -99, or income=-99.")
    require: Names = data("Drop, and list, the rows that lack these columns.")
    sample_weights: str | None = data("A column of sample weights.")
    cluster: str | None = common("The clusters, such as schools, that standard errors allow for.")
    survey_strata: str | None = data("A survey's strata, for standard errors.")
    propensity: bool = data("Add a logit propensity score to the distance.", False)
    propensity_column: str | None = data("Or add this ready-made score.")
    categorical: Names = data("Columns whose values are labels, not quantities.")
    numeric: Names = data("Value-labelled columns to use by their codes.")
    keep_case: Names = data("Columns in which AA, Aa and aa are different labels.")
    na_is_label: bool = file("In text columns, NA and the like are not missing values.", False)
    encoding: str | None = file("The text encoding, such as cp1252, if not UTF-8.")
    decimal: str | None = file("The decimal mark, '.' or ',', where it is ambiguous.")
    date_format: str | None = file("Such as %d/%m/%Y, where dates are ambiguous.")
    sheet: str | None = file("The worksheet, R data frame or zipped file, where several fit.")


@dataclass(frozen=True)
class MatchingOptions:
    estimand: str = common("ATT, ATC or ATE; for cardinality, FSATT (its default) too.", "ATT")
    n_matches: int = matching("Matches per unit.", 1)
    min_matches: int | None = matching("The fewest with which a unit stays; by default all.")
    replace: bool = matching("Whether a unit can be matched repeatedly.", True)
    order: str = matching("With --no-replace: closest, data, largest or optimal.", "closest")
    caliper: Names = common("The largest gap in a pair, in SDs: 0.5, or propensity_logit=0.2.")
    raw_caliper: Names = matching("In own units: age=5, or day=-30:0 for an earlier match.")
    exact: Names = common("Columns on which pairs must agree.")
    differ: Names = matching("Columns in which pairs must differ.")
    common_support: bool = matching("Drop units outside the shared range.", False)


@dataclass(frozen=True)
class SearchOptions:
    basis: str | None = searching(
        "mahalanobis, standardized or cholesky; by default the first two race. Without a "
        "search, also rank or euclidean."
    )
    full_matrix: bool = searching("Evolve a whole weight matrix.", False)
    tie_tolerance: str | None = searching("A squared distance, or 'search'.")
    population: int = searching("Candidates per generation.", 64)
    max_evaluations: int | None = searching("Candidates in all; by default it follows the size.")
    stall: int = searching("Stop after this many generations without improvement.", 200)
    time_limit: float | None = searching("Seconds for a search.")


@dataclass(frozen=True)
class DesignOptions:
    design: str = common(
        "genetic, nearest, propensity, exact, coarsened, subclass, optimal, full, cardinality, "
        "weights, overlap, or a plug-in's.",
        "genetic",
    )
    measure: str | None = designs("For cardinality (default smd) and weights (default energy).")
    at_most: Names = designs("For cardinality: 0.05, or age=0.01,educ=0.1.")
    weighted: bool = designs("For cardinality: weights rather than a subset.", False)
    size: float | None = designs("For weights: the least effective size.")
    bins: Names = designs("For coarsened: sturges, a count, or age=5,educ=8:12:16,day=2020-01-01.")
    min_controls: int = designs("For full: the fewest controls in a set.", 1)
    max_controls: int | None = designs("For full: the most controls in a set.")
    max_treated: int | None = designs("For full: the most treated in a set.")
    n_subclasses: int = designs("For subclass: how many.", 6)
    metric_weights: Names = designs("For nearest, optimal and full: age=9,educ=1.")
    distance: Path | None = designs("Or your own table, of treated ids by control ids.")
    weights_from: Path | None = designs("Or take them, with their basis, from a run.json.")


@dataclass(frozen=True)
class FitnessOptions:
    fitness: str = searching(
        "smd, ks, hellinger, mean_difference, pvalues, t_pvalue or ks_pvalue.", "smd"
    )
    n_jobs: int | None = searching(JOBS)
    device: str = large("cpu or cuda.", "cpu")


@dataclass(frozen=True)
class FrontOptions(FitnessOptions):
    max_matches: int | None = searching("The most matches per unit; by default 8.")


@dataclass(frozen=True)
class SingleSearchOptions(FitnessOptions):
    search_rows: int | None = large("Rows to learn weights on; by default all, unless slow.")
    restarts: int = searching("Independent searches, of which the best wins.", 1)
    checkpoint: Path | None = searching("A file to save the search in, and resume it from.")


@dataclass(frozen=True)
class EffectOptions:
    bias_adjust: str | None = effect(BIAS_ADJUST)
    variance_neighbors: int | None = effect("Abadie and Imbens' neighbours; 0 to pool.")
    target: str = effect("population or sample.", "population")
    contrast: str = effect("difference, ratio, odds_ratio, quantile or sd.", "difference")
    quantile: float = effect("The quantile, for that contrast.", 0.5)
    method: str | None = effect(
        "subsampling, or a published error for the linear adjustment: abadie_imbens, "
        "regression, or clustered on the matched sets. For the data's clusters use --cluster."
    )
    level: float = effect("The interval's coverage.", 0.95)


@dataclass(frozen=True)
class OutcomeOptions:
    by: str | None = effect("Also within each value of these columns, in turn: 'sex,age > 50'.")
    time: str | None = timed("The time of an event or censoring, as 'end - start'; or a period.")
    event: str | None = timed("The column that is 1 for an event, and else 0.")
    horizon: float | None = timed("When to compare risks; by default with a tenth at risk.")
    competing: str | None = timed("The column that is 1 for a competing event.")
    entry: str | None = timed("When observation began, on the scale of --time.")
    onset: str | None = timed("When treatment began, to match in risk sets.")
    censor_at_onset: bool = timed("End a control's follow-up at its own onset.", True)
    unit: str | None = timed("The column that names a panel's units.")
    lags: int = timed("How many earlier periods of a panel to match on.", 1)
    leads: Names = timed("A panel's periods to estimate, such as -3,-2,0,1.")
    negative_controls: Names = effect("Outcomes that treatment cannot affect.")
    shortlist: int | None = large("Controls per treated unit to keep of a Parquet pool.")
    imputation: str | None = data("The column that numbers stacked imputations, as .imp.")

    @property
    def sources(self) -> list[str]:
        """The columns and expressions that hold times and events."""
        return list(filter(None, (self.time, self.event, self.competing, self.entry)))


@dataclass(frozen=True)
class ArmOptions:
    arms: bool = data("Match each level of the treatment to one target, and compare all.", False)
    focal: str | None = data("With --arms: the level that is the target; by default everybody is.")


@dataclass(frozen=True)
class MeasureOptions:
    measure: str | None = measuring(
        "ami, pair_distance, l1, l2, binned_hellinger, energy, mean_difference, smd, ks or hellinger."
    )
    aggregate: str | None = measuring("max or mean over covariates, for the last four.")
    bins: Names = measuring("median, sturges, a count, or age=5,educ=8:12:16.")
    distance: str | None = measuring(
        "mahalanobis, standardized, cholesky, rank, euclidean, or a table's file."
    )
    metric_weights: Names = measuring("Such as age=9,educ=1.")
    covariance: str | None = measuring("total or pooled.")
    time_limit: float | None = measuring("Seconds, after which the bracket reached is given.")


@dataclass(frozen=True)
class TableOptions:
    labels: Names = output("Names to show, in place of the file's: 'educ=Years of school'.")
    extra: Names = output("Further columns or terms to show the balance of, not to match on.")


@dataclass(frozen=True)
class OutputOptions:
    out: Path | None = common("A folder for the report and the other results.")
    overwrite: bool = output("Replace earlier results in the folder.", False)
    json: bool = output("Print JSON instead of tables.", False)
    progress: bool | None = output("Show progress; by default, in a terminal.")
