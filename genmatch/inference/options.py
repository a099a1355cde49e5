"""The options of `estimate`, and which of them can act on a matching."""

from dataclasses import dataclass
from typing import Literal, TypedDict, get_args

from genmatch.results.design import Inference
from genmatch.results.match import Match
from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_choice, require_count, require_flag, require_share

Contrast = Literal["difference", "ratio", "quantile", "sd"]
Method = Literal[Inference, "subsampling"]
Target = Literal["population", "sample"]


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
    bias_adjust: bool


@dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """Refuses what no matching could make valid."""

    bias_adjust: bool = True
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
            raise OptionError(
                "The bootstrap is invalid for matching estimators (Abadie and Imbens 2008). Use ",
                Option("method", "subsampling"),
                ".",
            )
        require_flag("bias_adjust", self.bias_adjust)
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

    def method_for(self, matched: Match) -> Method:
        """The method that was asked for, or else the design's."""
        if matched.pairing is None and self.method in ("abadie_imbens", "clustered"):
            raise OptionError(
                Option("method", self.method), " needs pairs, and this matching has only weights."
            )
        return self.method or matched.design.inference(matched.pairing)

    def idle(self, matched: Match) -> dict[str, Option]:
        """The options that are set but cannot act on a matching, each with what it would need."""
        method, idle = self.method_for(matched), {}
        if self.quantile != EstimateOptions.quantile and self.contrast != "quantile":
            idle["quantile"] = Option("contrast", "quantile")
        if self.n_subsamples != EstimateOptions.n_subsamples and method != "subsampling":
            idle["n_subsamples"] = Option("method", "subsampling")
        if self.variance_neighbors is not None and method != "abadie_imbens":
            idle["variance_neighbors"] = Option("method", "abadie_imbens")
        if self.target == "sample" and method == "subsampling":
            idle["target"] = Option("method", matched.design.inference(matched.pairing))
        return idle

    def acting_on(self, matched: Match) -> AllEstimateKeywords:
        """As keywords, without those that cannot act on this matching."""
        idle = self.idle(matched)
        return {name: value for name, value in vars(self).items() if name not in idle}  # type: ignore[return-value]
