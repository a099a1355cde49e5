"""Random mixes of kinds, back ends, gaps and constraints, judged by plain Python on the raw input."""

import datetime as dt
import random
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import genmatch

N_ROWS = 36
STAGES = ["low", "mid", "unused", "high", "top"]
START = dt.datetime(2020, 1, 1)
DRAWS = {
    "tenths": lambda rng: (
        rng.choice([1e20, -1e15]) if rng.random() < 0.1 else rng.randrange(12) / 10
    ),
    "count": lambda rng: rng.randrange(8),
    "day": lambda rng: START + dt.timedelta(hours=12 * rng.randrange(12)),
    "text_day": lambda rng: f"2020-01-{rng.randrange(1, 9):02}",
    "stay": lambda rng: dt.timedelta(hours=6 * rng.randrange(12)),
    "stage": lambda rng: rng.choice(["low", "mid", "high", "top"]),
    "site": lambda rng: rng.choice("abc"),
    "flag": lambda rng: rng.random() < 0.5,
    "code": lambda rng: 10**17 + rng.randrange(3),
}
# For each column that has an order: a caliper, and a cut point.
RULES = {
    "tenths": (0.2, 0.6),
    "count": (2, 3),
    "day": (dt.timedelta(days=1), START + dt.timedelta(days=2)),
    "text_day": (2, "2020-01-04"),
    "stay": (dt.timedelta(hours=12), dt.timedelta(days=1)),
    "stage": (1, "high"),
}


def position(name, value):
    """A value, a width or a cut point as an exact number."""
    if name == "stage" and isinstance(value, str):
        return STAGES.index(value)
    if isinstance(value, str):
        value = dt.datetime.fromisoformat(value)
    if isinstance(value, dt.datetime):
        value -= START
    if isinstance(value, dt.timedelta):
        return Fraction(int(value.total_seconds()), 86_400)
    return Fraction(str(value))


def frame(raw, backend):
    stage = pd.Categorical(raw["stage"], STAGES, ordered=True)
    table = pa.table(raw | {"stage": pa.array(stage)})
    if backend == "arrow":
        return table
    if backend == "pyarrow":
        return table.to_pandas(types_mapper=pd.ArrowDtype)
    if backend == "polars":
        polars = pytest.importorskip("polars")
        return polars.DataFrame(raw, schema_overrides={"stage": polars.Enum(STAGES)})
    objects = pd.DataFrame(raw, dtype=object).assign(stage=stage)
    if backend == "object":
        return objects
    typed = pd.DataFrame(raw).assign(stage=stage)
    with np.errstate(invalid="ignore"):  # pandas 2 tries each float as a whole number
        typed = typed.convert_dtypes() if backend == "nullable" else typed
    return typed.assign(code=objects["code"])


def attempt(design, *arguments, **options):
    try:
        listed = design(*arguments, **options).pairs
    except genmatch.DataError as error:
        if "No unit can be matched" not in str(error):
            raise
        return set()
    return set(zip(listed["treated"], listed["control"], strict=True))


@pytest.mark.parametrize("backend", ["numpy", "nullable", "object", "pyarrow", "arrow", "polars"])
@pytest.mark.parametrize("seed", range(10))
def test_pairs_obey_the_raw_input_and_no_allowed_pair_is_lost(seed, backend):
    rng = random.Random(f"{seed} {backend}")
    gaps = rng.choice([0, 0.15])
    raw = {"t": [row % 3 == 0 for row in range(N_ROWS)], "x": rng.sample(range(99), N_ROWS)}
    for name, draw in DRAWS.items():
        raw[name] = [None if rng.random() < gaps else draw(rng) for _ in range(N_ROWS)]
    calipers, exact = rng.sample(list(RULES), 2), rng.sample(list(DRAWS), rng.randrange(2))
    support = rng.sample(list(RULES), rng.randrange(2))
    used = list(dict.fromkeys([*calipers, *exact, *support]))
    policy = rng.choice(["drop", "indicator"])
    sample = genmatch.Sample(frame(raw, backend), "t", ["x", *used], missing=policy)

    rows = [
        row
        for row in range(N_ROWS)
        if policy == "indicator" or all(raw[name][row] is not None for name in used)
    ]
    groups = [[row for row in rows if raw["t"][row] == side] for side in (True, False)]
    every = {(one, other) for one in groups[0] for other in groups[1]}
    forbidden = rng.sample(sorted(every), 5)

    def meets(name, pair, test):
        values = [raw[name][row] for row in pair]
        if None in values:
            return values == [None, None]
        return test(*(position(name, value) for value in values))

    def supported(name, row):
        return all(
            any(meets(name, (row, other), test) for other in group)
            for group in groups
            for test in (lambda own, its: own <= its, lambda own, its: own >= its)
        )

    def is_close(name, pair):
        return meets(name, pair, lambda a, b: abs(a - b) <= position(name, RULES[name][0]))

    def shares_bin(name, pair):
        cut = position(name, RULES[name][1])
        return meets(name, pair, lambda a, b: (a >= cut) == (b >= cut))

    def agrees(names, pair):
        return all(raw[name][pair[0]] == raw[name][pair[1]] for name in names)

    allowed = {
        pair
        for pair in every - set(forbidden)
        if agrees(exact, pair)
        and all(is_close(name, pair) for name in calipers)
        and all(supported(name, row) for name in support for row in pair)
    }
    rules = {
        "raw_caliper": {name: RULES[name][0] for name in calipers},
        "exact": exact,
        "common_support": support,
        "forbidden": forbidden,
    }
    # So wide a tie takes every allowed partner.
    assert attempt(genmatch.match, sample, tie_tolerance=1e9, **rules) == allowed
    nearest = attempt(genmatch.match, sample, **rules)
    assert nearest <= allowed
    assert {one for one, _ in nearest} == {one for one, _ in allowed}
    assert attempt(genmatch.match, sample, replace=False, **rules) <= allowed

    same = {pair for pair in every if agrees(used[:2], pair)}
    assert attempt(genmatch.match_exact, sample, used[:2]) == same
    bins = dict.fromkeys(sample.covariates.sources, 1) | {n: [RULES[n][1]] for n in calipers}
    binned = {pair for pair in every if all(shares_bin(name, pair) for name in calipers)}
    assert attempt(genmatch.match_coarsened, sample, bins) == binned
