"""Installed outside the checkout, the command does its main job."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def wheel(folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize(("source", "is_read_only"), [(wheel, True), (git_url, False)])
def test_the_example_runs_with_its_report(source, is_read_only, tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [*PIP, "install", *OFFLINE, "--no-compile", "--target", site, source(tmp_path)], check=True
    )
    environment = {
        **os.environ,
        "PYTHONPATH": str(site),
        "MPLCONFIGDIR": str(tmp_path / "matplotlib"),
    }
    if is_read_only:
        # Permissions do not stop root, but a file in each cache folder's place stops everyone.
        for package in site.rglob("__init__.py"):
            (package.parent / "__pycache__").touch()
        environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)

    def run(*arguments):
        return subprocess.check_output(
            [sys.executable, *arguments], env=environment, cwd=tmp_path, text=True
        )

    assert run("-c", "import genmatch; print(genmatch.__file__)").startswith(str(site))
    summary = run(
        site / "bin" / "genmatch", "run", "--example", "lalonde", "--out", "out", "--json"
    )
    assert json.loads(summary)["search"]["loss"][0] < 0.03
    assert "Methods" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert any(site.rglob("*.nbi")) != is_read_only
