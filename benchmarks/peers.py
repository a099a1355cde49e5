"""One match, from a ready sample, beside faiss, cKDTree, scikit-learn and a bare matrix product.

Times are CPU seconds, so a second thread gains nothing. Peers whiten, build and query, and neither
handle ties nor weigh units. faiss needs faiss-cpu. Name shapes to run only those, such as
50000x12, or 50000x12@30 with 30% treated.
"""

import sys
import time

import faiss
import numpy as np
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import genmatch
from benchmarks.data import STUDIES, synthetic, with_share
from benchmarks.measuring import Targets, show

SHAPES = [
    "23000x2", "27000x3@35", "45000x4@8", "21000x6@55", "70000x9@25", "32000x11", "26000x13@45",
    "55000x16@15", "38000x21", "22000x26@30", "90000x29@6", "21000x25@75", "26000x45", "19000x110",
]  # fmt: skip
MOST_TREE_COLUMNS, MOST_PEER_COLUMNS = 16, 30


def cpu_seconds(function, *arguments):
    """The least of several runs."""
    runs = []
    while len(runs) < 3 or (sum(runs) < 0.5 and len(runs) < 20):
        started = time.process_time()
        function(*arguments)
        runs.append(time.process_time() - started)
    return min(runs)


def whitened(sample):
    values = sample.distance.values
    variances, axes = np.linalg.eigh(np.cov(values.T))
    points = values @ (axes / np.sqrt(variances))
    return points[sample.treated], points[~sample.treated]


def with_faiss(sample):
    treated, controls = (group.astype(np.float32) for group in whitened(sample))
    return faiss.knn(treated, controls, 1)


def with_tree(sample):
    treated, controls = whitened(sample)
    return cKDTree(controls).query(treated)


def with_scikit_learn(sample):
    treated, controls = whitened(sample)
    return NearestNeighbors(n_neighbors=1).fit(controls).kneighbors(treated)


def compared(name, sample, targets):
    n_columns = len(sample.distance.names)
    ours = cpu_seconds(genmatch.match, sample)
    if n_columns > MOST_PEER_COLUMNS:
        treated, controls = (group.astype(np.float32) for group in whitened(sample))
        product = cpu_seconds(np.matmul, treated, controls.T)
        targets.at_most(f"times a float32 product's time, {name}", ours / product, 1.5)
        return {"ours": ours, "faiss": cpu_seconds(with_faiss, sample), "product": product}
    peers = {"faiss": with_faiss, "cKDTree": with_tree, "scikit-learn": with_scikit_learn}
    if n_columns > MOST_TREE_COLUMNS:
        del peers["cKDTree"]
    times = {peer: cpu_seconds(find, sample) for peer, find in peers.items()}
    if len(sample) >= 20_000:
        targets.at_least(f"times the best peer's speed, {name}", min(times.values()) / ours, 1.5)
    else:
        targets.at_most(f"times the best peer's time, {name}", ours / min(times.values()), 2)
    return {"ours": ours, **times}


def study_of(shape):
    if shape in STUDIES:
        return STUDIES[shape]()
    size, _, percent = shape.partition("@")
    n_rows, n_columns = map(int, size.split("x"))
    study = synthetic(n_rows, n_columns - n_columns // 3, n_columns // 3, seed=11)
    return with_share(study, int(percent) / 100) if percent else study


def main():
    targets = Targets()
    with threadpool_limits(1):
        rows = [
            {"data": shape, **compared(shape, study_of(shape).sample(), targets)}
            for shape in sys.argv[1:] or [*STUDIES, *SHAPES]
        ]
    show("CPU seconds for one Mahalanobis match", rows)
    targets.show()


if __name__ == "__main__":
    main()
