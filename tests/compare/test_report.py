import base64
import html as markup
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import compare
import fitness
import genmatch
from compare.analysis import Analysis, Question
from compare.reporting.blocks import Page, Section, Table
from compare.reporting.effects import outcomes
from compare.reporting.matching import flow_table
from compare.reporting.page import WIDTH, render
from compare.reporting.scores import baselines
from genmatch.designs.nearest import Genetic
from genmatch.presentation.plots import distributions_plot
from genmatch.presentation.tables import rounding, significant
from genmatch_cli.options import OutputOptions
from genmatch_cli.terminal import Printer
from tests.genmatch_cli.running import invoke
from tests.samples import lalonde, line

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
        "Sample flow", "Table 1", "Balance", "Overlap", "Against the frontier", "Effects",
        "Methods", "Appendix",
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


def on_a_phone(page, expression, tmp_path):
    """What a browser makes of an expression in `d`, which is the page at 390 pixels wide."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    viewer = tmp_path / "viewer.html"
    viewer.write_text(
        f'<iframe src="{page.as_uri()}" width="390" onload="const d = this.contentDocument; '
        f'document.body.textContent = JSON.stringify({expression})"></iframe>'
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
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


def test_a_browser_shows_every_figure_and_runs_nothing(page, tmp_path):
    facts = (
        "[d.title, [...d.images].map(i => i.naturalWidth > 0), "
        "d.documentElement.scrollWidth <= 390, d.body.innerText.includes(`document.title=`)]"
    )
    shown = on_a_phone(page, facts, tmp_path)
    assert '["Matching report: treat",[true,true,true,true,true,true],true,true]' in shown


def test_a_frontier_table_of_ranges_fits_a_phone(tmp_path):
    row = ["0.00125", "0 to 0.00125", "0 to 0.00125, not verified", "94.3"]
    table = pd.DataFrame([row], ["largest SMD"], ["This matching", "Best possible", "Gap", "Size"])
    page = tmp_path / "report.html"
    page.write_text(render(Page("", [Section("", [Table(table)])])), encoding="utf-8")
    hidden = "[...d.querySelectorAll(`.table`)].map(t => t.scrollWidth - t.clientWidth)"
    assert "<body>[0]" in on_a_phone(page, hidden, tmp_path)


def test_a_long_name_stays_within_its_figure():
    long = "number_of_comorbid_conditions_recorded_at_baseline_visit"
    data = genmatch.datasets.lalonde().rename(columns={"educ": long})
    matched = genmatch.match(genmatch.Sample(data, "treat", ["age", long]))
    figure = Figure(figsize=(WIDTH, 2.2), layout="constrained")
    distributions_plot(matched.plot_distribution, ["age", long], figure.subplots())
    figure.draw_without_rendering()
    assert figure.axes[1].xaxis.label.get_window_extent().x1 <= figure.bbox.x1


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


def test_any_matching_has_a_report(tmp_path, small_budgets):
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
    poor = Genetic(basis="standardized", metric_weights=[0, 0, 1], measure=fitness.SMD())
    baselines(section := Section(), Analysis([poor.apply(sample)]))
    smds = section.blocks[0].frame["largest SMD"]
    better = smds.index[smds < smds["this matching"]].tolist()
    assert better
    assert [
        concern.split()[1] for concern in section.concerns if "beats the search" in concern
    ] == better


@pytest.fixture
def without_figures(monkeypatch, no_figures, few_rounds):
    monkeypatch.setattr("compare.comparison.SCORE_WORK", 0.05)
    monkeypatch.setattr("compare.analysis.SCORE_WORK", 0.05)


def written(result, folder, **options):
    return compare.report(result, folder / "report.html", **options).read_text(encoding="utf-8")


def answer_in(html):
    topics = re.findall(r"<dt>(.*?)</dt>\s*<dd.*?>(.*?)</dd>", html)
    return {topic: markup.unescape(sentence) for topic, sentence in topics}


def methods_in(html):
    return markup.unescape(re.search('<p id="methods">(.*?)</p>', html)[1])


def test_the_answer_comes_first_and_no_term_is_left_bare(result, page):
    html, matched = page.read_text(encoding="utf-8"), result.match
    said, effect = answer_in(html), genmatch.estimate(matched, "<b>pay</b>")
    assert list(said) == [
        "Effect",
        "Whose effect",
        "Balance",
        "Frontier",
        "Hidden bias",
        "Concerns",
    ]
    assert html.index("</dl>") < html.index("<h2>")
    assert f"on <b>pay</b> is a difference in means of {effect.estimate:,.0f}" in said["Effect"]
    assert ("excludes 0" in said["Effect"]) == (effect.p_value < 0.05)
    assert f"the {matched.n_treated} treated units that remain" in said["Whose effect"]
    assert f"the {185 - matched.n_treated} dropped" in said["Whose effect"]
    assert f"is {matched.balance()['smd'].abs().max():.3f}," in said["Balance"]
    assert not re.search(r"\bami\b|pair_distance|\de-\d", re.sub('src=".*?"', "", html))


def test_a_wide_study_shows_its_worst_terms_and_no_curves_of_indicators(tmp_path, without_figures):
    flags = pd.DataFrame(np.random.default_rng(0).integers(2, size=(120, 31))).add_prefix("x")
    matched = genmatch.match(genmatch.Sample(flags, "x0", list(flags)[1:]))
    html, smds = written(matched, tmp_path), matched.balance()["smd"].abs()
    section = html[html.index("<h2>Balance") : html.index("<h2>Overlap")]
    shown = re.findall(r"<th>(x\d+)</th>", section)
    assert smds[shown].tolist() == sorted(smds, reverse=True)[:25]
    assert set(re.findall(r"<th>(x\d+)</th>", html.partition("<h2>Appendix")[2])) == set(smds.index)
    assert "Distributions" not in html
    assert answer_in(html)["Balance"].startswith("Balance is poor")
    assert f"by {(smds > 0.1).sum()} of 30 terms" in answer_in(html)["Balance"]


def test_the_methods_name_the_score_and_the_estimator_that_were_used(tmp_path, without_figures):
    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ"])
    on_score = genmatch.match_propensity(sample, caliper=0.5, estimand="ATC")
    text = methods_in(written(on_score, tmp_path, outcome="re78", bias_adjust=False))
    assert "logistic regression on age and educ. We sought one match for each control," in text
    assert "0.5 SD on the logit of the propensity score" in text
    assert "We did not adjust" in text
    strata = genmatch.match_exact(sample, "married")
    text = methods_in(written(strata, tmp_path, outcome="re78", bias_adjust=True))
    assert "by linear regression" in text
    assert "from a weighted regression, robust" in text
    assert "Abadie" not in text


def test_labels_and_levels_are_text_in_every_section(tmp_path, without_figures):
    data = genmatch.datasets.lalonde()
    data = data.assign(
        kind=data["married"].map({0: "<i>no", 1: "<i>yes"}), **{"<i>t": data["age"], "<i>e": 1}
    )
    labels = {"treat": "<i>arm", "educ": "<i>school", "re78": "<i>pay"}
    matched = genmatch.match(genmatch.Sample(data, "treat", ["educ", "kind"], labels=labels))
    options = {"by": "kind", "time": "<i>t", "event": "<i>e", "bias_adjust": False}
    html = written(matched, tmp_path, outcome="re78", **options)
    assert "<i>" not in html
    assert "effect of <i>arm on <i>pay" in answer_in(html)["Effect"]
    assert "on <i>school and kind" in methods_in(html)
    assert "where kind was <i>yes" in methods_in(html)


def test_a_frontier_within_strata_claims_nothing_beyond_them(tmp_path, without_figures):
    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["nodegr", "married"])
    matched = genmatch.match_exact(sample, "married")
    unconfined = compare.score(genmatch.Match.from_weights(sample, matched.weights))
    assert unconfined.upper < compare.score(matched).lower
    verdict, advice = answer_in(written(matched, tmp_path))["Frontier"].split(". ")
    assert "within the same strata" in verdict
    assert "within the same strata" in advice


def test_the_best_on_another_measure_is_not_to_be_kept_with_poor_means():
    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "nodegr"])
    whole = genmatch.Match.from_weights(sample, pd.Series(1.0, sample.ids))
    score = compare.score(whole, "ks")
    assert score.gap == 0
    assert whole.balance()["smd"].abs().max() > 0.1
    assert score.advice.startswith("An SMD is over 0.1")


def test_advice_under_sample_weights_fits_the_imbalance_and_the_design():
    data = line(range(3, 13), np.linspace(0, 14, 30), w=1 + np.arange(40) % 3)
    sample = genmatch.Sample(data, "t", ["x"], sample_weights="w")
    score = compare.score(genmatch.match(sample))
    assert "allowing for their sample weights" in score.size_definition
    errors = score.expected_error["rmse"]
    assert score.advice.startswith("Refine")
    assert errors["refined"] < 0.95 * errors["matching"]
    assert compare.score(score.recommended).advice.startswith("Keep")


def test_the_treated_level_is_named_and_exact_matches_are_not_called_adjusted(
    tmp_path, without_figures
):
    data = genmatch.datasets.lalonde()
    data["arm"] = data["treat"].map({0: "waiting", 1: "trained"})
    sample = genmatch.Sample(data, "arm", ["nodegr", "married"], treated="waiting")
    html = written(genmatch.match_exact(sample), tmp_path, outcome="re78")
    assert "effect of arm (waiting versus trained) on re78" in answer_in(html)["Effect"]
    assert "average treatment effect on the treated (ATT)" in answer_in(html)["Whose effect"]
    assert "No differences remained" in methods_in(html)
    assert "corrects for" not in html


def test_an_estimate_that_the_model_leaves_alone_does_not_make_matches_exact(
    tmp_path, without_figures
):
    data = line(np.arange(20.0) + 0.5, np.arange(30.0)).eval("event = 1 * (t == 1 and x < 4)")
    matched = genmatch.match(genmatch.Sample(data, "t", ["x"]))
    effect = genmatch.estimate(matched, "event")
    assert effect.estimate == pytest.approx(effect.unadjusted, rel=1e-12)
    text = methods_in(written(matched, tmp_path, outcome="event"))
    assert "We adjusted for the differences that remained" in text
    assert "No differences remained" not in text


def test_several_outcomes_have_their_labels_gaps_and_clusters(tmp_path, without_figures):
    data = genmatch.datasets.lalonde()
    data = data.assign(town=data.index % 20, re75=data["re75"].mask(data.index % 9 == 0))
    options = {"cluster": "town", "balance": ["educ"], "labels": {"re75": "Pay in 1975"}}
    matched = genmatch.match(genmatch.Sample(data, "treat", ["age"], **options))
    html = written(matched, tmp_path, outcome=["re78", "re75"], bias_adjust=False)
    assert "For Pay in 1975, it is only among" in answer_in(html)["Whose effect"]
    assert "<th>Pay in 1975</th>" in html
    assert "influence function, in 20 clusters of town" in methods_in(html)
    assert "also judged on educ" in methods_in(html)


def test_each_outcome_and_the_subgroups_name_their_own_standard_error(tmp_path, without_figures):
    data = genmatch.datasets.lalonde().eval("rare = 1 * (re78 > 25000)")
    matched = genmatch.match(genmatch.Sample(data, "treat", ["age", "educ"]))
    options = {"bias_adjust": "linear", "by": "married"}
    text = methods_in(written(matched, tmp_path, outcome=["re78", "rare"], **options))
    assert "errors for re78 came from the formula for matching with replacement" in text
    assert "errors for rare came from the estimator's influence function" in text
    assert "Within subgroups, standard errors came from the estimator's influence function" in text


def test_imputations_are_judged_by_the_worst_of_them(tmp_path, without_figures):
    samples = [genmatch.Sample(line([1, 2, 3], x), "t", ["x"]) for x in ([1, 2, 3], [2, 3, 4])]
    matchings = list(map(genmatch.match, samples))
    assert not matchings[0].balance()["smd"].any()
    said = answer_in(written(matchings, tmp_path))["Balance"]
    assert said.startswith("Balance is poor")
    assert "in any of the 2 imputations is 0.333," in said


def test_rosenbaums_bounds_reach_the_report(tmp_path, without_figures):
    data = genmatch.datasets.lalonde().eval("pay = re78 + 2000 * treat")
    data.to_csv(tmp_path / "data.csv")
    options = "--treatment treat --covariates married --outcome pay --design optimal --gammas 1,2"
    shown = invoke("run", tmp_path / "data.csv", *options.split(), "--out", tmp_path / "out").stdout
    assert "The bounds are about the unadjusted differences" in shown
    html = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    bounds = json.loads((tmp_path / "out" / "run.json").read_text(encoding="utf-8"))["sensitivity"]
    assert "<h3>Rosenbaum&#39;s bounds</h3>" in html
    assert f"by {bounds['critical_gamma']:.2f} or more" in methods_in(html)


def test_the_commands_report_offers_flags_and_pythons_keywords(tmp_path, without_figures):
    data = line([*range(10), *range(20, 30)], np.linspace(0, 10, 30), w=1 + np.arange(50) % 3)
    data.to_csv(tmp_path / "data.csv")
    options = "--treatment t --covariates x --design nearest --sample-weights w"
    invoke("run", tmp_path / "data.csv", *options.split(), "--out", tmp_path / "run")
    invoke("rebuild", tmp_path / "run" / "run.json", "--out", tmp_path / "rebuilt")
    for folder in ("run", "rebuilt"):
        html = (tmp_path / folder / "report.html").read_text(encoding="utf-8")
        assert "use --common-support;" in html
        assert "sample_weights" not in html
    matched = genmatch.match(genmatch.Sample(data, "t", ["x"]))
    assert "use common_support=['x'];" in markup.unescape(written(matched, tmp_path))


@pytest.mark.parametrize("contrast", ["difference", "ratio"])
def test_bounds_that_point_the_other_way_are_no_support(contrast, tmp_path, without_figures):
    data = line(np.arange(30.0) + 5, np.arange(30.0))
    data.eval("y = 10 + x - t + sin(7 * x) / 10").to_csv(tmp_path / "data.csv")
    options = f"--treatment t --covariates x --outcome y --design optimal --contrast {contrast}"
    shown = invoke(
        "run", tmp_path / "data.csv", *options.split(), "--gammas", 2, "--out", tmp_path / "out"
    ).stdout
    html = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert html.count("the bounds give the estimate no support") == 2
    for text in (" ".join(shown.split()), html):
        assert "unadjusted differences within pairs, which point the other way" in text
        assert "could reach" not in text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-15.1, "-15.10"),
        (9.99996, "10.00"),
        (12_345.6, "12,346"),
        (2e-5, "0.00002000"),
        (-0.0, "0"),
    ],
)
def test_numbers_keep_four_figures(value, text):
    assert significant(value) == text


def test_means_on_a_small_scale_keep_their_figures(tmp_path, without_figures):
    data = line([1, 2, 3, 12], [1, 2, 4, 5])
    data.assign(x=data["x"] * 1e-6).to_csv(tmp_path / "data.csv")
    options = "--treatment t --covariates x --design nearest --raw-caliper x=1.5e-6 --verbose"
    shown = invoke("run", tmp_path / "data.csv", *options.split()).stdout
    composition, balance = (row.split() for row in shown.splitlines() if row.startswith("x "))
    assert composition[1:3] == ["0.0000020", "0.0000120"]
    assert balance[1:3] == ["0.0000020", "0.0000020"]


def test_a_comparison_has_a_report(tmp_path, without_figures):
    sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["black", "married"])
    found = compare.measures(sample, {"<i>": "smd"}, outcome="re78", seeds=1, max_evaluations=20)
    html, estimates = written(found, tmp_path), found.summary["estimate"].drop("unmatched")
    assert f"from {estimates.min():,.0f} to {estimates.max():,.0f}" in answer_in(html)["Effect"]
    assert "Empirical Economics 61(1), 489-502" in html
    assert "<i>" not in html
    with pytest.raises(genmatch.OptionError, match="outcome does not apply to a comparison"):
        written(found, tmp_path, outcome="re78")


def test_the_terminal_follows_the_same_order_within_100_columns(tmp_path, without_figures):
    long = "the_age_in_whole_years_at_the_first_interview"
    genmatch.datasets.lalonde().rename(columns={"age": long}).to_csv(tmp_path / "data.csv")
    options = f"--treatment treat --covariates {long},re74 --outcome re78 --by married --verbose"
    shown = invoke("run", tmp_path / "data.csv", *options.split(), "--max-evaluations", 70).stdout
    assert max(map(len, shown.splitlines())) <= 100
    assert shown.startswith("Effect: ")
    titles = ("Concerns:", "Sample flow", "Balance\n", "Against the", "Effects\n", "Weights in")
    places = [shown.index(f"\n{title}") for title in titles]
    assert places == sorted(places)


def test_the_flow_counts_each_row_once():
    data = line([1, 2, 50, None], [1, 2, 3, 4, None, None])
    sample = genmatch.Sample(data, "t", ["x"], missing="drop")
    flow = flow_table(genmatch.match(sample, raw_caliper={"x": 1}))
    assert flow.to_numpy().tolist() == [[4, 6], [1, 2], [1, 0], [0, 2], [2, 2]]
    assert flow.index[-2:].tolist() == ["not used as a match", "matched"]


def test_wide_characters_count_for_two_columns_in_the_terminal(capsys):
    printer = Printer(OutputOptions())
    printer.say("低密度 " * 40)
    printer.finish({})
    lines = capsys.readouterr().out.splitlines()
    assert [line.split() for line in lines] == [["低密度"] * n for n in (14, 14, 12)]


def test_a_table_too_wide_for_the_terminal_keeps_every_number_whole(capsys):
    numbers = 1_000_000.0 + np.arange(28).reshape(2, 14)
    printer = Printer(OutputOptions())
    printer.table("Wide", pd.DataFrame(numbers, ["a" * 70, "b"]).add_prefix("column "))
    printer.finish({})
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 100
    assert {f"{number:,.0f}" for number in numbers.flat} <= set(shown.split())


@pytest.mark.parametrize("target", ["population", "sample"])
def test_the_page_gives_the_samples_interval_beside_the_populations(target):
    data = genmatch.datasets.lalonde().eval("gain = re78 / 100 + 20 * treat * age")
    matched = genmatch.match(genmatch.Sample(data, "treat", ["age"]))
    question = Question(outcomes={"gain": "gain"}, outcome="gain", options={"target": target})
    outcomes(section := Section(), Analysis([matched], question))
    shown = section.blocks[0].frame["95% interval"]
    for row, kind in (("In the population", "population"), ("In this sample", "sample")):
        low, high = genmatch.estimate(matched, "gain", target=kind).ci
        assert shown[row] == f"{low:.0f} to {high:.0f}"
    assert shown["In the population"] != shown["In this sample"]
    assert ("in this sample" in section.answer["Effect"]) == (target == "sample")


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        ((1899.1, 187.2, 3611.0), "1,899 187 3,611"),
        ((1.0005, 0.9882, 1.013), "1.000 0.988 1.013"),
        ((-0.00004, -1.23, 1.24), "0.00 -1.23 1.24"),
        ((1.3, 0.004, 452.0), "1.300 0.004 452.000"),
        ((0.0, np.nan, np.inf), "0 nan inf"),
    ],
)
def test_an_estimate_and_its_interval_share_their_decimals(numbers, texts):
    assert " ".join(map(rounding(numbers), numbers)) == texts


def test_a_notebook_shows_a_row_for_each_lead_and_each_pair_of_arms():
    rows = [
        {"id": i // 2, "t": i % 2, "d": i % 8 == 1, "y": i**2 % 11, "arm": i % 3} for i in range(80)
    ]
    long = pd.DataFrame(rows)
    panel = genmatch.Sample.from_panel(long, unit="id", time="t", treatment="d", covariates=["y"])
    arms = genmatch.Arms(long, "arm", ["id"]).match()
    for one in (genmatch.event_study(genmatch.match(panel), "y"), arms.estimate("y")):
        assert one._repr_html_().count("<tr>") == 1 + len(one.table)


def test_a_notebook_shows_an_effect_a_score_and_a_sensitivity_as_tables(result, small_budgets):
    effect = genmatch.estimate(result.match, "<b>pay</b>")
    assert "<td>{:,.0f} to {:,.0f}</td>".format(*effect.ci) in effect._repr_html_()
    for one in (effect, compare.score(result), genmatch.sensitivity(result.match, "<b>pay</b>")):
        assert "<table>" in one._repr_html_()
        assert not re.search("<script>|<b>", one._repr_html_())
