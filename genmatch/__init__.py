"""Genetic matching for causal inference: samples, matchings, the search and effect estimates."""

# ruff: noqa: E402
from genmatch_core.shadowing import require_own

require_own("fitness", mention=("frontier", "compare"))

from importlib import import_module
from typing import TYPE_CHECKING

from genmatch import datasets
from genmatch.data.imputations import imputations
from genmatch.data.sample import Sample
from genmatch.designs.nearest import match, match_optimal
from genmatch.designs.paired import PairingDesign
from genmatch.designs.propensity import match_propensity, weight_overlap
from genmatch.designs.stratified import match_coarsened, match_exact, match_subclass
from genmatch.distance.options import MatchOptions
from genmatch.presentation.tables import to_html, to_latex, to_markdown
from genmatch.results.design import Design
from genmatch.results.match import Match
from genmatch_core.errors import (
    DataError,
    FitnessError,
    MatchingError,
    MatchingWarning,
    OptionError,
)

if TYPE_CHECKING:
    from genmatch.arms.matched import MatchedArms
    from genmatch.arms.study import Arms
    from genmatch.designs.full import match_full
    from genmatch.designs.refined import refine
    from genmatch.designs.registry import register_design, rematch
    from genmatch.evolution.front import Front
    from genmatch.evolution.front_search import search_front
    from genmatch.evolution.genetic import SearchResult, search
    from genmatch.inference.effect import ArmEffects, Effect
    from genmatch.inference.omitted import Sensitivity
    from genmatch.inference.pooling import pool, pooled_balance
    from genmatch.outcomes.effects import (
        Decomposition,
        decompose,
        effects,
        estimate,
        subgroup_balance,
    )
    from genmatch.outcomes.event_study import EventStudy, event_study
    from genmatch.outcomes.hidden_bias import sensitivity
    from genmatch.outcomes.time_to_event import Survival, survival
    from genmatch.pools.shortlisting import shortlist
    from genmatch.records.matching import rebuild, record

# The modules above that start numba, DEAP or much of SciPy. Each waits until it is needed.
_LATE = {
    "arms.matched": ("MatchedArms",),
    "arms.study": ("Arms",),
    "designs.full": ("match_full",),
    "designs.refined": ("refine",),
    "designs.registry": ("register_design", "rematch"),
    "evolution.front": ("Front",),
    "evolution.front_search": ("search_front",),
    "evolution.genetic": ("SearchResult", "search"),
    "inference.effect": ("ArmEffects", "Effect"),
    "inference.omitted": ("Sensitivity",),
    "inference.pooling": ("pool", "pooled_balance"),
    "outcomes.effects": ("Decomposition", "decompose", "effects", "estimate", "subgroup_balance"),
    "outcomes.event_study": ("EventStudy", "event_study"),
    "outcomes.hidden_bias": ("sensitivity",),
    "outcomes.time_to_event": ("Survival", "survival"),
    "pools.shortlisting": ("shortlist",),
    "records.matching": ("rebuild", "record"),
}

__all__ = [
    "ArmEffects",
    "Arms",
    "DataError",
    "Decomposition",
    "Design",
    "Effect",
    "EventStudy",
    "FitnessError",
    "Front",
    "Match",
    "MatchOptions",
    "MatchedArms",
    "MatchingError",
    "MatchingWarning",
    "OptionError",
    "PairingDesign",
    "Sample",
    "SearchResult",
    "Sensitivity",
    "Survival",
    "datasets",
    "decompose",
    "effects",
    "estimate",
    "event_study",
    "imputations",
    "match",
    "match_coarsened",
    "match_exact",
    "match_full",
    "match_optimal",
    "match_propensity",
    "match_subclass",
    "pool",
    "pooled_balance",
    "rebuild",
    "record",
    "refine",
    "register_design",
    "rematch",
    "search",
    "search_front",
    "sensitivity",
    "shortlist",
    "subgroup_balance",
    "survival",
    "to_html",
    "to_latex",
    "to_markdown",
    "weight_overlap",
]


def _load(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("genmatch")
    for module, names in _LATE.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"genmatch.{module}"), name))
    raise AttributeError(f"module 'genmatch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if TYPE_CHECKING:
    __version__: str
else:  # Hidden from type checkers, which would otherwise accept any name.
    __getattr__ = _load
