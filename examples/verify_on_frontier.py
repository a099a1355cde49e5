"""How far is a matching from the best possible one of its size?"""

from pathlib import Path

from matplotlib.figure import Figure

import compare
import genmatch


def main(folder=Path(), max_evaluations=None):
    data = genmatch.datasets.lalonde()
    sample = genmatch.Sample(data, "treat", genmatch.datasets.LALONDE_COVARIATES)
    matchings = {
        "Mahalanobis": genmatch.match(sample),
        "genetic": genmatch.search(sample, "ks", max_evaluations=max_evaluations).match,
    }
    scores = {name: compare.score(matched, "ks") for name, matched in matchings.items()}
    for name, score in scores.items():
        print(f"{name}: {score}")
        print(f"  It reached {score.share_achieved:.0%} of the achievable improvement.")
        print(
            f"  The frontier is as well balanced at an effective size of {score.larger_size:.0f}."
        )
    print(scores["genetic"].best.balance()[["ks_before", "ks"]])

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    matchings["genetic"].plot_balance(left, measure="ks")
    scores["genetic"].plot(right)
    figure.savefig(folder / "verify_on_frontier.png", dpi=110)
    return scores


if __name__ == "__main__":
    main()
