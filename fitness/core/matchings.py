"""A batch of matchings, as a fitness sees it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from genmatch_core.arrays import Flags, Floats, Ints


class Group(NamedTuple):
    """One group's weighted rows in each of several matchings, stored end to end.

    Matching `m` owns entries `starts[m]` up to `starts[m + 1]`. A row may appear more than once,
    and its weights then add.

    Parameters
    ----------
    starts
        Where each matching's entries start, and then where the last one's end.
    rows, weights
        Each entry's position in the sample, and its weight.

    Examples
    --------
    >>> import fitness, numpy as np
    >>> group = fitness.Group(np.array([0, 2, 3]), np.array([0, 1, 1]), np.ones(3))
    >>> group.of(0)[0].tolist()
    [0, 1]
    """

    starts: Ints
    rows: Ints
    weights: Floats

    @classmethod
    def from_weights(cls, weights: Floats) -> Self:
        """One matching, from a weight for every row of the sample; 0 if it is not in the group."""
        rows = np.flatnonzero(weights)
        return cls(np.array([0, len(rows)]), rows, weights[rows])

    def of(self, matching: int) -> tuple[Ints, Floats]:
        """The rows and weights of the matching at one position in the batch."""
        span = slice(self.starts[matching], self.starts[matching + 1])
        return self.rows[span], self.weights[span]

    def sums(self, entries: Floats) -> Floats:
        """Add up, within each matching, an array that has one element or row per entry."""
        return np.add.reduceat(entries, self.starts[:-1])


@dataclass(frozen=True, eq=False)
class Matchings:
    """Several matchings of one sample, none of them empty.

    In a search the groups are aligned: entry `i` of `treated` is paired with entry `i` of
    `controls`, and both carry the pair's weight, unless matches count for their own sample weights.

    Parameters
    ----------
    treated, controls
        The two groups' weighted rows.
    pair_weights
        The pairs' weights, where the two groups' differ from them.

    Examples
    --------
    >>> import fitness, numpy as np
    >>> group = fitness.Group(np.array([0, 2, 3]), np.array([0, 1, 1]), np.ones(3))
    >>> len(fitness.Matchings(group, group._replace(rows=np.array([2, 3, 3]))))
    2
    """

    treated: Group
    controls: Group
    pair_weights: Floats | None = None

    @classmethod
    def from_pairs(cls, starts: Ints, treated: Ints, controls: Ints, weights: Floats) -> Self:
        """Matchings whose pairs are listed end to end.

        Parameters
        ----------
        starts
            Where each matching's entries start, and then where the last one's end.
        treated, controls, weights
            Each pair's two rows, and its weight.

        Returns
        -------
        Matchings
            With the groups aligned.

        Examples
        --------
        >>> import fitness, numpy as np
        >>> rows = np.array([0, 1]), np.array([2, 2])
        >>> fitness.Matchings.from_pairs(np.array([0, 2]), *rows, np.ones(2)).sizes.tolist()
        [2.0]
        """
        return cls(Group(starts, treated, weights), Group(starts, controls, weights))

    @classmethod
    def from_weights(cls, weights: Floats, treated: Flags) -> Self:
        """One matching without pairs, from a weight for every row of the sample.

        Parameters
        ----------
        weights
            0 for a row that is not used.
        treated
            Which rows are treated.

        Returns
        -------
        Matchings
            A batch of one, whose groups are not aligned.

        Examples
        --------
        >>> import fitness, numpy as np
        >>> treated = np.array([True, False, False])
        >>> fitness.Matchings.from_weights(np.ones(3), treated).controls.rows.tolist()
        [1, 2]
        """
        return cls(Group.from_weights(weights * treated), Group.from_weights(weights * ~treated))

    def __len__(self) -> int:
        return len(self.treated.starts) - 1

    @cached_property
    def sizes(self) -> Floats:
        """Each matching's total pair weight."""
        return self.treated.sums(self.treated.weights)


def as_matchings(
    seekers: Ints,
    partners: Ints,
    weights: Floats,
    treated: Flags,
    starts: Ints | None = None,
    tilts: Floats | None = None,
) -> Matchings:
    """Pairs as a fitness sees them, by group rather than by role. They are one matching by default.

    With `tilts`, each partner weighs that many times its pair's weight.
    """
    seeks = treated[seekers]
    starts = np.array([0, len(weights)]) if starts is None else starts
    ends = np.where(seeks, seekers, partners), np.where(seeks, partners, seekers)
    if tilts is None:
        return Matchings.from_pairs(starts, *ends, weights)
    return Matchings(
        Group(starts, ends[0], weights * np.where(seeks, 1.0, tilts)),
        Group(starts, ends[1], weights * np.where(seeks, tilts, 1.0)),
        weights,
    )
