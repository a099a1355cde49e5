import base64
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

import compare
import fitness
import genmatch
from compare.analysis import Analysis
from genmatch.designs.genetic import Genetic
from tests.samples import lalonde

MARKUP, MATH, TEX = "<script>document.title='run'</script>", r"$\frac{a$ | _b_", r"[50%] & #1_{x}~^"


@pytest.fixture(scope="module")
def result():
    names = {"age": MARKUP, "educ": MATH, "re75": TEX, "re78": "<b>pay</b>"}
    data = genmatch.datasets.lalonde().rename(columns=names)
    sample = genmatch.Sample(data, "treat", [MARKUP, MATH, TEX])
    return genmatch.search(sample, max_evaluations=500, caliper={MARKUP: 0.1})


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    return compare.report(
        result, tmp_path_factory.mktemp("report") / "report.html", outcome="<b>pay</b>"
    )


def test_the_report_is_whole_offline_and_agrees_with_the_library(result, page):
    html, effect = page.read_text(encoding="utf-8"), genmatch.estimate(result.match, "<b>pay</b>")
    assert re.findall("<h2>(.*?)</h2>", html) == [
        "Sample flow", "Table 1", "Balance", "Overlap", "Distributions before and after",
        "Learned weights", "Convergence", "Against the frontier", "Beside plain baselines",
        "Effect", "Methods",
    ]  # fmt: skip
    assert all(address.startswith("data:") for address in re.findall('(?:src|href)="(.*?)"', html))
    methods = re.search('<p id="methods">(.*?)</p>', html)[1]
    for fact in (
        f"{effect.estimate:,.0f}",
        "FSATT",
        f"{result.match.n_treated} treated",
        "Diamond and Sekhon 2013",
        "at most 0.1 SD",
    ):
        assert fact in methods
    assert "<script>" not in html
    assert "<b>pay" not in html


def test_names_are_drawn_as_they_are(page):
    love_plot = base64.b64decode(re.search('base64,(.*?)"', page.read_text(encoding="utf-8"))[1])
    assert {MARKUP, MATH, TEX} <= {
        text.strip() for text in ElementTree.fromstring(love_plot).itertext()
    }


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_every_figure_and_runs_nothing(page, tmp_path):
    viewer = tmp_path / "viewer.html"
    viewer.write_text(
        f'<iframe src="{page.as_uri()}" width="900" onload="const d = this.contentDocument; '
        "document.body.textContent = JSON.stringify([d.title, [...d.images].map(i => i.naturalWidth > 0), "
        'd.documentElement.scrollWidth <= 900, d.body.innerText.includes(`document.title=`)])"></iframe>'
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        "chromium",
        *flags.split(),
        *as_root,
        f"--user-data-dir={tmp_path / 'profile'}",
        viewer.as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert '["Matching report: treat",[true,true,true,true,true],true,true]' in shown


def test_latex_markdown_and_notebooks_escape_names(result):
    latex, markdown = result.match.balance_latex(), result.match.balance_markdown()
    assert r"{[}50\%{]} \& \#1\_\{x\}\textasciitilde{}\textasciicircum{} & " in latex
    assert r"\$\textbackslash{}frac\{a\$ \textbar{} \_b\_ & " in latex
    assert r"| \$\\frac{a\$ \| \_b\_ | " in markdown
    assert f"| {result.match.balance()['smd'][TEX]:.3f} |" in markdown
    for html in (markdown, result._repr_html_(), result.match._repr_html_()):
        assert "&lt;script&gt;" in html
        assert "<script>" not in html


def test_plots_draw_on_the_axes_given(result, ax):
    matched = result.match
    assert sorted(matched.plot_balance(ax).lines[1].get_xdata()) == sorted(
        matched.balance()["smd"].abs()
    )
    ax.clear()
    assert [bar.get_width() for bar in result.plot_weights(ax).patches] == sorted(
        result.metric_weights, reverse=True
    )
    ax.clear()
    treated_after, controls_after = matched.plot_distribution(MATH, ax).lines[1::2]
    assert abs(treated_after.get_ydata() - controls_after.get_ydata()).max() == pytest.approx(
        matched.balance()["ks"][MATH]
    )


def test_any_matching_has_a_report(tmp_path):
    sample = lalonde()
    for matched in (
        genmatch.Match.from_weights(sample, pd.Series(1.0, sample.ids)),
        genmatch.match_full(sample, estimand="ATE"),
    ):
        html = compare.report(matched, tmp_path / "report.html").read_text(encoding="utf-8")
        assert "No outcome was named" in html
        assert f"({matched.estimand})" in html


def test_a_baseline_that_beats_the_search_is_a_concern():
    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "nodegr"])
    poor = genmatch.match(sample, basis="standardized", metric_weights=[0, 0, 1])
    analysis = Analysis(Genetic(**vars(poor.design), measure=fitness.SMD()).apply(poor.sample))
    smds = analysis.beside_baselines["largest SMD"]
    better = smds.index[smds < smds["this matching"]].tolist()
    assert better
    assert [
        concern.split()[1] for concern in analysis.concerns if "beats the search" in concern
    ] == better
