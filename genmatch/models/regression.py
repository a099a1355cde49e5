"""Each group's regression of an outcome on the covariates.

The groups share their features and a prior, and so what matters and by about how much. Their slopes
are their own, so no group's outcomes stand in for another's.
"""

from functools import cached_property

import numpy as np

from fitness.toolkit import effective_size
from genmatch.models.features import Basis, layout_of
from genmatch.models.inputs import Inputs, blocks_of
from genmatch.models.ridge import Moments, Ridge, fit_together, penalised_slopes
from genmatch.models.terms import N_BINS, Screen, further_terms
from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.threads import in_threads

CHUNK = 2048
# With fewer units there is nothing to learn a curve from.
FEWEST_FOR_CURVES = 12
N_ROUNDS, MOST_SCREENED = 5, 10_000
# The columns whose products with all others are screened: for their relevance, and for terms.
N_CROSSED, N_EXTENDED = 40, 16


class Training:
    """One group's units with an outcome, in random order, and that outcome standardised."""

    def __init__(self, inputs: Inputs, outcome: Floats, members: Flags) -> None:
        self.units = units = inputs.drawn(members & ~np.isnan(outcome), outcome)
        self.values, seen = inputs.values[units], outcome[units]
        self.scale = float(seen.std()) if np.ptp(seen) else 0.0
        self.centre = seen.mean() if self.scale else seen[0]
        self.outcome = (seen - self.centre) / (self.scale or 1)
        self.weights = inputs.weights[units] / inputs.weights[units].mean()
        self.related, self.size = inputs.related(units, self.outcome), effective_size(self.weights)
        if self.related is not None and self.scale:
            fit_together([line := self.line()], layout_of([1] * self.values.shape[1]))
            residuals = self.weights * line.left_out(blocks_of(self.related))[0]
            self.size /= _design_effect(residuals, self.related)

    def line(self) -> Ridge:
        # Many columns can fit a few outcomes by chance.
        return self.ridge(self.values, min(self.values.shape[1] / self.size, 0.5) ** 4)

    def ridge(self, features: Floats, least_noise: float) -> Ridge:
        """On the features of the first units."""
        weights = self.weights[: len(features)] * self.size / len(self.units)
        return Ridge(features, self.outcome[: len(features)], weights, least_noise)


