"""Shortlists of a pool, against brute force."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import genmatch
from genmatch.pools import partitions, passes
from tests.genmatch_cli.running import as_json

COVARIATES = ["age", "cost", "region", "day"]


@pytest.fixture(scope="module")
def pool():
    generator, n = np.random.default_rng(0), 3_000
    data = pd.DataFrame(
        {
            "age": generator.normal(50, 10, n),
            "cost": 1e9 + generator.lognormal(5, 1, n),
            "region": generator.choice(["north", "south", "east"], n),
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(generator.integers(400, size=n), "D"),
            "site": generator.integers(4, size=n),
            "treat": (generator.random(n) < 0.02) * 1,
            "y": generator.normal(size=n),
        }
    )
    # The last file alone has a level, and the first has no treated unit.
    data.loc[2_900:, "region"], data.loc[:999, "treat"] = "west", 0
    return data


@pytest.fixture
def folder(pool, tmp_path, monkeypatch):
    for module in (partitions, passes):
        monkeypatch.setattr(module, "VALUES_AT_ONCE", 2_500)
    for part in range(3):
        rows = pool[1_000 * part : 1_000 * (part + 1)]
        rows.to_parquet(tmp_path / f"part-{part}.parquet", row_group_size=500 * (part + 1))
    return tmp_path


def brute_force(pool, n_nearest, allows=lambda one, other: True):
    values = pd.get_dummies(
        pool[COVARIATES].assign(
            day=pool["day"].dt.day_of_year + 366 * (pool["day"].dt.year - 2020)
        ),
        drop_first=True,
    )
    values = values.astype(float) - values.mean()
    treated, controls = pool[pool["treat"] == 1], pool[pool["treat"] == 0]
    inverse = np.linalg.inv(values.cov())
    distances = cdist(
        values.loc[treated.index], values.loc[controls.index], "mahalanobis", VI=inverse
    )
    kept = set(treated.index)
    for row, (_, unit) in zip(distances, treated.iterrows(), strict=True):
        allowed = pd.Series(row, controls.index)[np.broadcast_to(allows(unit, controls), len(row))]
        kept |= set(allowed.nsmallest(n_nearest).index)
    return sorted(kept)


def test_a_shortlist_has_the_nearest_controls_however_the_pool_is_held(pool, folder):
    expected = brute_force(pool, 4)
    for source in (folder, folder / "*.parquet", dd.from_pandas(pool, npartitions=5)):
        table = genmatch.shortlist(source, "treat", COVARIATES, n_nearest=4)
        assert list(table.index) == expected
        pd.testing.assert_frame_equal(table, pool.loc[expected], check_dtype=False)
        assert table.attrs["shortlist"]["n_left"] == len(pool) - len(expected)


def test_a_shortlist_keeps_strata_calipers_and_windows(pool, folder):
    def allows(unit, controls):
        is_near = (controls["age"] - unit["age"]).abs() <= 0.05 * pool["age"].std(ddof=0)
        days = (controls["day"] - unit["day"]).dt.days
        return is_near & (controls["site"] == unit["site"]) & days.between(-90, 0)

    rules = {"exact": "site", "caliper": {"age": 0.05}, "raw_caliper": {"day": (-90, 0)}}
    table = genmatch.shortlist(folder, "treat", COVARIATES, n_nearest=4, **rules)
    assert list(table.index) == brute_force(pool, 4, allows) != brute_force(pool, 4)


def test_tied_controls_come_from_all_over_the_pool(pool, folder):
    table = genmatch.shortlist(folder, "treat", ["site"], n_nearest=30)
    controls = table.index[table["treat"] == 0]
    assert len(controls) == 4 * 30
    assert np.bincount(controls // 1_000).min() > 25


def test_a_partition_with_another_schema_is_named(pool, folder):
    for changed in (pool.drop(columns="y"), pool.astype({"age": str})):
        changed[:10].to_parquet(folder / "part-7.parquet")
        with pytest.raises(genmatch.DataError, match=r"part-7.parquet has another schema"):
            genmatch.shortlist(folder, "treat", COVARIATES)
    frame = dd.from_map(
        lambda at: changed if at else pool, [0, 1], meta=pool[:0], enforce_metadata=False
    )
    with pytest.raises(genmatch.DataError, match=r"Partition 1 differs .* 'age'"):
        genmatch.shortlist(frame, "treat", COVARIATES)


def test_incomplete_rows_are_left_only_when_asked(pool, tmp_path):
    gaps = pool.assign(age=pool["age"].mask(pool.index % 7 == 0))
    gaps.to_parquet(path := tmp_path / "pool.parquet")
    with pytest.raises(genmatch.DataError, match="missing values in 'age'"):
        genmatch.shortlist(path, "treat", COVARIATES)
    table = genmatch.shortlist(path, "treat", COVARIATES, n_nearest=2, missing="drop")
    assert list(table.index) == sorted(
        {*brute_force(gaps.dropna(), 2), *pool.index[pool["treat"] == 1]}
    )


def test_a_shortlist_serves_only_the_treated(folder):
    table = genmatch.shortlist(folder, "treat", COVARIATES, n_nearest=4)
    with pytest.raises(genmatch.OptionError, match="cannot give the ATE"):
        genmatch.match(genmatch.Sample(table, "treat", COVARIATES), estimand="ATE")
    with pytest.raises(genmatch.OptionError, match="cannot give the effects of arms"):
        genmatch.Arms(table.assign(arm=np.arange(len(table)) % 3), "arm", COVARIATES)


@pytest.mark.usefixtures("no_scores", "no_figures")
def test_the_command_says_what_it_left_behind_and_rebuilds(pool, folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("results")
    options = f"--treatment treat --covariates {','.join(COVARIATES)} --outcome y --design nearest"
    run = as_json("run", folder, *options.split(), "--shortlist", 4, "--out", out)
    n_left = len(pool) - len(brute_force(pool, 4))
    assert run["flow"]["left in the pool: not shortlisted"]["controls"] == n_left
    assert run["flow"]["in the data"]["controls"] == (pool["treat"] == 0).sum()
    assert f"left {n_left:,} rows behind" in (out / "report.html").read_text()
    rows = pd.read_csv(out / "matched.csv")
    assert rows["y"].to_numpy() == pytest.approx(pool["y"][rows["pool_row"] - 1].to_numpy())
    assert as_json("rebuild", out / "run.json")["effect"] == run["effect"]
