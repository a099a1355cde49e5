"""The genetic front against a single search and the weighted frontier, on `ks`."""

import time

import compare
import genmatch
from benchmarks.data import STUDIES
from benchmarks.measuring import Targets, show, timed


def with_cpu_seconds(function, *arguments, **options):
    started = time.process_time()
    _, result = timed(function, *arguments, **options)
    return time.process_time() - started, result


def main(seeds=(10, 11, 12)):
    rows, targets = [], Targets()
    for name in ("NSW", "NHEFS"):
        sample = STUDIES[name]().sample()
        compare.score(genmatch.search_front(sample, "ks", max_evaluations=1, max_matches=1))
        for seed in seeds:
            options = {"fitness": "ks", "seed": seed, "n_jobs": 1}
            single_seconds, single = with_cpu_seconds(genmatch.search, sample, **options)
            seconds, front = with_cpu_seconds(genmatch.search_front, sample, **options)
            score_seconds, score = with_cpu_seconds(compare.score, front)
            near = score.table[score.table["value"] <= 2 * single.loss[0]]
            efficiency = max(near["size_efficiency"], default=0.0)
            rows.append(
                {
                    "data": name,
                    "seed": seed,
                    "single loss": single.loss[0],
                    "single seconds": single_seconds,
                    "front's least loss": front.table["loss"].min(),
                    "front seconds": seconds,
                    "points": len(front.table),
                    "score seconds": score_seconds,
                }
            )
            targets.at_least(f"{name}, seed {seed}: size efficiency", efficiency, 0.7)
            targets.at_most(f"{name}, seed {seed}: time ratio", seconds / single_seconds, 5)
    show("The front beside a single search, in CPU seconds", rows)
    targets.show()


if __name__ == "__main__":
    main()
