"""The default pipeline beside BART with the propensity score, on the ACIC 2016 and IHDP benchmarks.

python -m benchmarks.accuracy.public FOLDER NAME [most instances] [store]

The data are GPL, and so no part of the project. The folder has `NAME.csv.gz` with the covariates, and
`NAME.npz` with each instance's `z`, `y`, `truth` and `bart`: an estimate with its interval.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import genmatch

# Settings were chosen on this many of the shuffled instances, which are left out here.
N_TUNING = {"acic": 40, "ihdp": 50}


def errors(covariates, arrays, instance):
    """The estimates' errors and the intervals' ends, ours and BART's, in SDs of the outcome."""
    data = covariates.assign(z=1 * arrays["z"][instance], y=1.0 * arrays["y"][instance])
    result = genmatch.search(genmatch.Sample(data, "z", list(covariates)), n_jobs=1)
    effect = genmatch.estimate(genmatch.refine(result), "y", target="sample")
    both = np.array([[effect.estimate, *effect.ci], arrays["bart"][instance]])
    return ((both - arrays["truth"][instance]) / data["y"].std()).tolist()


def report(name, results):
    error, low, high = np.moveaxis(results, 2, 0)
    for title, values, power in (("RMSE", error**2, 2), ("length", high - low, 1)):
        ours, barts = values.mean(axis=0) ** (1 / power)
        shares = values / values.mean(axis=0)
        mcse = ours / barts * np.std(shares[:, 0] - shares[:, 1]) / np.sqrt(len(values)) / power
        print(
            f"{name} {title}: {ours:.4f}, BART {barts:.4f}, ratio {ours / barts:.2f} ({mcse:.2f})"
        )
    print(
        f"{name} covered, of {len(error)}: ours and BART's", ((low <= 0) & (high >= 0)).sum(axis=0)
    )


def main(folder, name, most=1000, store=None):
    covariates = pd.read_csv(Path(folder, f"{name}.csv.gz"))
    arrays = dict(np.load(Path(folder, f"{name}.npz")))
    instances = np.random.default_rng(2027).permutation(len(arrays["z"]))[N_TUNING[name] :]
    results = json.loads(Path(store).read_text()) if store and Path(store).exists() else []
    for instance in instances[len(results) : int(most)]:
        results.append(errors(covariates, arrays, instance))
        if store:
            Path(store).write_text(json.dumps(results))
    report(name, np.array(results))


if __name__ == "__main__":
    warnings.simplefilter("ignore", genmatch.MatchingWarning)
    main(*sys.argv[1:])
