"""How far is a matching from the best possible one of its size?"""

from pathlib import Path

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
    scores["genetic"].plot().figure.savefig(folder / "verify_on_frontier.png")
    return scores


if __name__ == "__main__":
    main()
