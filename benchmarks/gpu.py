"""Whole searches on a GPU beside the same machine's CPU."""

import genmatch
from benchmarks.data import synthetic
from benchmarks.measuring import Targets, show, timed


def main():
    targets, rows = Targets(), []
    timed(genmatch.search, synthetic(5_000).sample(), device="cuda", max_evaluations=200)
    for n_rows, budget in ((100_000, None), (1_000_000, 640)):
        sample, losses = synthetic(n_rows, seed=2).sample(), set()
        for device, n_jobs in (("cuda", -1), ("cpu", -1)):
            seconds, result = timed(
                genmatch.search, sample, device=device, n_jobs=n_jobs, max_evaluations=budget
            )
            each = 1e3 * seconds / result.n_evaluations
            rows.append(
                {
                    "rows": n_rows,
                    "device": device,
                    "n_jobs": n_jobs,
                    "seconds": seconds,
                    "ms each": each,
                }
            )
            losses.add(result.loss)
        targets.at_most(f"distinct results over devices, {n_rows:,} rows", len(losses), 1)
    show("Time per candidate", rows)
    targets.at_most("ms per candidate on the GPU, 100,000 rows", rows[0]["ms each"], 1.5)
    targets.show()


if __name__ == "__main__":
    main()
