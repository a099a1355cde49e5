"""How much of the gap to the frontier `refine` closes after a default search, and how quickly."""

import compare
import genmatch
from benchmarks import data
from benchmarks.measuring import Targets, show, timed

STUDIES = {
    **data.STUDIES,
    "NHEFS wide": data.nhefs_wide,
    "Cohort": data.cohort,
    "Poor overlap": data.poor_overlap,
}
# Settings were chosen on seed 0's searches, and on other draws of the synthetic data.
SEED = 1


def main():
    rows, targets = [], Targets()
    for name, study in STUDIES.items():
        _, sample = timed(study().sample)
        for measure in ("smd", "ks", "hellinger"):
            _, result = timed(genmatch.search, sample, measure, seed=SEED)
            if name == "NSW":
                genmatch.refine(result)  # compiles
            seconds, refined = timed(genmatch.refine, result)
            before, after = (compare.score(one) for one in (result, refined))
            closed = 1 - (after.value - after.lower) / (before.value - before.lower or 1)
            rows.append(
                {
                    "data": name,
                    "measure": measure,
                    "search": before.value,
                    "refined": after.value,
                    "bound": after.lower,
                    "gap closed": closed,
                    "size": before.size,
                    "refined size": after.size,
                    "stretch": mean_distance(refined) / mean_distance(result.match),
                    "seconds": seconds,
                }
            )
            if measure == "smd":
                goal = max(before.value / 10, 0.001)
                if after.lower <= goal:
                    targets.at_most(f"{name}: largest SMD", after.value, goal)
            else:
                targets.at_least(f"{name}: share of the {measure} gap closed", closed, 0.6)
            targets.at_most(f"{name}, {measure}: seconds", seconds, 3 if name == "Cohort" else 1)
    _, result = timed(genmatch.search, data.synthetic(100_000).sample(), max_evaluations=128)
    for measure in ("smd", "ks", "hellinger"):
        targets.at_most(
            f"100,000 rows, {measure}: seconds", timed(genmatch.refine, result, measure)[0], 15
        )
    show("Refining a default search", rows)
    targets.show()


def mean_distance(matched):
    weights = matched.pairs["weight"].to_numpy()
    return weights @ matched.distances.to_numpy() / weights.sum()


if __name__ == "__main__":
    main()
