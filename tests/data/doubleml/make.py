"""Writes bounds.json: DoubleML's bounds, given the cell means and shares of a saturated model."""

import json
from pathlib import Path

import doubleml
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression

rng = np.random.default_rng(0)
cell = rng.integers(4, size=200)
t = (rng.random(200) < 0.2 + 0.15 * cell).astype(int)
data = pd.DataFrame(
    {"cell": cell, "t": t, "y": (cell + t * cell + 2 * rng.normal(size=200)).round(2)}
)
means = data.groupby(["t", "cell"])["y"].mean()
predictions = {
    "ml_g0": means[0][cell].to_numpy()[:, None],
    "ml_g1": means[1][cell].to_numpy()[:, None],
    "ml_m": data.groupby("cell")["t"].transform("mean").to_numpy()[:, None],
}
stored = {"doubleml": doubleml.__version__, "data": data.to_dict("list"), "shares": [0.1, 0.05]}
for estimand, score in {"ATE": "ATE", "ATT": "ATTE"}.items():
    model = doubleml.DoubleMLIRM(
        doubleml.DoubleMLData(data, "y", "t"), LinearRegression(), LogisticRegression(), score=score
    )
    model.fit(external_predictions={"t": predictions})
    found = model.sensitivity_analysis(*stored["shares"], level=0.975).sensitivity_params
    stored[estimand] = {
        "estimate": model.coef.item(),
        "robustness_value": found["rv"].item(),
        "robustness_value_interval": found["rva"].item(),
        **{name: model.sensitivity_elements[name].item() for name in ("sigma2", "nu2")},
        **{
            name: [found[name][end].item() for end in ("lower", "upper")]
            for name in ("theta", "ci")
        },
    }
Path(__file__).with_name("bounds.json").write_text(json.dumps(stored) + "\n")
