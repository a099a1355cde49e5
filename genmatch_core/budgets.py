"""Limits on how long a solver may run."""

import time
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Deadline:
    """A moment by which a solver returns the bracket that it has reached."""

    at: float

    @classmethod
    def after(cls, seconds: float) -> Self:
        return cls(time.perf_counter() + seconds)

    @property
    def left(self) -> float:
        return max(self.at - time.perf_counter(), 0.0)

    def share(self, fraction: float) -> "Deadline":
        """An earlier deadline, after this fraction of the time that is left."""
        return Deadline.after(self.left * fraction)
