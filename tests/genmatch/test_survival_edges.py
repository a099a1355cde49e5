"""Heavy ties, and what subgroups share."""

import numpy as np
import pandas as pd
import pytest

import genmatch


def cohort(n_rows, treated_share):
    rng = np.random.default_rng(0)
    return pd.DataFrame({
        "x": rng.normal(size=n_rows), "treat": rng.random(n_rows) < treated_share,
        "sex": rng.integers(0, 2, n_rows), "time": rng.exponential(10, n_rows), "event": 1,
    })  # fmt: skip


def lives(data, **options):
    matched = genmatch.match(genmatch.Sample(data, "treat", ["x"]), exact=["sex"], n_matches=3)
    return genmatch.survival(matched, time="time", event="event", **options)


def test_a_last_time_that_takes_everybody_says_no_more_than_censoring_there():
    data = cohort(900, 0.12)
    data["time"] = np.ceil(data["time"] / 5).clip(upper=3)
    ended = lives(data, horizon=1).hazard_ratio
    censored = lives(data.assign(event=data["time"] < 3), horizon=1).hazard_ratio
    assert (ended.estimate, ended.se) == pytest.approx((censored.estimate, censored.se), rel=0.01)


@pytest.mark.parametrize("time", [0, 3])
def test_one_time_for_every_event_gives_no_hazard_ratio(time):
    with pytest.raises(genmatch.DataError, match="not finite"):
        lives(cohort(100, 0.3).assign(time=time))


def test_each_concern_is_said_once_with_the_subgroups_that_share_it():
    data = cohort(160, 0.4)
    result = lives(data.assign(rare=data.index == 0), by=["sex", "rare"])
    shared = [text for text in result.subgroups.concerns if "Fewer than 10 treated" in text]
    assert len(shared) == 1
    assert (
        "'risk difference' and 'difference in restricted mean time' in the subgroups" in shared[0]
    )
    assert "0 of 'sex', 1 of 'sex'" in shared[0]
    assert len(result.subgroups.failures) == 1


def test_risk_differences_can_differ_by_more_than_one():
    data = cohort(200, 0.5).eval("cured = (treat == sex) != (index % 10 == 0)")
    matched = genmatch.match(genmatch.Sample(data, "treat", ["x"]), exact=["sex"])
    row = genmatch.effects(matched, "cured", by="sex").iloc[1]
    assert 1 < row["difference_low"] < row["difference"] < row["difference_high"]


def test_the_default_horizon_is_named_in_a_few_digits():
    result = lives(cohort(100, 0.3))
    assert result.risk_difference.outcome == f"event by {result.horizon:.6g}"
