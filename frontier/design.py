"""A sample on a frontier, as a design."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from frontier.family import Form
from frontier.measures.measure import FrontierMeasure
from frontier.measures.registry import resolve
from genmatch import Design, Match, MatchOptions, Sample, register_design
from genmatch.toolkit.designs import FOCAL_NOUNS, in_words
from genmatch_core.arrays import Ints
from genmatch_core.errors import OptionError
from genmatch_core.options import as_list

OWN_WEIGHTS = (
    "So that both groups stand for the population, each weight was then multiplied by the unit's "
    "sample weight, over the sample weight that its covariates predict."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Solved(Design):
    """A solver's sample. It may depend on the time allowed, so records hold its units.

    The measure is held by name, so that a record opens without a user's own code.
    """

    replays = False

    measure: str
    measure_options: Mapping[str, object] = field(default_factory=dict)

    @property
    def frontier_measure(self) -> tuple[str, Mapping[str, object]]:
        return self.measure, self.measure_options

    @property
    def minimised(self) -> FrontierMeasure:
        """The measure itself, which must be registered."""
        return resolve(self.measure, **self.measure_options)

    @property
    def _nouns(self) -> tuple[str, str]:
        """The focal units, and the others."""
        return FOCAL_NOUNS[self.estimand], FOCAL_NOUNS["ATC" if self.estimand == "ATT" else "ATT"]


@register_design
@dataclass(frozen=True, kw_only=True, eq=False)
class OnFrontier(Solved):
    """A sample on a frontier.

    Attributes
    ----------
    label
        What tables call the measure.
    form
        The feasible set: a value of `Form`.
    size, size_definition
        The size, and what it counts.
    share
        The size over the largest possible, which is what carries over to another sample. It is None
        where another matching chose the focal units, the rules or the size's definition.
    trim
        Whether the units outside the overlap set were dropped first.
    exact
        Whether the sample is proven to be the best.
    within
        The design whose exact strata and common support the sample keeps, if any.
    rules
        The design whose calipers and other rules for single pairs its pairs keep, if any.
    own_weights
        Whether the solver's weights were then multiplied by the units' own sample weights, over
        what the covariates predict of those. That changes their balance and size.
    """

    name = "frontier"
    references = (
        "King, G., Lucas, C. and Nielsen, R. A. (2017). The balance-sample size frontier in "
        "matching methods for causal inference. American Journal of Political Science 61(2), "
        "473-489.",
    )

    label: str
    form: str
    size: float
    size_definition: str
    share: float | None
    trim: bool
    exact: bool
    within: Design | None = None
    rules: Design | None = None
    own_weights: bool = False

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return tuple(name for one in (self.within, self.rules) if one for name in one.columns)

    @property
    def options(self) -> MatchOptions:
        rules = MatchOptions() if self.within is None else self.within.options
        exact = rules.exact or getattr(self.within, "on", None)
        paired = MatchOptions() if self.rules is None else self.rules.options
        kept = {name: getattr(paired, name) for name in paired.of_single_pairs}
        return MatchOptions(
            estimand=self.estimand, exact=exact, common_support=rules.common_support, **kept
        )

    @property
    def weighted(self) -> bool:
        """Whether weights were chosen, rather than units."""
        return self.form == Form.WEIGHTS

    @property
    def confining(self) -> Design | None:
        return self.within

    def strata(self, sample: Sample) -> Ints | None:
        return None if self.within is None else self.within.strata(sample)

    def apply(self, sample: Sample) -> Match:
        """The other sample's frontier, at the same share of its largest size."""
        from frontier.problem import FrontierProblem, budget_for

        if self.share is None:
            raise OptionError(
                f"This sample keeps the {FOCAL_NOUNS[self.estimand]} that another matching kept, and "
                "its rules, so it cannot be repeated on other units, as subsampling needs. Use that "
                "matching, or a sample from frontier.compute."
            )
        problem = FrontierProblem.of(
            sample, self.minimised, self.estimand, Form(self.form), self.trim, self.within
        )
        point = problem.solve(problem.family.size_at(self.share), budget_for(None))
        return problem.for_population(point.match)

    def describe(self, matched: Match) -> str:
        focal, others = self._nouns
        action = {
            Form.WEIGHTS: f"weighted the {others}",
            Form.PRUNING: "pruned units of both groups",
            Form.DISJOINT: "chose disjoint pairs",
        }.get(Form(self.form), f"pruned the {others}")
        if self.weighted and self.estimand == "ATE":
            action = "weighted each group towards the whole sample"
        size = f"{'at least ' if self.weighted else ''}{round(self.size, 1):,g}"
        sentences = ["We dropped the units outside the overlap set."] if self.trim else []
        if self.share is None:
            sentences.append(f"We kept the {focal} of an earlier matching, at their weights in it.")
        if self.rules is not None:
            sentences.append(
                "Each shared its weight only among the matches that its rules allowed."
            )
        if self.options.common_support:
            sentences.append("We used only the units on the common support.")
        if (exact := as_list(self.options.exact)) or (self.within and self.within.has_sets):
            strata = f"of {in_words(exact)}" if exact else "of the covariates"
            sentences.append(f"The groups had equal shares in every stratum {strata}.")
        sentences.append(
            f"We {action} to minimise the {self.label.replace('_', ' ')} measure of imbalance, with the "
            f"{self.size_definition} held to {size}. The result "
            f"{'lies on' if self.exact else 'is the nearest that we found to'} the balance-sample "
            "size frontier (King, Lucas and Nielsen 2017)."
        )
        return " ".join([*sentences, OWN_WEIGHTS] if self.own_weights else sentences)
