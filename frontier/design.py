"""A sample on a frontier, as a design."""

from collections.abc import Mapping
from dataclasses import dataclass

from frontier.family import Form
from frontier.measures.measure import FrontierMeasure
from frontier.measures.registry import resolve
from genmatch import Design, Match, Sample, register_design
from genmatch.results.match import FOCAL_NOUNS
from genmatch_core.errors import OptionError


@register_design
@dataclass(frozen=True, kw_only=True, eq=False)
class OnFrontier(Design):
    """A solver's sample. It may depend on the time allowed, so records hold its units.

    Attributes
    ----------
    measure, measure_options, label
        What was minimised. It is held by name, so that a record opens without a user's own code.
    form
        The feasible set: a value of `Form`.
    size, size_definition
        The size, and what it counts.
    share
        The size over the largest possible, which is what carries over to another sample. It is None
        where another matching chose the focal units.
    trim
        Whether the units outside the overlap set were dropped first.
    exact
        Whether the sample is proven to be the best.
    """

    name = "frontier"
    replays = False
    references = (
        "King, G., Lucas, C. and Nielsen, R. A. (2017). The balance-sample size frontier in "
        "matching methods for causal inference. American Journal of Political Science 61(2), "
        "473-489.",
    )

    measure: str
    measure_options: Mapping[str, object]
    label: str
    form: str
    size: float
    size_definition: str
    share: float | None
    trim: bool
    exact: bool

    @property
    def weighted(self) -> bool:
        """Whether weights were chosen, rather than units."""
        return self.form == Form.WEIGHTS

    @property
    def minimised(self) -> FrontierMeasure:
        """The measure itself, which must be registered."""
        return resolve(self.measure, **self.measure_options)

    def apply(self, sample: Sample) -> Match:
        """The other sample's frontier, at the same share of its largest size."""
        from frontier.problem import Problem, budget_for

        if self.share is None:
            raise OptionError(
                f"This sample keeps the {FOCAL_NOUNS[self.estimand]} that another matching kept, so "
                "it cannot be repeated on other units, as subsampling needs. Use that matching, or "
                "a sample from frontier.compute."
            )
        problem = Problem.of(sample, self.minimised, self.estimand, Form(self.form), self.trim)
        return problem.solve(problem.family.size_at(self.share), budget_for(1, None)).match

    def describe(self, matched: Match) -> str:
        focal = FOCAL_NOUNS[self.estimand]
        others = FOCAL_NOUNS["ATC" if self.estimand == "ATT" else "ATT"]
        action = {
            Form.WEIGHTS: f"weighted the {others}",
            Form.PRUNING: "pruned units of both groups",
            Form.DISJOINT: "chose disjoint pairs",
        }.get(Form(self.form), f"pruned the {others}")
        size = f"{'at least ' if self.weighted else ''}{round(self.size, 1):,g}"
        sentences = ["We dropped the units outside the overlap set."] if self.trim else []
        if self.share is None:
            sentences.append(f"We kept the {focal} of an earlier matching, at their weights in it.")
        sentences.append(
            f"We {action} to minimise the imbalance ({self.label.replace('_', ' ')}), with the "
            f"{self.size_definition} held to {size}. The result "
            f"{'lies on' if self.exact else 'is the nearest that we found to'} the balance-sample "
            "size frontier (King, Lucas and Nielsen 2017)."
        )
        return " ".join(sentences)
