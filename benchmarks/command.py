"""The command's start-up: help, and the example with its report, with and without compiled kernels."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import Targets, timed


def main():
    targets, program = Targets(), Path(sys.executable).with_name("genmatch")
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*arguments):
            environment = {**os.environ, "NUMBA_CACHE_DIR": f"{folder}/kernels"}
            return timed(
                subprocess.run,
                [program, *arguments],
                env=environment,
                check=True,
                capture_output=True,
            )[0]

        example = "run", "--example", "lalonde", "--out", f"{folder}/out", "--overwrite"
        targets.at_most("--help: seconds", seconds("--help"), 0.5)
        targets.at_most("the example with its report, first run: seconds", seconds(*example), 40)
        targets.at_most("the example with its report: seconds", seconds(*example), 8)
    targets.show()


if __name__ == "__main__":
    main()
