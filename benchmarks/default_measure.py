"""Which measure should be the default? The seven, unadjusted and with the linear adjustment."""

import compare
from benchmarks.measuring import timed


def main():
    designs = ["multivariate", "multivariate-linear"]
    seconds, study = timed(
        compare.simulate,
        designs,
        replications=500,
        baselines=["mahalanobis", "propensity"],
        estimate_options={"bias_adjust": True},
    )
    columns = [
        "bias",
        "rmse",
        "rmse_mcse",
        "coverage",
        "bias_unadjusted",
        "rmse_unadjusted",
        "n_failed",
    ]
    print(study.table[columns].round(3).to_string(), f"\n{seconds:.0f} s")
    # Every method sees the same draws, so differences from smd are paired.
    for column in ("estimate", "unadjusted"):
        errors = study.replications.pivot(
            index=["design", "replication"], columns="method", values=column
        )
        squares = (errors - 1) ** 2
        gaps = squares.sub(squares["smd"], axis=0).drop(columns="smd").groupby("design")
        print(f"\n{column}: mean squared error less smd's, in standard errors")
        print((gaps.mean() / gaps.sem()).round(1).to_string())


if __name__ == "__main__":
    main()
