"""What every design can say and do."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np

from fitness import Fitness
from fitness.toolkit import ESTIMANDS, Estimand, Unstored, measure_to_json, name_of
from genmatch.data.cells import number_distinct
from genmatch.data.named import exact_columns, score_of
from genmatch.data.propensity import score_column
from genmatch.data.sample import Sample
from genmatch.distance.metric import Metric
from genmatch.distance.options import MatchOptions
from genmatch.distance.table import Supplied
from genmatch.results.audit import Audit
from genmatch.results.pairing import Pairing
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import as_list, require_choice
from genmatch_core.storage import Json, jsonable

if TYPE_CHECKING:
    from genmatch.results.match import Match

Inference = Literal["abadie_imbens", "clustered", "regression"]

MOST_NAMED = 15
# Files round weights, so those that differ by this share are the same.
ROUNDING = 0.01
# Under ATE a unit stands at least for itself, up to noise in its group's total.
LEAST_STOOD_FOR = 0.8
MOST_SHIFT = 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class Design(ABC):
    """A way of matching, with its options as frozen fields.

    A subclass sets `name`, writes `apply` and `describe`, and is given to `register_design`. A field
    may hold another design to build on.

    Parameters
    ----------
    estimand
        Whose effect the design is for: `"ATT"`, `"ATC"` or `"ATE"`.

    Attributes
    ----------
    name
        What records and `--design` call it.
    replays
        Whether `apply` gives the same matching on any machine. If not, records hold the units.
    has_sets
        Whether it forms strata or sets, within which all units are matched to each other.
    matches_on_score
        Whether its distance is an estimated propensity score, for which the variance allows.
    is_searched
        Whether its metric's weights come from `search`, and `apply` only uses them.
    knows_rules
        Whether `options` holds every rule that its pairs were chosen by.
    solves_for_balance
        Whether it chooses units or weights for their balance, with sample weights counted.
    references, estimands
        The works that `describe` cites, in full; and the estimands that it takes.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> genmatch.match_exact(sample, ["married"]).design
    Exact(estimand='ATT', on=['married'])
    """

    name: ClassVar[str]
    replays: ClassVar[bool] = True
    has_sets: ClassVar[bool] = False
    matches_on_score: ClassVar[bool] = False
    is_searched: ClassVar[bool] = False
    knows_rules: ClassVar[bool] = True
    solves_for_balance: ClassVar[bool] = False
    references: ClassVar[tuple[str, ...]] = ()
    estimands: ClassVar[tuple[str, ...]] = ESTIMANDS

    estimand: Estimand = "ATT"

    def __post_init__(self) -> None:
        require_choice("estimand", self.estimand, self.estimands)

    @property
    def is_for_overlap(self) -> bool:
        """Whether its estimand is the ATO, for which all units are focal, as they are for the ATE."""
        return str(self.estimand) == "ATO"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Design) and self.to_json() == other.to_json()

    def __getstate__(self) -> dict[str, object]:
        return {name: _picklable(option) for name, option in vars(self).items()}

    @abstractmethod
    def apply(self, sample: Sample) -> "Match":
        """The matching of a sample, made by `Match.of_units` or `Match.of_pairs`."""

    @abstractmethod
    def describe(self, matched: "Match") -> str:
        """The sentences with which a methods paragraph opens."""

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns that the options name. None of them can be an outcome."""
        return self.options.columns

    @property
    def options(self) -> MatchOptions:
        """The rules that its pairs obey, and that a fair baseline obeys too."""
        return MatchOptions(estimand="ATE" if self.is_for_overlap else self.estimand)

    @property
    def optimised(self) -> Fitness | None:
        """The balance measure that it minimised, if any."""
        return None

    @property
    def frontier_measure(self) -> tuple[str, Mapping[str, object]] | None:
        """The name and options of the frontier's measure that it solved for, if any."""
        return None

    @property
    def tolerance(self) -> object:
        """The limit on that measure, or the limits by term, that its matchings keep, if any."""
        return None

    @property
    def refined_from(self) -> "Design | None":
        """The design whose matching it refines, if any."""
        return None

    @property
    def restarts(self) -> tuple["Design", ...]:
        """The designs that the other restarts of its search led to."""
        return ()

    @property
    def origin(self) -> "Design":
        """The design before any refinement."""
        return self.refined_from.origin if self.refined_from else self

    @property
    def confining(self) -> "Design | None":
        """The design whose strata and common support a frontier must keep to be compared with it."""
        return self if as_list(self.options.exact) or self.options.common_support else None

    def describe_pairs(self, sample: Sample) -> str:
        """The sentences on how many matches a unit took and by which rules, if it sought any."""
        return ""

    def strata(self, sample: Sample) -> Ints | None:
        """Each unit's exact stratum, counting from 0, if it has any."""
        names = [*as_list(self.options.exact), *sample.exact * self.knows_rules]
        return number_distinct(exact_columns(sample, names), len(sample)) if names else None

    def margins(self, sample: Sample) -> list[Ints]:
        """Partitions whose every class has the same share of both groups' final weights."""
        return [] if (strata := self.strata(sample)) is None else [strata]

    def metric(self, sample: Sample) -> Metric:
        """The distance by which units count as near each other."""
        return Metric.of(sample)

    @property
    def supplied(self) -> Supplied | None:
        """The user's own distance, if that took the place of `metric`."""
        return self.refined_from.supplied if self.refined_from else None

    def table(self, sample: Sample) -> Floats | None:
        """That distance, of treated units by controls."""
        return self.supplied.table(sample) if self.supplied else None

    def coordinates(self, sample: Sample) -> Floats:
        """A row per unit, between which `Match.distances` are Euclidean."""
        if self.matches_on_score:
            return score_of(sample).values[:, None]
        metric = self.metric(sample)
        return metric.space().coordinates * metric.scale

    def may_reuse(self, pairing: Pairing) -> bool:
        """Whether a unit was free to be the match of several others."""
        return pairing.reuses_matches

    def inference(self, pairing: Pairing | None) -> Inference:
        """The kind of standard error that fits."""
        if pairing is None:
            return "regression"
        # For ATE a unit appears twice even without replacement: seeking, and as a match.
        return "abadie_imbens" if self.estimand == "ATE" or self.may_reuse(pairing) else "clustered"

    def notices(self, matched: "Match") -> tuple[str, ...]:
        """What a reader of its matching should know, such as what a solver proved."""
        return ()

    def confirm(self, matched: "Match") -> None:
        """Raise if a matching's pairs break `options`. Every `Match` calls this."""
        if matched.pairing is not None:
            (audit := Audit(matched.sample, matched.pairing)).rules(self.options)
            if self.supplied and self.supplied.given is not None:
                audit.finite(matched.distances.to_numpy())

    def to_json(self) -> Json:
        """The design's name, and its options in JSON's types."""
        options = {field.name: _stored(getattr(self, field.name)) for field in fields(self)}
        return {"design": self.name, "options": options}

    @classmethod
    def from_json(cls, options: Json, sample: Sample) -> Self:
        """The design with the options that `to_json` gave, any inner design already restored."""
        return cls(**options)