class Regressions:
    """A line for each group whose outcome varies and, if `curved`, a curve too."""

    def __init__(
        self, inputs: Inputs, outcome: Floats, members: Flags, *, curved: bool = True
    ) -> None:
        self.inputs, self.members = inputs, members
        self.groups = [Training(inputs, outcome, group) for group in members]
        self.lines = {group: group.line() for group in self.groups if group.scale}
        self.curves: dict[Training, Ridge] = {}
        if self.lines:
            fit_together(list(self.lines.values()), layout_of([1] * inputs.values.shape[1]))
        large = [one for one in self.lines if len(one.units) >= FEWEST_FOR_CURVES]
        large = [one for one in large if one.related is None or one.related.any()]
        if curved and large:
            self._fit_curves(large)

    @cached_property
    def common_slopes(self) -> Floats:
        """One curve for all groups, each at its own level. It knows the shape wherever any has units."""
        scale = max(group.scale for group in self.curves)
        parts = [(fit.moments, group.scale / scale) for group, fit in self.curves.items()]
        joint = Moments(
            gram=np.sum([part.gram for part, _ in parts], axis=0),
            with_outcome=np.sum([part.with_outcome * factor for part, factor in parts], axis=0),
            squares=sum(part.squares * factor**2 for part, factor in parts),
            size=sum(part.size for part, _ in parts),
            least_noise=min(part.least_noise * factor**2 for part, factor in parts),
        )
        return scale * penalised_slopes(joint, self.basis.layout)[0][1:]

    def _fit_curves(self, groups: list[Training]) -> None:
        screens = [Screen(group.values[:MOST_SCREENED]) for group in groups]
        self.basis = basis = Basis(
            self.inputs.values[self.inputs.everybody],
            relevance=np.sqrt(sum(map(self._relevance, groups, screens))),
            of_outcome=[self.lines[group].slopes[1:] for group in groups],
            of_treatment=list(map(self._slopes_of_membership, self.members[1:])),
        )
        smooth = {group: basis.whitened(basis.raw(group.values)) for group in groups}

        def fit(n_units: int | None, start: Floats | None) -> Floats:
            for group in groups:
                features = np.hstack([smooth[group][:n_units], basis.sharp(group.values[:n_units])])
                least_noise = self.lines[group].noise * min(FEWEST_FOR_CURVES / group.size, 1) ** 2
                self.curves[group] = group.ridge(features, least_noise)
            return fit_together(list(self.curves.values()), basis.layout, start)

        variances, columns = fit(MOST_SCREENED, None), basis.features.ranked[:N_EXTENDED].tolist()
        for _ in range(N_ROUNDS):
            if not (more := further_terms(basis.terms, columns, screens, [*self.curves.values()])):
                break
            basis.add(more)
            variances = fit(MOST_SCREENED, variances)
        if basis.terms or max(len(group.units) for group in groups) > MOST_SCREENED:
            fit(None, None)

    def _slopes_of_membership(self, members: Flags) -> Floats:
        """They depend on no outcome, so the inputs keep them for the next one."""
        if (key := members.tobytes()) not in (known := self.inputs.membership_slopes):
            line = Training(self.inputs, 1.0 * members, np.ones_like(members)).line()
            fit_together([line], layout_of([1] * self.inputs.values.shape[1]))
            known[key] = line.slopes[1:]
        return known[key]

    def _relevance(self, group: Training, screen: Screen) -> Floats:
        """The variance that each column's line explains, and the most that a term with it adds."""
        line = group.ridge(screen.values, 0)
        line.solve(self.lines[group].prior, self.lines[group].noise)
        relevance = line.slopes[1:] ** 2 * screen.values.var(axis=0)
        columns = np.argsort(-relevance.round(9), kind="stable")[:N_CROSSED]
        parents = [(), *map(screen.whole, columns.tolist())]
        residuals = line.unexplained(line.response)
        gains = screen.gains(parents, line, residuals)[0].max(axis=0)
        # The best of so many useless terms, each at its best cut, would gain about this much.
        by_chance = np.log(2 * N_BINS * gains.size) * (residuals @ residuals) / line.moments.size
        gains = np.maximum(gains - by_chance, 0)
        most = gains.max(axis=1)
        most[columns] = np.maximum(most[columns], gains.max(axis=0)[1:])
        return np.asarray(relevance + most / line.moments.size)


