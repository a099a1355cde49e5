"""`shortlist` on a pool of Parquet files, beside reading its columns and running faiss on them.

python -m benchmarks.shortlist [millions of rows]
"""

import os
import signal
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd

import genmatch
from benchmarks.data import claims
from benchmarks.measuring import Targets, isolated, show, timed

N_TREATED, N_NEAREST, N_CHECKED, ROWS_PER_FILE = 5_000, 50, 20, 1_000_000
COVARIATES = claims(10).covariates


def write_pool(folder, n_files):
    for at in range(n_files):
        study = claims(ROWS_PER_FILE, at, share=N_TREATED / n_files / ROWS_PER_FILE)
        study.data.to_parquet(folder / f"part{at:03}.parquet")


def encoded(rows):
    levels = {"region": "sew", "plan": ["ppo", "public"]}
    flags = [rows[name] == level for name, each in levels.items() for level in each]
    return np.column_stack([rows[[x for x in COVARIATES if x not in levels]], *flags]) * 1.0


def files_in(folder, count=None):
    for path in sorted(folder.iterdir())[:count]:
        rows = pd.read_parquet(path, columns=[*COVARIATES, "treat"])
        yield encoded(rows), rows["treat"].to_numpy() == 1


def first_pass(folder):
    """The treated, and the matrix that whitens the pool."""
    treated, products = [], 0
    for values, is_treated in files_in(folder):
        treated.append(values[is_treated])
        products += (ones := np.column_stack([np.ones(len(values)), values])).T @ ones
    moments = products / products[0, 0]
    covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
    return np.vstack(treated), np.linalg.inv(np.linalg.cholesky(covariance)).T


def faiss_seconds(folder, n_files):
    """The search is timed on two files, and scaled up. It keeps distances, and fetches no rows."""
    import faiss

    seconds, (treated, whitening) = timed(first_pass, folder)
    centre = treated.mean(axis=0)

    def search():
        for values, is_treated in files_in(folder, 2):
            ends = (treated - centre) @ whitening, (values[~is_treated] - centre) @ whitening
            faiss.knn(*(end.astype(np.float32) for end in ends), N_NEAREST)

    return seconds + timed(search)[0] * n_files / 2


def by_us(folder, scheduler=None):
    return genmatch.shortlist(folder, "treat", COVARIATES, n_nearest=N_NEAREST, scheduler=scheduler)


def n_differing(folder, table):
    """Of some treated units, how many have other nearest distances in the table than in the pool."""
    treated, whitening = first_pass(folder)
    checked = treated[:: len(treated) // N_CHECKED] @ whitening

    def nearest(controls):
        squares = (((controls - one) ** 2).sum(axis=1) for one in checked)
        return np.array([np.sort(np.partition(one, N_NEAREST)[:N_NEAREST]) for one in squares])

    parts = [nearest(values[~treated] @ whitening) for values, treated in files_in(folder)]
    listed = nearest(encoded(table[table["treat"] == 0]) @ whitening)
    return (~np.isclose(listed, np.sort(np.hstack(parts))[:, :N_NEAREST])).any(axis=1).sum()


def on_cluster(folder, n_workers, kill_after=None):
    from distributed import LocalCluster

    with LocalCluster(n_workers=n_workers, threads_per_worker=1, dashboard_address=None) as cluster:
        if kill_after:
            threading.Timer(kill_after, os.kill, [cluster.workers[0].pid, signal.SIGKILL]).start()
        return timed(by_us, folder, cluster.scheduler_address)


def main(n_files=50):
    targets = Targets()
    with tempfile.TemporaryDirectory() as name:
        write_pool(folder := Path(name), n_files)
        by_us(folder / "part000.parquet")  # It compiles the kernels.
        (seconds, table), peak = isolated(timed, by_us, folder)
        peer, peer_peak = isolated(faiss_seconds, folder, n_files)
        rows = [("local threads", seconds, peak), ("pandas and faiss", peer, peer_peak)]
        targets.at_most("over faiss's time", seconds / peer, 3)
        targets.at_most("peak MB", peak, 3_000)
        targets.at_most("checked units unlike brute force", n_differing(folder, table), 0)
        some = sorted(folder.iterdir())[: n_files // 5]
        expected = by_us(some)
        for n_workers, kill_after in ((1, None), (2, None), (2, seconds / 10)):
            taken, found = on_cluster(some, n_workers, kill_after)
            title = f"a fifth, on {n_workers} workers{', one killed' * bool(kill_after)}"
            rows.append((title, taken, np.nan))
            targets.at_least(f"{title}: the same table", found.equals(expected), 1)
    title = f"{n_files} million rows, of which {len(table):,} are kept"
    show(title, pd.DataFrame(rows, columns=["", "seconds", "peak MB"]))
    targets.show()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
