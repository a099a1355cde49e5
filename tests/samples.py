"""Small samples that several test files use."""

import numpy as np
import pandas as pd

import genmatch


def line(treated, controls, **columns):
    """A DataFrame with one covariate `x`, treated rows first."""
    t = [1] * len(treated) + [0] * len(controls)
    return pd.DataFrame({"t": t, "x": [*treated, *controls], **columns})


def on_line(treated, controls, **options):
    return genmatch.Sample(line(treated, controls), "t", ["x"], **options)


def lalonde(**options):
    data = genmatch.datasets.lalonde()
    return genmatch.Sample(data, "treat", genmatch.datasets.LALONDE_COVARIATES, **options)


def random_frame(generator, n, k, tied):
    """Covariates x0.., a treatment `t`, an outcome `y`, a stratum `g` and weights `u`."""
    while True:
        if tied:
            x = generator.integers(0, generator.integers(2, 5, k), (n, k)) * 1.0
        else:
            x = generator.standard_normal((n, k)) @ (np.eye(k) + 0.4 * generator.random((k, k)))
        t = generator.random(n) < 0.25 + 0.3 * (x[:, 0] > x[:, 0].mean())
        spreads = np.linalg.eigvalsh(np.atleast_2d(np.cov(x.T)))
        correlated = k > 1 and spreads[0] < 1e-3
        if min(t.sum(), (~t).sum()) >= min(4, n // 3) and spreads[0] > 0 and not correlated:
            break
    return pd.DataFrame(
        {
            **{f"x{column}": x[:, column] for column in range(k)},
            "t": t,
            "y": x.sum(axis=1) + t * (1 + x[:, 0]) + generator.standard_normal(n),
            "g": generator.integers(0, 3, n),
            "u": generator.uniform(0.2, 3, n),
        }
    )


def covariates_of(frame):
    return [name for name in frame.columns.tolist() if name.startswith("x")]


def pair_set(matched):
    """The pairs as a set of (treated, control, rounded weight)."""
    return {(t, c, round(w, 10)) for t, c, w in matched.pairs.itertuples(index=False)}
