"""What spreading gains over swaps after a default search, how far seeds move it, and its time."""

import numpy as np
from scipy.stats import gmean

import compare
import genmatch
from benchmarks import data
from benchmarks.measuring import Targets, show, timed

STUDIES = {**data.STUDIES, "NHEFS wide": data.nhefs_wide, "Cohort": data.cohort}
N_SEEDS = 10


def over_seeds(results, outcome, spread):
    """Means over the seeds, and the estimate's SD among them."""
    seconds, refined = zip(
        *(timed(genmatch.refine, one, spread=spread) for one in results), strict=True
    )
    effects = [timed(genmatch.estimate, one, outcome)[1] for one in refined]
    smd, ks = np.mean([one.balance()[["smd", "ks"]].abs().max() for one in refined], axis=0)
    estimates, errors = np.transpose([(effect.estimate, effect.se) for effect in effects])
    return {
        "effective controls": np.mean([one.effective_sizes[1] for one in refined]),
        "largest SMD": smd,
        "largest KS": ks,
        "SD / SE": estimates.std(ddof=1) / errors.mean(),
        "seconds": np.median(seconds),
    }


def gap_left(sample, measure):
    """The gap to the frontier's bound, each at its own size, as a share of the search's."""
    _, result = timed(genmatch.search, sample, measure)
    before, after = compare.score(result), compare.score(genmatch.refine(result))
    return (after.value - after.lower) / (before.value - before.lower)


def main():
    rows, gaps, ratios, targets = [], [], [], Targets()
    for name, make in STUDIES.items():
        study = make()
        _, sample = timed(study.sample)
        results = [timed(genmatch.search, sample, seed=seed)[1] for seed in range(N_SEEDS)]
        swaps, spread = (over_seeds(results, study.outcome, spread) for spread in (False, True))
        rows += [
            {"data": name, "by": "swaps", **swaps},
            {"data": name, "by": "spreading", **spread},
        ]
        ratios.append([spread[fact] / swaps[fact] for fact in ("effective controls", "largest KS")])
        bound = compare.score(genmatch.refine(results[0])).lower
        targets.at_most(f"{name}: largest SMD above the bound", spread["largest SMD"] - bound, 0.01)
        targets.at_most(f"{name}: SD over seeds / SE", spread["SD / SE"], 0.1)
        targets.at_most(f"{name}: seconds", spread["seconds"], 2 if name == "Cohort" else 0.2)
        gaps.append({"data": name, **{one: gap_left(sample, one) for one in ("ks", "hellinger")}})
        for measure in ("ks", "hellinger"):
            targets.at_most(f"{name}: share of the {measure} gap left", gaps[-1][measure], 0.4)
    size, ks = gmean(ratios)
    targets.at_least("effective controls, over swaps'", size, 1.6)
    targets.at_most("largest KS, over swaps'", ks, 0.7)
    _, result = timed(genmatch.search, data.synthetic(200_000).sample(), max_evaluations=16)
    targets.at_most("200,000 rows: seconds", timed(genmatch.refine, result)[0], 10)
    show(f"Refining a default search, over {N_SEEDS} seeds", rows)
    show("The share of the gap to the frontier that is left", gaps)
    targets.show()


if __name__ == "__main__":
    main()
