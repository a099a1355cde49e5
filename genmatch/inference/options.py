"""The options of `estimate`, and which of them can act on a matching."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, Protocol, TypedDict, get_args

import numpy as np

from genmatch.inference.effect import Method, Target
from genmatch.inference.groups import HoldsGroups, MatchedGroups, groups_of
from genmatch.results.design import Inference
from genmatch.results.match import Match
from genmatch_core.arrays import Floats
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_choice, require_count, require_share

Contrast = Literal["difference", "ratio", "odds_ratio", "quantile", "sd"]


class Regressor(Protocol):
    """A scikit-learn regressor."""

    def fit(self, values: Floats, outcome: Floats, /) -> object: ...

    def predict(self, values: Floats, /) -> Floats: ...


BiasAdjust = bool | Literal["flexible", "linear"] | Regressor | None
Adjustment = Literal["none", "linear", "flexible", "regressor"]


class EstimateKeywords(TypedDict, total=False):
    """`EstimateOptions` but for `bias_adjust`, for functions that hand them on."""

    variance_neighbors: int | None
    target: Target
    contrast: Contrast
    quantile: float
    method: Method | None
    level: float
    n_subsamples: int
    seed: int


class AllEstimateKeywords(EstimateKeywords, total=False):
    bias_adjust: BiasAdjust


@dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """Refuses what no matching could make valid."""

    bias_adjust: BiasAdjust = None
    variance_neighbors: int | None = None
    target: Target = "population"
    contrast: Contrast = "difference"
    quantile: float = 0.5
    method: Method | None = None
    level: float = 0.95
    n_subsamples: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        if str(self.method) == "bootstrap":
            fault = "The bootstrap is invalid for matching estimators (Abadie and Imbens 2008)."
            raise OptionError(fault, " Use ", Option("method", "subsampling"), ".")
        given = self.bias_adjust
        is_flag = isinstance(given, Integral | np.bool_) and given in (0, 1)
        if isinstance(given, str):
            require_choice("bias_adjust", given, ("flexible", "linear"))
        elif not (given is None or is_flag or _is_regressor(given)):
            choices = (
                "'flexible', 'linear', True or False, or an instance of a scikit-learn regressor"
            )
            raise OptionError(Option("bias_adjust"), f" must be {choices}, not {given!r}.")
        require_choice("target", self.target, get_args(Target))
        require_choice("contrast", self.contrast, get_args(Contrast))
        require_share("quantile", self.quantile)
        require_share("level", self.level)
        require_count("n_subsamples", self.n_subsamples, least=2)
        require_count("seed", self.seed, least=0)
        if self.method is not None:
            require_choice("method", self.method, get_args(Method))
        if self.variance_neighbors is not None:
            require_count("variance_neighbors", self.variance_neighbors, least=0)
        if self.is_modelled and (named := self.published_option):
            raise OptionError(
                named, " gives a standard error that is for the linear adjustment or none. Leave "
                "it out, or pass ", Option("bias_adjust", "linear"), ".",
            )  # fmt: skip

    @property
    def published_option(self) -> Option | None:
        """The option that asks for a published formula, if one does."""
        if self.variance_neighbors is not None:
            return Option("variance_neighbors")
        return Option("method", self.method) if self.method in get_args(Inference) else None

    @property
    def adjustment(self) -> Adjustment:
        """What `bias_adjust` means. An option of the published formulas makes the default linear."""
        if self.bias_adjust is None:
            return "linear" if self.published_option else "flexible"
        if isinstance(self.bias_adjust, str):
            return self.bias_adjust
        if hasattr(self.bias_adjust, "fit"):
            return "regressor"
        return "linear" if self.bias_adjust else "none"

    @property
    def is_modelled(self) -> bool:
        return self.adjustment in ("flexible", "regressor")

    @property
    def spelled_adjustment(self) -> BiasAdjust:
        """`bias_adjust` as records hold it, so that no later default can change its meaning."""
        spelled: dict[str, BiasAdjust] = {"none": False, "linear": True, "flexible": "flexible"}
        return spelled.get(self.adjustment, self.bias_adjust)

    def method_for(self, matched: MatchedGroups) -> Method | Literal["influence"]:
        """The method that was asked for, or else the one that fits."""
        sample = matched.sample
        if matched.has_arms:
            self.require_covariance("between arms")
            return "influence"
        if sample.cluster is not None or sample.survey_strata is not None:
            is_clustered = self.method == "clustered" and sample.cluster is not None
            if self.variance_neighbors is not None or not (self.method is None or is_clustered):
                raise OptionError(
                    self.published_option or Option("method", self.method), " would ignore ",
                    Option("survey_strata" if sample.cluster is None else "cluster"),
                    ". Leave it out.",
                )  # fmt: skip
            return "influence"
        if matched.pairing is None and self.method in ("abadie_imbens", "clustered"):
            fault = " needs pairs, and this matching has only weights."
            raise OptionError(Option("method", self.method), fault)
        if matched.design.is_for_overlap and (named := self.published_option):
            raise OptionError(named, " has no formula for the ATO. Leave it out.")
        if self.is_modelled or matched.design.is_for_overlap:
            return self.method or "influence"
        return self.method or matched.design.inference(matched.pairing)

    def require_covariance(self, between: str) -> None:
        for name in ("method", "variance_neighbors"):
            if getattr(self, name) is not None:
                raise OptionError(Option(name), f" gives no covariance {between}. Leave it out.")

    def idle(self, matched: Match | HoldsGroups | MatchedGroups) -> dict[str, Option]:
        """The options that are set but cannot act on a matching, each with what it would need."""
        groups = groups_of(matched)
        method, idle = self.method_for(groups), {}
        if self.quantile != EstimateOptions.quantile and self.contrast != "quantile":
            idle["quantile"] = Option("contrast", "quantile")
        if self.n_subsamples != EstimateOptions.n_subsamples and method != "subsampling":
            idle["n_subsamples"] = Option("method", "subsampling")
        if self.variance_neighbors is not None and method != "abadie_imbens":
            idle["variance_neighbors"] = Option("method", "abadie_imbens")
        if self.target == "sample" and method == "subsampling":
            idle["target"] = Option("method", groups.design.inference(groups.pairing))
        return idle

    def acting_on(self, matched: Match | HoldsGroups) -> AllEstimateKeywords:
        """As keywords in full, without those that cannot act on this matching."""
        idle = self.idle(matched)
        in_full = vars(self) | {"bias_adjust": self.spelled_adjustment}
        return {name: value for name, value in in_full.items() if name not in idle}  # type: ignore[return-value]


def _is_regressor(value: object) -> bool:
    from sklearn.base import BaseEstimator, is_regressor

    return isinstance(value, BaseEstimator) and is_regressor(value)