class OutcomeModel:
    """One group's line and curve, mixed by their out-of-sample error.

    Only the `needed` units' predictions get the curve's part. One that `levels_off`
    is flat beyond the group's range. `residuals` have the variance of the noise.
    """

    def __init__(
        self, fits: Regressions, code: int, needed: Flags | bool = True, levels_off: bool = False
    ) -> None:
        self.regressions, self.values, self.needed = fits, fits.inputs.values, needed
        self.group = group = fits.groups[code]
        if levels_off:
            self.values = self.values.clip(group.values.min(axis=0), group.values.max(axis=0))
        self.line, self.curve = fits.lines.get(group), fits.curves.get(group)
        self.share = 0.0
        self._latest: tuple[Floats, tuple[Floats, float, float]] | None = None
        noise: Floats = np.zeros(len(group.units))
        if self.line is not None:
            errors, noise = self.line.left_out(blocks := blocks_of(group.related))
        if self.curve is not None:
            of_curve, curve_noise = self.curve.left_out(blocks)
            gain = (errors - of_curve) * group.weights
            best = gain @ errors / max(gain @ (errors - of_curve), 1e-12)
            self.share = float(np.clip(best, 0, 1))
            noise += self.share * (curve_noise - noise)
        self.residuals = group.scale * noise

    @cached_property
    def fitted(self) -> Floats:
        """One function for all units, fitted on or not, so that what matches share cancels."""
        fitted = np.zeros(len(self.values))
        if self.line is not None:
            fitted += self.line.intercept + self.values @ self.line.slopes[1:]
        if self.curve is not None:
            slopes = self.regressions.basis.whitened(self.curve.slopes[1:], of_slopes=True)
            units = np.flatnonzero(np.broadcast_to(self.needed, len(fitted)))
            curve: Floats = np.concatenate(
                in_threads(lambda rows: self._raw(rows)[0] @ slopes, chunks(units))
            )
            fitted[units] += self.share * (self.curve.intercept + curve - fitted[units])
        return np.asarray(self.group.centre + self.group.scale * fitted)

    @cached_property
    def expected(self) -> Floats:
        """The same, but such that a unit that it learned from is left with its `residuals`."""
        expected, group = self.fitted.copy(), self.group
        expected[group.units] = group.centre + group.scale * group.outcome - self.residuals
        return expected

    def implied_weights(self, imbalance: Floats) -> tuple[Floats, float, float]:
        """Each outcome's weight in `imbalance @ fitted`, and two measures of that sum's bias.

        They are the bias under the slopes of all groups together, and its variance under the prior.
        """
        # A sample's interval and the population's ask for the same.
        if self._latest is None or not np.array_equal(self._latest[0], imbalance):
            self._latest = imbalance, self._implied_weights(imbalance)
        return self._latest[1]

    def _implied_weights(self, imbalance: Floats) -> tuple[Floats, float, float]:
        weights, regressions, scale = np.zeros(len(imbalance)), self.regressions, self.group.scale
        if (ridge := self.line) is None or not imbalance.any():
            return weights, 0.0, 0.0
        implied, unmet = ridge.implied_weights(imbalance @ self.values)
        bias = 0.0
        if (curve := self.curve) is not None:
            sums = in_threads(
                lambda rows: [imbalance[rows] @ part for part in self._raw(rows)],
                chunks(np.flatnonzero(imbalance)),
            )
            total, cut_off = (np.sum(parts, axis=0) for parts in zip(*sums, strict=True))
            beyond = np.pad(cut_off, (len(total) - len(cut_off), 0))
            wanted = regressions.basis.whitened(total)
            of_curve, unmet = curve.implied_weights(wanted)
            implied, ridge = implied + self.share * (of_curve - implied), curve
            reached = (implied / curve.roots @ curve.design)[1:]
            bias = float((reached - wanted - beyond) @ regressions.common_slopes)
        weights[self.group.units] = implied
        return weights, bias, float(ridge.noise * scale**2 * ridge.prior[1:] @ unmet**2)

    def _raw(self, rows: Ints) -> tuple[Floats, Floats]:
        """Some units' raw features with the sharp terms cut to `_reach`, and what was cut off."""
        raw = self.regressions.basis.raw(self.values[rows])
        terms = raw[:, raw.shape[1] - len(self.regressions.basis.terms) :]
        cut_off = terms - terms.clip(*self._reach)
        terms -= cut_off
        return raw, cut_off

    @cached_property
    def _reach(self) -> tuple[Floats, Floats]:
        """A term was chosen for the units at hand, so it holds for one more length of their range."""
        seen = self.regressions.basis.sharp(self.group.values)
        return seen.min(axis=0) - np.ptp(seen, axis=0), seen.max(axis=0) + np.ptp(seen, axis=0)


def chunks(units: Ints) -> list[Ints]:
    return [units[start : start + CHUNK] for start in range(0, len(units), CHUNK)]


def _design_effect(residuals: Floats, related: Ints) -> float:
    """How many related units are worth one independent unit."""
    ratio = (np.bincount(related, residuals) ** 2).sum() / max(float(residuals @ residuals), 1e-300)
    return float(np.clip(ratio, 1, len(related) / (related.max() + 1)))
