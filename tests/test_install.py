"""Installed outside the checkout, the command does its main job and the tutorials run as written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
TUTORIALS = "".join(
    page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/tutorial*.md"))
)
# The tutorial's few kernels in this folder are the ones that each install must compile itself.
UNCOMPILED = Path("fitness", "measures")
# The frontier's solvers take most of the tutorial's time.
SMALL_BUDGETS = "import genmatch_core.budgets\ngenmatch_core.budgets.OPERATIONS_PER_UNIT = 2e6\n"
# One process runs the tutorial and then the installed command, so that it starts only once.
THEN_THE_COMMAND = """
import runpy, sys
print(genmatch.__file__)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def wheel(folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


def lend_compiled_kernels(site):
    """Copy the checkout's caches, so that the same kernels are not compiled again."""
    for installed in site.rglob("*.py"):
        source = ROOT / installed.relative_to(site)
        caches = list(source.parent.glob(f"__pycache__/{source.stem}.*.nb[ic]"))
        if caches and source.parent != ROOT / UNCOMPILED:
            shutil.copystat(source, installed)  # numba knows a source by its time and size
            (installed.parent / "__pycache__").mkdir(exist_ok=True)
            for cache in caches:
                shutil.copy(cache, installed.parent / "__pycache__")


@pytest.mark.parametrize(("source", "is_read_only"), [(wheel, True), (git_url, False)])
def test_the_tutorials_and_the_example_run(source, is_read_only, tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [*PIP, "install", *OFFLINE, "--no-compile", "--target", site, source(tmp_path)], check=True
    )
    environment = {**os.environ, "PYTHONPATH": str(site)}
    lend_compiled_kernels(site)
    if is_read_only:
        # Permissions do not stop root, but a file in a cache folder's place stops everyone.
        for package in site.rglob("__init__.py"):
            (package.parent / "__pycache__").touch()
        environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
        environment["MPLCONFIGDIR"] = matplotlib.get_cachedir()

    code = "".join(re.findall(r"```python\n(.*?)```", TUTORIALS, re.DOTALL)) + THEN_THE_COMMAND
    command = [site / "bin" / "genmatch", "run", "--example", "lalonde", "--json"]
    command += ["--out", "out"] if source is wheel else ["--max-evaluations", "2000"]
    printed = subprocess.check_output(
        [sys.executable, "-c", SMALL_BUDGETS + code, *command],
        env=environment,
        cwd=tmp_path,
        text=True,
    )
    tutorial, summary = printed.split(str(site / "genmatch" / "__init__.py"))
    assert "ATT on re78" in tutorial
    assert "Placebo test" in tutorial
    assert json.loads(summary)["search"]["loss"][0] < 0.03
    for report in ["report.html", "castle.html", *["out/report.html"] * (source is wheel)]:
        assert "Methods" in (tmp_path / report).read_text(encoding="utf-8")
    assert any((site / UNCOMPILED).rglob("*.nbi")) != is_read_only
