"""How much rounding to forgive, when one huge value must not blur all the others."""

import numpy as np

from genmatch_core.arrays import EPSILON, Floats, Ints

LEAST_FILL, FILL_JUMP = 1e9, 1e6
NEGLIGIBLE = 1e-9


def without_fill_values(column: Floats) -> Floats:
    """A column less any values, such as 1e20 for "not known", that dwarf the rest."""
    sizes = np.abs(column)
    if sizes.max() < LEAST_FILL:
        return column
    levels = np.unique(sizes[sizes > 0])
    jumps = (levels[1:] >= LEAST_FILL) & (levels[1:] / FILL_JUMP > levels[:-1])
    return column[sizes <= levels[jumps.argmax()]] if jumps.any() else column


def as_decimals(singles: Floats) -> Floats:
    """The decimals that single-precision values stand for: 0.7 for 0.699999988."""
    decimals = singles
    with np.errstate(all="ignore"):
        exponents = np.floor(np.log10(np.abs(singles)))
        for n_digits in (7, 6):
            scale = 10.0 ** (n_digits - 1 - exponents)
            rounded = np.round(singles * scale) / scale
            fits = (rounded.astype(np.float32) == singles) & (singles % 1 != 0)
            decimals = np.where(fits, rounded, decimals)
    return decimals


def decimals_if_decisive(singles: Floats, width: float) -> Floats:
    """The decimals, if a caliper allows other pairs of them. Checkpoints hash the values."""

    def reach(levels: Floats) -> Ints:
        return np.searchsorted(levels, levels + caliper_limit(levels, width), side="right")

    levels = np.unique(singles)
    return singles if (reach(levels) == reach(as_decimals(levels))).all() else as_decimals(singles)


def caliper_limit(values: Floats, width: float) -> float:
    """The largest computed difference that counts as within `width`.

    0.8 − 0.6 exceeds 0.2 in floating point, and must still pass a caliper of 0.2. The limit stops
    short of every difference that is too wide for the rounding of its own two values.
    """
    slack = float(2 * EPSILON * np.abs(values).max())
    if slack <= NEGLIGIBLE * width or (values == values.round()).all():
        return width + min(slack, NEGLIGIBLE * width)
    levels = np.unique(values)
    reach = levels + (width + 2 * EPSILON * (np.abs(levels) + width))
    beyond = np.searchsorted(levels, reach, side="right")
    too_wide = np.append(levels, np.inf)[beyond] - levels
    return min(width + slack, float(np.nextafter(too_wide.min(), 0)))
