"""What every frontier measure can say and do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np

from fitness import Covariates, Loss, Matchings, Measure
from fitness.toolkit import MomentGaps, effective_size
from frontier.distance.geometry import Geometry
from frontier.family import Family, Form, Scope
from frontier.optimised.allowed import has_allowed_pairs
from frontier.optimised.custom import SmoothLoss, checked_moments
from frontier.optimised.families import Subsets
from frontier.optimised.gaps import MeanGaps
from frontier.optimised.objective import Objective, SubsetObjective
from frontier.optimised.weighted import Weighted
from genmatch import Match, Sample
from genmatch_core.arrays import Flags, Floats
from genmatch_core.errors import OptionError


@dataclass(frozen=True, kw_only=True)
class FrontierMeasure:
    """An imbalance whose frontier can be found, with its options as frozen fields.

    A subclass sets `name`, writes either `moments` or `loss`, and is given to `register_measure`.
    It is then a fitness too, by name or as an instance.

    Attributes
    ----------
    name
        What `frontier.compute`, `compare.score` and records call it.
    fitness
        The exact type of the search's measure, if any, whose frontier this is.

    Examples
    --------
    >>> import frontier, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> @frontier.register_measure
    ... class LogMeans(frontier.FrontierMeasure):
    ...     name = "log_means"
    ...
    ...     def moments(self, sample):
    ...         import numpy
    ...         return numpy.log1p(sample.balance.values)
    >>> frontier.compute(sample, "log_means", weighted=True, sizes=200).match_at(200).n_treated
    185
    """

    name: ClassVar[str]
    fitness: ClassVar[type[Measure] | None] = None

    @classmethod
    def of_fitness(cls, fitness: Measure) -> Self:
        """The measure with the options of a search's."""
        return cls(**{name: getattr(fitness, name) for name in vars(cls())})

    def moments(self, sample: Sample) -> Floats:
        """A row per unit. The measure is the largest gap between the groups' means of a column."""
        raise OptionError(
            f"{self.name} has neither moments nor a loss, and needs one of them here."
        )

    def loss(self, sample: Sample, target: Floats, weights: Floats) -> tuple[float, Floats]:
        """The measure, and its gradient in `weights`.

        Both arrays have an entry per unit and sum to 1: `target` over the focal group, `weights`
        over the other. The loss must be smooth, convex and at least 0, for negative weights too.
        """
        raise NotImplementedError

    def bind(self, covariates: Covariates) -> Loss:
        """The measure as a fitness. The gaps in `moments` count worst first."""
        sample = cast(Sample, covariates.sample)
        if (between := self.between(sample)) is None:
            values = checked_moments(sample, self.moments(sample))
            return MomentGaps(values=values - values.mean(axis=0))

        def one(batch: Matchings, index: int) -> float:
            groups = (batch.treated, batch.controls)[:: -1 if covariates.estimand == "ATC" else 1]
            weights = (np.bincount(*group.of(index), len(sample)) for group in groups)
            return between(*(own / own.sum() for own in weights))

        return lambda batch: [one(batch, index) for index in range(len(batch))]

    def between(self, sample: Sample) -> Callable[[Floats, Floats], float] | None:
        """The measure as a function of `target` and `weights`, unless it is one of `moments`."""
        return (lambda *shares: self.loss(sample, *shares)[0]) if self._has_loss else None

    @property
    def label(self) -> str:
        """What tables and plots call it."""
        return self.name

    @property
    def forms(self) -> tuple[Form, ...]:
        """The feasible sets over which it has a frontier, the default first."""
        return (Form.WEIGHTS,) if self._has_loss else (Form.SUBSETS, Form.WEIGHTS)

    def objective(self, scope: Scope) -> Objective:
        """The measure as a convex function of the weights of the units that may be chosen."""
        if self._has_loss:
            return SmoothLoss(scope, self.loss)
        values = checked_moments(scope.sample, self.moments(scope.sample))
        return MeanGaps(scope, values, values.std(axis=0), np.ones(values.shape[1]), of_mean=False)

    def family(self, scope: Scope, form: Form) -> Family:
        """The solver for one of its `forms`."""
        if form is Form.WEIGHTS:
            return Weighted(scope, self.objective, self.definition(scope))
        return Subsets(scope, cast(SubsetObjective, self.objective(scope)), self.definition(scope))

    def definition(self, scope: Scope) -> Callable[[Match], float] | None:
        """The measure of a matching, where other code than the objective's defines it."""
        return None

    def holds_strata(self, form: Form) -> bool:
        """Whether the solver for this form can keep exact strata."""
        return True

    def overlap(self, sample: Sample, focal: Flags) -> Flags:
        """The overlap set of King, Lucas and Nielsen (2017)."""
        return Geometry.plain(sample).overlap(focal)

    def feasible_set(self, matched: Match) -> tuple[Scope, Form, float]:
        """A feasible set that contains a matching, and the matching's size in it."""
        sample, estimand, weights = matched.sample, matched.requested_estimand, matched.unit_weights
        if estimand == "ATE":
            stood_for = sample.weights.copy()
            stood_for[matched.reasons.index] = 0
            scope = replace(Scope.of(sample, estimand), focal_weights=stood_for, matched=matched)
            return scope.confined(matched.design), Form.WEIGHTS, sum(matched.effective_sizes)
        focal = sample.to_balance(estimand).focal
        scope = Scope(sample, estimand, weights * focal, ~focal, matched=matched)
        scope = scope.confined(matched.design)
        chosen = weights[~focal & (weights > 0)]
        can_choose = Form.SUBSETS in self.forms and (
            scope.strata is None or self.holds_strata(Form.SUBSETS)
        )
        # Equal weights that are so by chance need not stay so, and only weights can keep the rules.
        if has_allowed_pairs(matched) and matched.design.options.replace:
            can_choose = False
        if can_choose and np.ptp(chosen) <= 1e-12 * chosen.max():
            return scope, Form.SUBSETS, len(chosen)
        return scope, Form.WEIGHTS, effective_size(chosen)

    @property
    def _has_loss(self) -> bool:
        return type(self).loss is not FrontierMeasure.loss
