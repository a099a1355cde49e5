"""An index's tree on the GPU, from which the shared float64 code gets short lists to decide."""

import os
import shutil
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from genmatch.distance.neighbours.index import Index
from genmatch.distance.neighbours.metrics import Block
from genmatch.distance.neighbours.walk import Shortlists
from genmatch_core.arrays import Ints, offsets
from genmatch_core.errors import Option, OptionError

if TYPE_CHECKING:
    from torch import Tensor

# A query with a longer list than this many points per needed neighbour is left to the CPU.
CAPACITY = 256


def require_gpu() -> None:
    """Refuse a machine on which Triton cannot compile and run the kernel."""
    if lacking := _lacking():
        raise OptionError(
            Option("device", "cuda"), f" needs {lacking}. ",
            Option("device", "cpu"), " gives the same result.",
        )  # fmt: skip


def _lacking() -> str | None:
    if sys.platform != "linux":
        return "Linux"
    if not (find_spec("torch") and find_spec("triton")):
        return "PyTorch and Triton: install genmatch's 'cuda' extra"
    import torch

    if not torch.cuda.is_available():
        return "an NVIDIA GPU, and PyTorch finds none"
    major, minor = torch.cuda.get_device_capability()
    if major < 8:
        return f"a GPU of compute capability 8.0 or more, and this one has {major}.{minor}"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "a C compiler for Triton: install gcc or clang, or name one in the variable CC"
    return None


def _on_gpu(array: NDArray[np.generic]) -> "Tensor":
    import torch

    # Triton wants a real address even for an array that it never reads.
    return torch.from_numpy(np.array(array if array.size else np.zeros(1, array.dtype))).cuda()


class Shortlister:
    """Shortlists for some of an index's seekers. The CPU minds forbidden pairs and `differ`."""

    def __init__(self, index: Index, which: Ints, need: int) -> None:
        tree, queries = index.tree, index.queries
        self.which = which[np.diff(queries.forbidden_starts)[which] == 0]
        if (queries.limits < 0).any():
            self.which = which[:0]
        self.tree, self.need, self.n_queries = tree, need, len(queries.points)
        boxes = tree.points, tree.nodes, tree.splits, tree.low, tree.high
        fixed = (*boxes, queries.points, queries.strata, queries.limits, self.which)
        self._fixed = list(map(_on_gpu, fixed))

    def __call__(self, block: Block) -> Shortlists:
        import torch

        from genmatch.distance.cuda.kernel import shortlist

        tree, n_slots, capacity = self.tree, len(self.which), CAPACITY * min(self.need, 4)
        stacks = torch.empty((n_slots, tree.depth + 2), dtype=torch.int64, device="cuda")
        listed = torch.empty((n_slots, capacity), dtype=torch.int32, device="cuda")
        counts = torch.zeros(n_slots, dtype=torch.int32, device="cuda")
        if n_slots:
            shortlist[n_slots,](
                *self._fixed, *map(_on_gpu, (block.screen, block.floor, block.margins)),
                len(block.ties), stacks, listed, counts, tree.depth + 2,
                n_axes=tree.n_axes, width=tree.points.shape[1], node_width=tree.nodes.shape[1],
                is_full=len(block.screen) > tree.n_axes, need=self.need,
                ranks=1 << (self.need - 1).bit_length(), capacity=capacity, num_warps=1,
            )  # fmt: skip
        counts[counts > capacity] = 0
        points = listed[torch.arange(capacity, device="cuda") < counts[:, None]]
        lengths = np.zeros(self.n_queries, dtype=np.int64)
        lengths[self.which] = counts.cpu().numpy()
        return Shortlists(offsets(lengths), points.cpu().numpy().astype(np.int64))
