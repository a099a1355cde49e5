"""Designs by name."""

from importlib.metadata import entry_points

from genmatch.data.sample import Sample
from genmatch.designs.full import Full
from genmatch.designs.nearest import Genetic, Nearest, Optimal
from genmatch.designs.propensity import Overlap, Propensity
from genmatch.designs.refined import Refined
from genmatch.designs.stratified import Coarsened, Exact, Subclass
from genmatch.designs.unmatched import Unmatched
from genmatch.results.design import Design, Imported
from genmatch.results.match import Match, Matched, as_match
from genmatch_core.errors import PACKAGES
from genmatch_core.options import register, require_choice, strict
from genmatch_core.progress import showing
from genmatch_core.shadowing import require_own
from genmatch_core.storage import Json

BUILT_IN: list[type[Design]] = [Genetic, Nearest, Propensity, Exact, Coarsened, Subclass]
BUILT_IN += [Optimal, Full, Overlap, Refined, Unmatched, Imported]
DESIGNS = {design.name: design for design in BUILT_IN}


def register_design(design: type[Design]) -> type[Design]:
    """Let records and `--design` find a design by its name.

    An installed package can have this done on demand, by listing the design's module under the
    entry point group `genmatch.designs`.

    Parameters
    ----------
    design
        A subclass of `Design`, with a `name` of its own.

    Returns
    -------
    type
        The same class, so that this can be a decorator.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> @genmatch.register_design
    ... class Everyone(genmatch.Design):
    ...     name = "everyone"
    ...
    ...     def apply(self, sample):
    ...         return genmatch.Match.of_units(sample, self, sample.weights)
    ...
    ...     def describe(self, matched):
    ...         return "We kept every unit."
    >>> genmatch.record(Everyone().apply(sample))["design"]
    'everyone'
    """
    register(design, Design, DESIGNS, "design")
    return design


def design_named(name: str) -> type[Design]:
    """A registered design, or one that an installed package offers."""
    if name not in DESIGNS:
        for offer in entry_points(group="genmatch.designs"):
            if offer.module in PACKAGES:
                require_own(offer.module)
            offer.load()
    require_choice("design", name, DESIGNS)
    return DESIGNS[name]


def design_from_json(stored: Json, sample: Sample) -> Design:
    """The design that `Design.to_json` describes."""
    options = {
        name: design_from_json(value, sample) if _is_design(value) else value
        for name, value in stored["options"].items()
    }
    return design_named(stored["design"]).from_json(options, sample)


def _is_design(value: object) -> bool:
    is_shaped = isinstance(value, dict) and value.keys() == {"design", "options"}
    return is_shaped and isinstance(value["design"], str)  # type: ignore[index]


@strict
@showing("Matching")
def rematch(matched: Matched, sample: Sample) -> Match:
    """Apply a matching's design, with its options and any learned weights, to another sample.

    Parameters
    ----------
    matched
        A `Match`, or a search's result.
    sample
        Units with the same covariates.

    Returns
    -------
    Match
        The matching of `sample`.

    Examples
    --------
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> matched = genmatch.match(sample)
    >>> young = genmatch.Sample(sample.data.query("age < 30"), "treat", ["age", "educ", "re74"])
    >>> genmatch.rematch(matched, young).n_treated
    146
    """
    return as_match(matched).design.apply(sample)
