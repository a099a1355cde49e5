"""Start-up, with and without compiled kernels: the command, and a short script beside MatchIt's.

MatchIt is timed if `Rscript` is on the path, or named by the environment variable RSCRIPT.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.data import NHEFS_COVARIATES, nhefs
from benchmarks.measuring import RSCRIPT, Targets, processor_timed, run_r, show

SCRIPT = """
import pandas as pd
import genmatch
sample = genmatch.Sample(pd.read_csv("{path}"), "treat", {covariates})
print(genmatch.match_propensity(sample, replace=False).balance())
"""
MATCHIT = 'library(MatchIt); summary(matchit(treat ~ ., data = read.csv("{path}")))'


def main():
    targets, program = Targets(), Path(sys.executable).with_name("genmatch")
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode, which a checkout may not be allowed to write.
        environment = {
            **os.environ,
            "PYTHONDONTWRITEBYTECODE": "",
            "NUMBA_CACHE_DIR": f"{folder}/kernels",
        }

        def seconds(*arguments, program=program):
            return processor_timed(
                subprocess.run,
                [program, *arguments],
                env=environment,
                check=True,
                capture_output=True,
            )[0]

        path = f"{folder}/nhefs.csv"
        nhefs().data[["treat", *NHEFS_COVARIATES]].to_csv(path, index=False)
        script = SCRIPT.format(path=path, covariates=NHEFS_COVARIATES)
        first, *later = (seconds("-c", script, program=sys.executable) for _ in range(6))
        row = {"first run": first, "later runs": min(later)}
        if RSCRIPT:
            row["MatchIt"] = min(
                processor_timed(run_r, MATCHIT.format(path=path))[0] for _ in range(5)
            )
            targets.at_most("a script on NHEFS: times MatchIt's", min(later) / row["MatchIt"], 2)
        show("A script on NHEFS, seconds", [row])

        example = "run", "--example", "lalonde", "--out", f"{folder}/out", "--overwrite"
        targets.at_most("--help: seconds", seconds("--help"), 0.5)
        targets.at_most("the example with its report, first run: seconds", seconds(*example), 40)
        targets.at_most("the example with its report: seconds", seconds(*example), 8)
    targets.show()


if __name__ == "__main__":
    main()
