import numpy as np
import pandas as pd
import pytest

from tests.genmatch_cli.running import as_json
from tests.samples import random_frame


@pytest.mark.usefixtures("small_budgets", "no_figures")
def test_a_panels_files_hold_sets_and_distances_and_its_record_rebuilds(tmp_path):
    generator = np.random.default_rng(0)
    frame = random_frame(generator, 60, 2, tied=False).assign(
        firm=generator.choice(["01", "02", "03"], 60),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 50, 60), "D"),
        set="mine",
    )
    frame.to_csv(tmp_path / "panel.csv", index=False)
    frame.index += 1
    out = tmp_path / "out"
    ran = as_json(
        "run", tmp_path / "panel.csv", "--treatment", "t", "--covariates", "x0,x1", "--out", out,
        "--design", "nearest", "--no-replace", "--order", "largest", "--n-matches", 3,
        "--min-matches", 1, "--differ", "firm", "--raw-caliper", "day=-30:-12h",
        "--caliper", "propensity=1",
    )  # fmt: skip
    pairs = pd.read_csv(out / "pairs.csv")
    treated, controls = (frame.loc[pairs[role]].reset_index() for role in ("treated", "control"))
    assert (treated["firm"] != controls["firm"]).all()
    assert (controls["day"] - treated["day"]).dt.days.between(-30, -1).all()
    gaps = (treated[["x0", "x1"]] - controls[["x0", "x1"]]).to_numpy()
    squares = (gaps @ np.linalg.inv(frame[["x0", "x1"]].cov()) * gaps).sum(axis=1)
    np.testing.assert_allclose(pairs["distance"] ** 2, squares)
    rows = pd.read_csv(out / "matched.csv", index_col="row")
    sets = rows["match_set"]
    assert set(rows["set"]) == {"mine"}
    assert sets[pairs["treated"]].tolist() == sets[pairs["control"]].tolist()
    assert sets.nunique() == pairs["treated"].nunique()
    assert as_json("rebuild", out / "run.json")["matching"] == ran["matching"]
