"""The counts per bin that minimise both L1 and L2, at any number of kept controls.

With m controls, a bin that holds a share p of the treated has the quota q = m p. Its k-th control
adds 2(k − q) − 1 to the squared error, and the same clipped to [−1, 1] to the absolute error. So
the m smallest values of k − q are best for both. Bins with equal treated totals form one class.
"""

from typing import NamedTuple, Self

import numpy as np

from genmatch_core.arrays import Floats, Ints, offsets
from genmatch_core.kernels import kernel


class Classes(NamedTuple):
    """For class c and a cap L, entry `starts[c] + L` holds sums over the class's bins."""

    totals: Floats  # the treated total of each of its bins
    n_bins: Ints
    starts: Ints
    kept: Ints  # Σ min(controls, L)
    kept_squares: Ints  # Σ min(controls, L)²

    @classmethod
    def of(cls, treated_totals: Floats, capacities: Ints) -> tuple[Self, Ints]:
        """The classes, and each bin's."""
        totals, class_of = np.unique(treated_totals, return_inverse=True)
        n_bins = np.bincount(class_of)
        deepest = np.zeros(len(totals), dtype=np.int64)
        np.maximum.at(deepest, class_of, capacities)
        starts = offsets(deepest + 1)
        owners = np.repeat(np.arange(len(totals)), deepest + 1)
        # How many of a class's bins have an L-th control.
        ending = np.cumsum(np.bincount(starts[class_of] + capacities, minlength=starts[-1]))
        cap = np.arange(starts[-1]) - starts[owners]
        reaching = (offsets(n_bins)[owners + 1] - np.append(0, ending[:-1])) * (cap > 0)
        kept, squares = np.cumsum(reaching), np.cumsum(reaching * (2 * cap - 1))
        kept, squares = kept - kept[starts[owners]], squares - squares[starts[owners]]
        return cls(totals, n_bins, starts, kept, squares), class_of


@kernel
def _entry(starts: Ints, group: int, cap: int) -> int:
    return min(starts[group] + cap, starts[group + 1] - 1)


@kernel
def allocate(classes: Classes, size: int, guess: int) -> tuple[Floats, Ints, Ints, int]:
    """Each class's quota, its cap, how many of its bins get one more, and the caps' surplus.

    Every cap is the whole part of the quota plus one common surplus, sought from `guess`.
    """
    totals, n_bins, starts, kept, _ = classes
    quotas = size * totals / (totals * n_bins).sum()
    floors = quotas.astype(np.int64)

    def filled(surplus: int) -> int:
        count = 0
        for group in range(len(totals)):
            count += kept[_entry(starts, group, floors[group] + surplus)]
        return count

    surplus = guess
    while surplus > 0 and filled(surplus) > size:
        surplus -= 1
    while filled(surplus) < size and filled(surplus + 1) <= size:
        surplus += 1
    left, caps, extras = size - filled(surplus), floors + surplus, np.zeros_like(floors)
    rooms = np.zeros_like(floors)
    for group in range(len(totals)):
        cap = caps[group]
        rooms[group] = kept[_entry(starts, group, cap + 1)] - kept[_entry(starts, group, cap)]
    with_room = np.flatnonzero(rooms)
    for group in with_room[np.argsort((floors - quotas)[with_room], kind="mergesort")]:
        extras[group] = min(left, rooms[group])
        left -= extras[group]
    return quotas, caps, extras, surplus


@kernel
def sweep_errors(classes: Classes, sizes: Ints) -> tuple[Floats, Floats]:
    """The least L1, and the least L2, at each of some rising sizes."""
    _, n_bins, starts, kept, kept_squares = classes
    l1, l2 = np.empty(len(sizes)), np.empty(len(sizes))
    surplus = np.int64(0)  # Numba would compile `allocate` again for a literal 0.
    for index in range(len(sizes)):
        quotas, caps, extras, surplus = allocate(classes, sizes[index], surplus)
        shortfall, squares = 0.0, 0.0
        for group in range(len(quotas)):
            floor, cap, extra, count = int(quotas[group]), caps[group], extras[group], n_bins[group]
            fraction, below = quotas[group] - floor, kept[_entry(starts, group, floor)]
            above = kept[_entry(starts, group, floor + 1)] - below if cap > floor else extra
            shortfall += count * floor - below + fraction * (count - above)
            # In whole numbers about the quota's floor, so that nothing cancels.
            total = kept[_entry(starts, group, cap)] + extra
            square = kept_squares[_entry(starts, group, cap)] + extra * (2 * cap + 1)
            square += floor * (count * floor - 2 * total)
            squares += square + fraction * (count * fraction - 2 * (total - count * floor))
        l1[index], l2[index] = (
            shortfall / sizes[index],
            np.sqrt(max(squares, 0.0)) / (2 * sizes[index]),
        )
    return l1, l2
