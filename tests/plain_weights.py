"""Plain versions of what a match weighs under sample weights, from docs/methods.md."""

import numpy as np
import pandas as pd


def expected_weights(x, u):
    """Newton's method on the penalised gamma likelihood."""
    curved = [column for column in x.T if len(set(column)) > 2]
    columns = list(x.T)
    if 30 * len(curved) <= len(u):
        columns += [np.abs(c - np.quantile(c, share)) for c in curved for share in (1 / 3, 2 / 3)]
    scaled = [(c - c.mean()) / c.std() for c in columns if np.ptp(c)]
    design, penalty = np.column_stack([np.ones(len(u)), *scaled]), np.diag([0] + [2] * len(scaled))
    slopes = np.linalg.lstsq(design, np.log(u), rcond=None)[0]
    for _ in range(30):
        ratio = u / np.exp(design @ slopes)
        gradient = design.T @ (ratio - 1) - penalty @ slopes
        slopes += np.linalg.solve(design.T * ratio @ design + penalty, gradient)
    return np.exp(design @ slopes)


def factors(x, treated, u, classes):
    """`classes` lists, from the coarsest, the columns on which units count as alike."""
    result = pd.Series(1.0, range(len(u)))
    sizes = result.groupby([treated, *classes[-1]]).size()
    if sizes.groupby(level=0).mean().min() >= 5:
        return result.to_numpy()
    for group in (treated, ~treated):
        own = u[group] / u[group].mean()
        result[group] = own / expected_weights(x[group], own).astype(np.float32)
    for columns in classes:
        alike = result.groupby([treated, *columns])
        result /= alike.transform("mean") ** ((alike.transform("size") - 1) / 9).clip(upper=1)
    return result.to_numpy()


def given(pairs, x, treated, u, strata=None, classes=None):
    """What j weighs in its pair with the focal unit i."""
    if not np.ptp(u):
        return pairs
    strata = np.zeros(len(u)) if strata is None else strata
    own = factors(x, treated, u, classes or [[strata], [strata, *x.T]])
    result = pairs * ((pairs > 0) @ own / np.maximum((pairs > 0).sum(axis=1), 1))[:, None]
    for group in (side & (strata == one) for side in (treated, ~treated) for one in set(strata)):
        if pairs[group].any():
            result[group] *= pairs[group].sum() / result[group].sum()
    return result
