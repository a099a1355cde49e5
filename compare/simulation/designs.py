"""Data-generating designs with a known effect on the treated."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit

from genmatch import Sample
from genmatch.toolkit.analysis import check_outcome, linear_fit
from genmatch.toolkit.data import require_sample
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.options import require_choice, require_count

FROLICH_SELECTION = ((0.15, 0.7), (0.0, 1.0), (0.0, 1.5), (0.0, 2.0), (0.0, 2.5), (0.0, 3.0))


class Draw(NamedTuple):
    """One simulated study: its sample, the name of its outcome column, and the true effect.

    Parameters
    ----------
    sample
        The simulated units.
    outcome
        A column of their data.
    effect
        What an estimate should recover.

    Examples
    --------
    >>> import compare, numpy as np
    >>> draw = compare.Multivariate()(np.random.default_rng(0))
    >>> draw.outcome, draw.effect
    ('y', 1.0)
    """

    sample: Sample
    outcome: Hashable
    effect: float


Design = Callable[[np.random.Generator], tuple[Sample, Hashable, float]]
DesignLike: TypeAlias = str | Sample | Design
Designs: TypeAlias = DesignLike | Sequence[DesignLike] | Mapping[str, DesignLike]


@dataclass(frozen=True)
class Frolich:
    """A design of Frölich (2004), as Oyenubi and Wittenberg (2021) use it. The effect is 0.

    The one covariate is z = logistic(√2 x) for a standard normal x, and a unit is treated with
    probability α + βz. The noise is uniform with variance 0.1.

    Parameters
    ----------
    number
        From 1 to 6, in order of stronger selection.
    surface
        The outcome's shape in z.
    n
        How many units a draw has.

    Examples
    --------
    >>> import compare, numpy as np
    >>> len(compare.Frolich(3, "nonlinear")(np.random.default_rng(0)).sample)
    300
    """

    number: int
    surface: Literal["linear", "nonlinear"] = "linear"
    n: int = 300

    def __post_init__(self) -> None:
        if self.number not in range(1, 7):
            raise OptionError(f"Frölich's designs are numbered 1 to 6, not {self.number!r}.")
        require_choice("surface", self.surface, ("linear", "nonlinear"))
        require_count("n", self.n, least=2)

    def __call__(self, generator: np.random.Generator) -> Draw:
        alpha, beta = FROLICH_SELECTION[self.number - 1]
        z = expit(np.sqrt(2) * generator.standard_normal(self.n))
        treat = generator.random(self.n) < alpha + beta * z
        mean = 0.15 + 0.7 * z
        if self.surface == "nonlinear":
            mean = 0.4 + 0.25 * np.sin(8 * z - 5) + 0.4 * np.exp(-16 * (4 * z - 2.5) ** 2)
        y = mean + np.sqrt(0.3) * generator.uniform(-1, 1, self.n)
        data = pd.DataFrame({"treat": treat, "z": z, "y": y})
        return Draw(Sample(data, "treat", ["z"]), "y", 0.0)


@dataclass(frozen=True)
class Multivariate:
    """Eight correlated covariates of a survey's kinds, about 30% treated, and an effect of 1.

    Both selection and outcome have squares, thresholds and interactions that no linear model
    holds. `surface="linear"` removes them from the outcome.

    Parameters
    ----------
    n
        How many units a draw has.
    surface
        The outcome's shape in the covariates.

    Examples
    --------
    >>> import compare, numpy as np
    >>> len(compare.Multivariate(n=200)(np.random.default_rng(0)).sample)
    200
    """

    n: int = 500
    surface: Literal["linear", "nonlinear"] = "nonlinear"

    def __post_init__(self) -> None:
        require_choice("surface", self.surface, ("linear", "nonlinear"))
        require_count("n", self.n, least=2)

    def __call__(self, generator: np.random.Generator) -> Draw:
        shared = generator.standard_normal((self.n, 1))
        latent = (0.5 * shared + np.sqrt(0.75) * generator.standard_normal((self.n, 8))).T
        columns = {
            "age": np.round(40 + 11 * latent[0]).clip(18, 75),
            "schooling": np.round(12 + 2.5 * latent[1]).clip(4, 20),
            "income": np.where(latent[2] > -0.8, np.exp(3 + 0.6 * latent[2]), 0.0),
            "health": latent[3],
            "visits": generator.poisson(np.exp(0.5 + 0.4 * latent[4])),
            "female": latent[5] > 0,
            "married": latent[6] > -0.2,
            "smoker": latent[7] > 0.8,
        }
        data = pd.DataFrame(columns)
        age = (data["age"] - 40) / 11
        school = (data["schooling"] - 12) / 2.5
        income = data["income"] / 20
        health, visits, female, married, smoker = (data[name] * 1.0 for name in data.columns[3:])
        odds = -1.1 - 0.4 * age + 0.3 * school - 0.4 * income + 0.4 * health + 0.15 * visits
        odds += 0.4 * female - 0.3 * married + 0.5 * smoker - 0.2 * age**2 + 0.4 * (income == 0)
        mean = -0.5 * age + 0.5 * school + 0.8 * income + 0.6 * health + 0.2 * visits
        mean += 0.3 * female + 0.4 * married + 0.5 * smoker
        if self.surface == "nonlinear":
            mean += -0.4 * age**2 + 0.8 * (income == 0) + 0.4 * health * female + 0.3 * health**2
        treat = generator.random(self.n) < expit(odds)
        outcome = mean + treat + generator.standard_normal(self.n)
        return Draw(Sample(data.assign(treat=treat, y=outcome), "treat", list(columns)), "y", 1.0)


@dataclass(frozen=True, eq=False)
class Planted:
    """Your own covariates, with treatment drawn anew from a fitted logit, and a planted effect.

    With `outcome`, the outcome surface is a regression of the controls' outcomes on the balance
    terms and their squares, and the noise is drawn from its residuals. No treated outcome is
    used. Without it, each replication draws a surface of that form with variance 1, and adds
    standard normal noise.

    Parameters
    ----------
    sample
        Your units.
    effect
        What treatment adds to every outcome.
    outcome
        The column to imitate.

    Examples
    --------
    >>> import compare, genmatch, numpy as np
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> compare.Planted(sample, 1000, "re78")(np.random.default_rng(0)).effect
    1000
    """

    sample: Sample
    effect: float = 1.0
    outcome: Hashable | None = None

    def __post_init__(self) -> None:
        require_sample(self.sample)
        if not isinstance(self.effect, Real) or not np.isfinite(self.effect):
            raise OptionError(f"The planted effect must be a finite number, not {self.effect!r}.")

    @cached_property
    def _scores(self) -> Floats | None:
        scored = self.sample.with_propensity() if self.sample.propensity is None else self.sample
        return scored.propensity

    @cached_property
    def _terms(self) -> Floats:
        covariates = self.sample.to_balance("ATE")
        linear = (covariates.values - covariates.values.mean(axis=0)) / covariates.pooled_sd
        squares = linear[:, covariates.n_levels > 2] ** 2
        return np.hstack([linear, squares / (2 * squares.std(axis=0))])

    @cached_property
    def _fitted(self) -> tuple[Floats, Floats]:
        values = check_outcome(self.sample, self.outcome, [])
        known = ~self.sample.treated & ~np.isnan(values)
        if known.sum() <= self._terms.shape[1] + 1:
            raise DataError(f"Only {known.sum()} controls have an outcome, too few to fit it.")
        fitted = linear_fit(self._terms, np.nan_to_num(values), known * 1.0, known * 1.0).fitted
        return fitted, (values - fitted)[known]

    def __call__(self, generator: np.random.Generator) -> Draw:
        n_units = len(self.sample)
        treated = generator.random(n_units) < np.asarray(self._scores)
        if self.outcome is None:
            mean = self._terms @ generator.standard_normal(self._terms.shape[1])
            outcome = mean / mean.std() + generator.standard_normal(n_units)
        else:
            outcome = self._fitted[0] + generator.choice(self._fitted[1], n_units)
        name = "simulated outcome"
        sample = self.sample.reassigned(treated, name, outcome + self.effect * treated)
        return Draw(sample, name, self.effect)


BuiltIn = Frolich | Multivariate | Planted


def named_designs(design: Designs, n: int | None) -> dict[str, Design]:
    """The designs that a name, a sample, a function, or a list or dict of those stands for."""
    if isinstance(design, Mapping):
        return {str(name): _single(one, n) for name, one in design.items()}
    if isinstance(design, list | tuple):
        designs: dict[str, Design] = {}
        for name, one in (item for part in design for item in named_designs(part, n).items()):
            if name in designs:
                raise OptionError(f"Two designs are named {name!r}. Pass a dict that names each.")
            designs[name] = one
        return designs
    if not isinstance(design, str):
        one = _single(design, n)
        return {getattr(one, "__name__", type(one).__name__.lower()): one}
    if n is not None:
        require_count("n", n, least=20)
    frolich: dict[str, Design] = {
        f"frolich-{number}-{surface}": Frolich(number, surface, n or Frolich.n)
        for surface in ("linear", "nonlinear")
        for number in range(1, 7)
    }
    known: dict[str, Design] = {
        **frolich,
        "multivariate": Multivariate(n or Multivariate.n),
        "multivariate-linear": Multivariate(n or Multivariate.n, "linear"),
    }
    require_choice("design", design, ["frolich", *known])
    return frolich if design == "frolich" else {design: known[design]}


def _single(design: object, n: int | None) -> Design:
    if isinstance(design, str):
        first, *others = named_designs(design, n).values()
        if others:
            raise OptionError(f"{design!r} is several designs, and so cannot take one name.")
        return first
    if n is not None:
        raise OptionError(Option("n"), " applies only to the designs that are given by name.")
    if isinstance(design, Sample):
        return Planted(design)
    if not callable(design):
        raise OptionError(
            f"A design is a name, a Sample or a function of a generator, not {design!r}."
        )
    return design
