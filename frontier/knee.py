"""Where a curve that is known at a few sizes needs another."""

import numpy as np
import pandas as pd

from frontier.family import Family

# A straight line may miss the curve by this share of its whole rise.
MOST_ERROR = 0.01


def most_doubtful(values: pd.Series, family: Family) -> float | None:
    """The size at which a straight line between known ones could mislead most, if any does.

    A curve that bends upwards lies below that line, and above those of the stretches beside it.
    """
    sizes, heights = values.index.to_numpy(float), values.to_numpy()
    if len(sizes) < 3:
        return None
    slopes, widths = np.diff(heights) / np.diff(sizes), np.diff(sizes)
    bends = np.maximum(np.diff(slopes), 0)
    errors = np.minimum(np.append(np.inf, bends), np.append(bends, np.inf)) * widths / 2
    errors = np.minimum(errors, np.abs(np.diff(heights)) / 2)
    for stretch in np.argsort(-errors, kind="stable"):
        if errors[stretch] <= max(
            MOST_ERROR * np.ptp(heights), family.negligible, 1e-9 * family.scale
        ):
            break
        low, high = sizes[stretch : stretch + 2]
        if low < (size := round(family.size_between(low, high))) < high:
            return size
    return None
