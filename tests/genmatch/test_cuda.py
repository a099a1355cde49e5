import numpy as np
import pytest

import genmatch
from benchmarks.data import synthetic
from genmatch.distance.cuda.shortlister import Shortlister, require_gpu
from tests.genmatch.test_fast_path import Scenario
from tests.samples import lalonde

try:
    require_gpu()
    HAS_GPU = True
except genmatch.OptionError:
    HAS_GPU = False
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU and the cuda extra")


@pytest.mark.skipif(HAS_GPU, reason="has a GPU")
def test_without_a_gpu_the_error_gives_the_way_out():
    with pytest.raises(genmatch.OptionError, match=r"device='cuda' needs.*device='cpu'"):
        genmatch.search(lalonde(), device="cuda")


def every_matching(sample, device, **options):
    seen = []

    def record(pairs):
        seen.append(
            (pairs.treated_rows.tolist(), pairs.control_rows.tolist(), pairs.weights.tolist())
        )
        return abs(np.average(pairs.treated - pairs.controls, axis=0, weights=pairs.weights)).max()

    genmatch.search(sample, record, device=device, max_evaluations=300, **options)
    return seen


@needs_gpu
@pytest.mark.parametrize("seed", range(24))
def test_every_candidates_pairs_equal_the_cpus(seed):
    scenario = Scenario(seed, replace=seed % 4 > 0)
    options = {**scenario.options, "full_matrix": seed % 3 == 0}
    options |= {"tie_tolerance": "search"} if seed % 4 == 1 else {}
    assert every_matching(scenario.sample, "cuda", **options) == every_matching(
        scenario.sample, "cpu", **options
    )


@needs_gpu
@pytest.mark.parametrize("capacity", [256, 8])
def test_a_large_search_is_shortlisted_on_the_gpu_and_equals_the_cpus(capacity, monkeypatch):
    sample, shares, original = synthetic(20_000).sample(), [], Shortlister.__call__

    def watched(self, block):
        lists = original(self, block)
        shares.append(np.mean(np.diff(lists.starts) > 0))
        return lists

    monkeypatch.setattr(Shortlister, "__call__", watched)
    monkeypatch.setattr("genmatch.distance.cuda.shortlister.CAPACITY", capacity)
    results = [
        genmatch.search(sample, "ks", device=device, max_evaluations=1000)
        for device in ("cuda", "cpu")
    ]
    assert results[0].history["basis_loss"].equals(results[1].history["basis_loss"])
    assert results[0].match.weights.equals(results[1].match.weights)
    assert (min(shares) > 0.99) == (capacity == 256)