@dataclass(frozen=True, kw_only=True, eq=False)
class Imported(Design):
    """Pairs or weights that another tool chose."""

    name = "imported"
    estimands = (*ESTIMANDS, "ATO")
    knows_rules = False
    replays = False

    def apply(self, sample: Sample) -> "Match":
        raise OptionError("A matching that another tool made cannot be repeated here.")

    def describe(self, matched: "Match") -> str:
        return "The matching was made with another tool."


def _picklable(option: object) -> object:
    """A fitness that pickle refuses, such as a lambda, must not keep its results from being saved."""
    if isinstance(option, Fitness):
        try:
            pickle.dumps(option)
        except (pickle.PicklingError, AttributeError, TypeError):
            return Unstored(name_of(option))
    return option


def _stored(option: object) -> object:
    if isinstance(option, Design):
        return option.to_json()
    return measure_to_json(option) if isinstance(option, Fitness) else jsonable(option)


def in_words(items: Iterable[object]) -> str:
    """Items as a sentence lists them."""
    *first, last = texts = list(map(str, items))
    if first and any(", " in text for text in texts):
        return f"{'; '.join(first)}; and {last}"
    return f"{', '.join(first)} and {last}" if first else last


def named_in_words(names: Iterable[object], sample: Sample) -> str:
    """Columns by their labels."""
    return in_words(sample.labels.get(name, name) for name in map(str, names))


def sources_in_words(sample: Sample) -> str:
    """The covariates by their labels, or the count and the first few of a long list."""
    names = list(dict.fromkeys(sample.covariates.sources))
    if len(names) <= MOST_NAMED:
        return named_in_words(names, sample)
    noun = "covariates and indicators" if sample.missing == "indicator" else "covariates"
    shown = named_in_words([*names[:3], "the others in the balance table"], sample)
    return f"{len(names)} {noun} ({shown})"


def score_in_words(sample: Sample, covariates: str = "") -> str:
    """What the propensity score came from. `covariates` takes the place of their list."""
    model = score_of(sample).model
    if column := score_column(model):
        return f"the column {column}"
    kind = "logistic regression" if model == "logit" else f"{type(model).__name__} model"
    return f"a {kind} on {covariates or sources_in_words(sample)}"


def fitting_estimand(sample: Sample, weights: Floats, claimed: Estimand | None) -> Estimand:
    """For another tool's weights: the claim unless they contradict it, or else the first that fits."""
    fits: dict[Estimand, bool] = {
        "ATT": _is_left_alone(sample, weights, sample.treated),
        "ATC": _is_left_alone(sample, weights, ~sample.treated),
        "ATE": claimed == "ATE" or _stand_for_everybody(sample, weights),
    }
    fitting = [estimand for estimand, does in fits.items() if does]
    if not fitting:
        raise DataError(
            "These weights reweight both groups, and not towards the whole sample, as overlap "
            "weights do, so their effect is not the ATT, ATC or ATE. If they include survey "
            "weights, name those in ", Option("sample_weights"), ". If they were made for the whole "
            "sample, pass ", Option("estimand", "ATE"), ", or else ", Option("estimand", "ATO"), ".",
        )  # fmt: skip
    if claimed is not None and claimed not in fitting:
        raise DataError(
            f"These weights reweight the group that the {claimed} is about, and fit the "
            f"{fitting[0]}. Pass ", Option("estimand", fitting[0]), ".",
        )  # fmt: skip
    return claimed or fitting[0]


def _is_left_alone(sample: Sample, weights: Floats, group: Flags) -> bool:
    """Whether a group's kept units weigh the same, with or without their sample weights."""
    kept = group & (weights > 0)
    return any(
        np.ptp(own) <= ROUNDING * own.max()
        for own in (weights[kept], weights[kept] / sample.weights[kept])
    )


def _stand_for_everybody(sample: Sample, weights: Floats) -> bool:
    covariates, treated = sample.to_balance("ATE"), sample.treated
    everybody = sample.weights / sample.weights.sum()
    shares = weights / np.where(treated, weights @ treated, weights @ ~treated)
    shifts = (shares / 2 - everybody) @ covariates.centred / covariates.pooled_sd
    stands_for_itself = shares >= LEAST_STOOD_FOR * everybody
    return bool(stands_for_itself.all() and np.abs(shifts).max() <= MOST_SHIFT)
