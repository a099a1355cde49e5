"""A plug-in gets calipers, strata and arms from `PairingDesign`, and `Arms` applies any design."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import frontier
import genmatch
from genmatch.designs.registry import DESIGNS
from tests.genmatch.outside_designs import Lottery, Radius
from tests.genmatch_cli.running import as_json
from tests.samples import random_frame

NAMES = ["x0", "x1"]
DATA = random_frame(np.random.default_rng(4), 120, 2, tied=False).assign(arm=np.arange(120) % 3)
SAMPLE = genmatch.Sample(DATA, "t", NAMES)
RULES = {"exact": ["g"], "raw_caliper": {"u": 1.0}}
X, T, G, U = (DATA[name].to_numpy() for name in (NAMES, "t", "g", "u"))
ALLOWED = (G[:, None] == G) & (np.abs(U[:, None] - U) <= 1)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(DESIGNS, "radius", Radius)


def within_radius(units):
    """Which pairs are allowed and near, by the Mahalanobis distance of some units."""
    return ALLOWED & (cdist(X, X, "mahalanobis", VI=np.linalg.inv(np.cov(X[units].T))) <= 1)


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_it_chooses_among_the_pairs_that_the_rules_allow(estimand):
    focal = {"ATT": T, "ATC": ~T, "ATE": T | ~T}[estimand]
    pairs = within_radius(slice(None)) & (T[:, None] != T) & focal[:, None]
    shares = pairs / pairs.sum(axis=1, keepdims=True).clip(1)
    with pytest.warns(genmatch.MatchingWarning, match="the design chose none"):
        matched = Radius(estimand=estimand, **RULES).apply(SAMPLE)
    assert matched.weights.tolist() == pytest.approx(shares.sum(axis=0) + shares.sum(axis=1))
    assert set(matched.dropped.index) == set(np.flatnonzero(focal & ~pairs.any(axis=1)))
    assert "agree exactly on g" in matched.design.describe(matched)


def test_its_strata_stay_exact_under_sample_weights_and_after_refining():
    sample = genmatch.Sample(DATA, "t", NAMES, sample_weights="u")
    matched = genmatch.refine(Radius(**RULES).apply(sample))
    totals = matched.weights.groupby([G, T]).sum().unstack()
    assert totals[True].tolist() == pytest.approx(totals[False].tolist())


def test_a_pair_that_is_not_allowed_is_refused():
    @dataclass(frozen=True, kw_only=True, eq=False)
    class Careless(Radius):
        def choose(self, allowed, sample):
            return allowed.assign(partner=allowed["partner"].to_numpy()[::-1])

    with pytest.raises(genmatch.DataError, match="only allowed ones"):
        Careless(**RULES).apply(SAMPLE)
    with pytest.raises(genmatch.DataError, match="returned 0 pairs"):
        Radius(radius=0).apply(SAMPLE)


@pytest.mark.usefixtures("small_budgets")
def test_the_command_gives_it_its_rules(tmp_path):
    DATA.to_csv(path := tmp_path / "study.csv", index=False)
    flags = "--treatment t --covariates x0,x1 --design radius --exact g --raw-caliper u=1"
    printed = as_json("run", path, *flags.split())
    assert printed["matching"] == genmatch.record(Radius(**RULES).apply(SAMPLE))["matching"]


def test_arms_keep_the_units_that_a_plug_in_matches_in_every_arm():
    arms, arm = genmatch.Arms(DATA, "arm", NAMES, focal=0), DATA["arm"].to_numpy()
    matched = arms.apply(Radius(**RULES))
    pairs = [
        within_radius(np.isin(arm, (0, level))) & (arm[:, None] == 0) & (arm == level)
        for level in (1, 2)
    ]
    kept = pairs[0].any(axis=1) & pairs[1].any(axis=1)
    assert kept.sum() < min(one.any(axis=1).sum() for one in pairs)
    received = sum((one[kept] / one[kept].sum(axis=1, keepdims=True)).sum(axis=0) for one in pairs)
    assert matched.weights.tolist() == pytest.approx(kept + received)


# Made when needed, or each worker would compile every kernel while it collects.
OTHERS = {
    "plug-in": lambda: Radius(radius=2, **RULES),
    "propensity": lambda: genmatch.match_propensity(SAMPLE, caliper=0.3).design,
    "optimal": lambda: genmatch.match_optimal(SAMPLE, **RULES).design,
    "full": lambda: genmatch.match_full(SAMPLE, **RULES).design,
    "coarsened": lambda: genmatch.match_coarsened(SAMPLE, 4).design,
    "subclass": lambda: genmatch.match_subclass(SAMPLE, 3).design,
    "refined": lambda: genmatch.refine(genmatch.match(SAMPLE, **RULES)).design,
}


@pytest.mark.parametrize(
    ("name", "focal"),
    [(name, focal) for name in OTHERS for focal in (0, None) if focal == 0 or name != "optimal"],
)
def test_every_arm_stands_for_one_target_and_is_rebuilt(name, focal):
    arms = genmatch.Arms(DATA, "arm", NAMES, focal=focal)
    matched = arms.apply(OTHERS[name]())
    n_kept = (120 if focal is None else 40) - matched.n_lost
    assert matched.weights.groupby(DATA["arm"]).sum().tolist() == pytest.approx([n_kept] * 3)
    means = [np.average(DATA["y"], weights=matched.weights * (DATA["arm"] == at)) for at in (0, 1)]
    effects = matched.effects("y", bias_adjust=False)
    assert effects["estimate"].iloc[0] == pytest.approx(means[1] - means[0])
    assert len(matched.balance())
    rebuilt = genmatch.rebuild(json.loads(json.dumps(genmatch.record(matched))), arms)
    assert rebuilt.weights.equals(matched.weights)
    assert rebuilt.effects("y").equals(matched.effects("y"))


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (lambda: Radius(estimand="ATE"), "estimand"),
        (OTHERS["optimal"], "needs focal"),
        (lambda: frontier.best(SAMPLE, "smd").design, "only weights"),
        (lambda: Lottery, "Expected a design"),
    ],
)
def test_a_design_that_cannot_serve_arms_is_refused(design, message):
    with pytest.raises(genmatch.OptionError, match=message):
        genmatch.Arms(DATA, "arm", NAMES).apply(design())
