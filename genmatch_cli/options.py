"""The command line's options, in groups that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def _panel(title: str | None) -> Callable[..., object]:
    return lambda text, *flags, **settings: Option(
        *flags, help=text, rich_help_panel=title, **settings
    )


# The help opens with the panel that has no title.
common, data, file, timed, large = map(_panel, (None, "Data", "File format", "Time", "Large data"))
matching, designs, searching = map(_panel, ("Matching", "Other designs", "Search"))
effect, measuring, output = map(_panel, ("Effect", "Measure", "Output"))
Names = list[str] | None
BiasAdjust = Annotated[
    str | None,
    effect(
        "flexible (the default, except along a frontier), linear or none. Alone it means linear, "
        "and --no-bias-adjust means none."
    ),
]
Seed = Annotated[
    int, searching("One seed gives one result. Of the estimates, only subsampling takes it.")
]
Jobs = Annotated[int | None, searching("Threads or processes; by default as many as help.")]


@dataclass(frozen=True)
class DataOptions:
    path: Annotated[
        Path | None,
        Argument(metavar="FILE", help="Text, Excel, Parquet, Feather, Stata, SPSS, SAS or R."),
    ] = None
    example: Annotated[
        str | None, data("Use bundled data instead of a file: lalonde, or lalonde-cps.")
    ] = None
    treatment: Annotated[str | None, common("The column with two levels, or with --arms more.")] = (
        None
    )
    covariates: Annotated[Names, common("Columns to match on, separated by commas.")] = None
    formula: Annotated[
        str | None, data("Treatment and covariates, as 'treat ~ age + I(age**2)'.")
    ] = None
    outcome: Annotated[
        str | None,
        common("The outcome's column. For run, also a list such as 'y,wt82 - wt71'."),
    ] = None
    treated: Annotated[str | None, data("The treated level, if it is not evident.")] = None
    balance: Annotated[Names, data("Further columns or formula terms to balance.")] = None
    id: Annotated[str | None, data("The column that names rows; by default they count from 1.")] = (
        None
    )
    missing: Annotated[str, common("For missing values: raise, drop or indicator.")] = "raise"
    missing_codes: Annotated[Names, data("Codes for missing values: -99, or income=-99.")] = None
    require: Annotated[Names, data("Drop, and list, the rows that lack these columns.")] = None
    sample_weights: Annotated[str | None, data("A column of sample weights.")] = None
    cluster: Annotated[
        str | None, common("The clusters, such as schools, that standard errors allow for.")
    ] = None
    survey_strata: Annotated[str | None, data("A survey's strata, for standard errors.")] = None
    propensity: Annotated[
        bool, data("Add a logit propensity score to the distance.", "--propensity")
    ] = False
    propensity_column: Annotated[str | None, data("Or add this ready-made score.")] = None
    categorical: Annotated[Names, data("Columns whose values are labels, not quantities.")] = None
    numeric: Annotated[Names, data("Value-labelled columns to use by their codes.")] = None
    keep_case: Annotated[Names, data("Columns in which AA, Aa and aa are different labels.")] = None
    na_is_label: Annotated[
        bool, file("In text columns, NA and the like are not missing values.", "--na-is-label")
    ] = False
    encoding: Annotated[str | None, file("The text encoding, such as cp1252, if not UTF-8.")] = None
    decimal: Annotated[str | None, file("The decimal mark, '.' or ',', where it is ambiguous.")] = (
        None
    )
    date_format: Annotated[str | None, file("Such as %d/%m/%Y, where dates are ambiguous.")] = None
    sheet: Annotated[
        str | None, file("The worksheet, R data frame or zipped file, where several fit.")
    ] = None


@dataclass(frozen=True)
class MatchingOptions:
    estimand: Annotated[
        str, common("ATT, ATC or ATE; for cardinality, FSATT (its default) too.")
    ] = "ATT"
    n_matches: Annotated[int, matching("Matches per unit.")] = 1
    min_matches: Annotated[
        int | None, matching("The fewest with which a unit stays; by default all of them.")
    ] = None
    replace: Annotated[bool, matching("Whether a unit can be matched repeatedly.")] = True
    order: Annotated[
        str, matching("Without replacement: closest, data, largest (score first) or optimal.")
    ] = "closest"
    caliper: Annotated[
        Names,
        common("The most that pairs may differ, in SDs: 0.5, or age=0.5,propensity_logit=0.2."),
    ] = None
    raw_caliper: Annotated[
        Names,
        matching("In the columns' own units. day=-30:0 bounds the match's minus the focal unit's."),
    ] = None
    exact: Annotated[Names, common("Columns on which pairs must agree.")] = None
    differ: Annotated[Names, matching("Columns in which pairs must differ.")] = None
    common_support: Annotated[
        bool, matching("Drop units outside the shared range.", "--common-support")
    ] = False


@dataclass(frozen=True)
class SearchOptions:
    basis: Annotated[
        str | None,
        searching(
            "mahalanobis, standardized or cholesky; by default the first two race. Without a "
            "search, also rank or euclidean."
        ),
    ] = None
    full_matrix: Annotated[bool, searching("Evolve a whole weight matrix.", "--full-matrix")] = (
        False
    )
    tie_tolerance: Annotated[str | None, searching("A squared distance, or 'search'.")] = None
    population: Annotated[int, searching("Candidates per generation.")] = 64
    max_evaluations: Annotated[
        int | None, searching("Candidates in all; by default it follows the size.")
    ] = None
    stall: Annotated[int, searching("Stop after this many generations without improvement.")] = 200
    time_limit: Annotated[float | None, searching("Seconds for a search.")] = None


@dataclass(frozen=True)
class DesignOptions:
    design: Annotated[
        str,
        common(
            "genetic, nearest, propensity, exact, coarsened, subclass, optimal, full, cardinality, "
            "weights, overlap, or a plug-in's."
        ),
    ] = "genetic"
    measure: Annotated[
        str | None, designs("For cardinality (by default smd) and weights (by default energy).")
    ] = None
    at_most: Annotated[Names, designs("For cardinality: 0.05, or age=0.01,educ=0.1.")] = None
    weighted: Annotated[
        bool, designs("For cardinality: weights rather than a subset.", "--weighted")
    ] = False
    size: Annotated[float | None, designs("For weights: the least effective size.")] = None
    bins: Annotated[
        Names, designs("For coarsened: sturges, a count, or age=5,educ=8:12:16,day=2020-01-01.")
    ] = None
    min_controls: Annotated[int, designs("For full: the fewest controls in a set.")] = 1
    max_controls: Annotated[int | None, designs("For full: the most controls in a set.")] = None
    max_treated: Annotated[int | None, designs("For full: the most treated in a set.")] = None
    n_subclasses: Annotated[int, designs("For subclass: how many.")] = 6
    metric_weights: Annotated[Names, designs("For nearest, optimal and full: age=9,educ=1.")] = None
    distance: Annotated[
        Path | None, designs("Or a table of your own: a row per treated id, a column per control.")
    ] = None
    weights_from: Annotated[
        Path | None, designs("Or take them, with their basis, from a run.json.")
    ] = None


@dataclass(frozen=True)
class FitnessOptions:
    fitness: Annotated[
        str, searching("smd, ks, hellinger, mean_difference, pvalues, t_pvalue or ks_pvalue.")
    ] = "smd"
    n_jobs: Jobs = None
    device: Annotated[str, large("cpu or cuda.")] = "cpu"


@dataclass(frozen=True)
class FrontOptions(FitnessOptions):
    max_matches: Annotated[int | None, searching("The most matches per unit; by default 8.")] = None


@dataclass(frozen=True)
class SingleSearchOptions(FitnessOptions):
    search_rows: Annotated[
        int | None, large("Rows on which to learn the weights; by default all, unless slow.")
    ] = None
    restarts: Annotated[int, searching("Independent searches, of which the best wins.")] = 1
    checkpoint: Annotated[
        Path | None, searching("A file to save the search in, and resume it from.")
    ] = None


@dataclass(frozen=True)
class EffectOptions:
    bias_adjust: BiasAdjust = None
    variance_neighbors: Annotated[
        int | None,
        effect("Neighbours in the published Abadie-Imbens variance; 0 for one constant."),
    ] = None
    target: Annotated[str, effect("population or sample.")] = "population"
    contrast: Annotated[str, effect("difference, ratio, odds_ratio, quantile or sd.")] = (
        "difference"
    )
    quantile: Annotated[float, effect("The quantile, for that contrast.")] = 0.5
    method: Annotated[
        str | None,
        effect(
            "subsampling, or a published error for the linear adjustment: abadie_imbens, "
            "regression, or clustered on the matched sets. For the data's clusters use --cluster."
        ),
    ] = None
    level: Annotated[float, effect("The interval's coverage.")] = 0.95


@dataclass(frozen=True)
class OutcomeOptions:
    by: Annotated[
        str | None, effect("Also within each value of these columns, in turn: 'sex,age > 50'.")
    ] = None
    time: Annotated[
        str | None, timed("The time of an event or censoring, as 'end - start'; or a period.")
    ] = None
    event: Annotated[str | None, timed("The column that is 1 for an event, and else 0.")] = None
    horizon: Annotated[
        float | None, timed("When to compare risks; by default while a tenth are still at risk.")
    ] = None
    competing: Annotated[str | None, timed("The column that is 1 for a competing event.")] = None
    entry: Annotated[str | None, timed("When observation began, on the scale of --time.")] = None
    onset: Annotated[str | None, timed("When treatment began, to match in risk sets.")] = None
    censor_at_onset: Annotated[bool, timed("Whether a control's follow-up ends then.")] = True
    unit: Annotated[str | None, timed("The column that names a panel's units.")] = None
    lags: Annotated[int, timed("How many earlier periods of a panel to match on.")] = 1
    leads: Annotated[Names, timed("A panel's periods to estimate, such as -3,-2,0,1.")] = None
    negative_controls: Annotated[Names, effect("Outcomes that treatment cannot affect.")] = None
    shortlist: Annotated[
        int | None,
        large("Of a Parquet pool beyond memory, keep so many controls per treated unit."),
    ] = None
    imputation: Annotated[
        str | None, data("The column that numbers stacked imputations, such as .imp or _mi_m.")
    ] = None

    @property
    def sources(self) -> list[str]:
        """The columns and expressions that hold times and events."""
        return list(filter(None, (self.time, self.event, self.competing, self.entry)))


@dataclass(frozen=True)
class ArmOptions:
    arms: Annotated[
        bool, data("Match each level of the treatment to one target, and compare all.", "--arms")
    ] = False
    focal: Annotated[
        str | None, data("With --arms: the level that is the target; by default everybody is.")
    ] = None


@dataclass(frozen=True)
class MeasureOptions:
    measure: Annotated[
        str | None,
        measuring(
            "ami, pair_distance, l1, l2, binned_hellinger, energy, mean_difference, smd, ks or hellinger."
        ),
    ] = None
    aggregate: Annotated[
        str | None, measuring("max or mean over covariates, for the last four.")
    ] = None
    bins: Annotated[
        Names, measuring("median, sturges, a count, or age=5,educ=8:12:16 (counts or cut points).")
    ] = None
    distance: Annotated[
        str | None,
        measuring("mahalanobis, standardized, cholesky, rank, euclidean, or a table's file."),
    ] = None
    metric_weights: Annotated[Names, measuring("Such as age=9,educ=1.")] = None
    covariance: Annotated[str | None, measuring("total or pooled.")] = None
    time_limit: Annotated[
        float | None, measuring("Seconds, after which the bracket reached is given.")
    ] = None


@dataclass(frozen=True)
class TableOptions:
    labels: Annotated[
        Names,
        output("For Table 1 and plots: 'educ=Years of school,age=Age'. By default the file's own."),
    ] = None
    extra: Annotated[
        Names, output("Further columns or terms whose balance to show. The matching ignores them.")
    ] = None


@dataclass(frozen=True)
class OutputOptions:
    out: Annotated[Path | None, common("A folder for the report and the other results.")] = None
    overwrite: Annotated[bool, output("Replace earlier results in that folder.", "--overwrite")] = (
        False
    )
    json: Annotated[bool, output("Print JSON instead of tables.", "--json")] = False
    progress: Annotated[
        bool | None, output("Show progress; by default, in a terminal.", "--progress/--no-progress")
    ] = None
