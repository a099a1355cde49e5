"""Concerns say what triggered them, and a wrong option is refused with the right hint."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

import compare
import genmatch
from tests.samples import lalonde, line, on_line


def test_a_matching_that_worsens_the_variance_ratios_has_a_concern():
    signs = np.tile([-1.0, 1.0], 20)
    # Variances of 1 for the treated, and of 1/1.9 and 1/1.95 for the controls that are kept.
    data = line(signs, [*signs / 1.9**0.5, *signs * (2 / 0.7 - 1 / 1.9) ** 0.5])
    data["z"] = np.tile(np.sort(signs), 3)
    data["z"] *= np.repeat([1, 1.95**-0.5, (2 / 1.3 - 1 / 1.95) ** 0.5], 40)
    sample = genmatch.Sample(data, "t", ["x", "z"])
    (concern,) = genmatch.Match.from_weights(sample, np.repeat([1.0, 1.0, 0.0], 40)).concerns
    assert "1.90 for 'x' (0.70 before matching)" in concern
    assert "1.95 for 'z' (1.30 before matching)" in concern
    assert genmatch.Match.from_weights(sample, np.ones(120)).concerns == ()


def concerns_with_control_weights(n_treated, weights):
    sample = on_line(np.arange(n_treated) % 2, np.arange(len(weights)) % 2)
    return genmatch.Match.from_weights(sample, np.r_[np.ones(n_treated), weights]).concerns


def test_a_small_effective_size_is_not_blamed_on_the_heaviest_controls():
    (concern,) = concerns_with_control_weights(1200, np.ones(100))
    assert "effective sample size of 100.0" in concern
    assert "under 10% of the 1,200" in concern
    assert "heaviest" not in concern
    assert concerns_with_control_weights(900, np.ones(100)) == ()


def test_heavy_controls_are_named_with_their_share():
    (concern,) = concerns_with_control_weights(40, np.r_[np.full(4, 20.0), np.ones(20)])
    assert "the heaviest 5 hold 81%" in concern


@pytest.mark.parametrize(("replace", "count"), [(False, 2), (True, 100_000)])
def test_variance_neighbors_is_refused_where_it_cannot_act(replace, count):
    matched = genmatch.match(lalonde(), replace=replace)
    with pytest.raises(genmatch.OptionError) as refusal:
        genmatch.estimate(matched, "re78", variance_neighbors=count)
    assert refusal.value.option == "variance_neighbors"


def test_a_misspelt_keyword_suggests_the_right_one(tmp_path):
    with pytest.raises(genmatch.OptionError, match=r"Did you mean '?population\b"):
        genmatch.search(lalonde(), populaton=100)
    with pytest.raises(genmatch.OptionError, match=r"Did you mean '?outcome\b"):
        compare.report(genmatch.match(lalonde()), tmp_path / "report.html", outcom="re78")
    assert not list(tmp_path.iterdir())


def test_an_unknown_contrast_never_suggests_another_quantity():
    with pytest.raises(genmatch.OptionError, match="hazard_ratio") as refusal:
        genmatch.estimate(genmatch.match(lalonde()), "re78", contrast="hazard_ratio")
    assert "Did you mean" not in str(refusal.value)


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert genmatch.__version__ == project["version"]
