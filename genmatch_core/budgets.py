"""Limits on how far a solver may go.

By default a budget counts work, so that results do not depend on the machine or on its load. Only
a user's own time limit reads the clock.
"""

from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Self

from genmatch_core.errors import Option, OptionError
from genmatch_core.options import require_non_negative

# Solvers count operations of about a nanosecond, so a unit of work is roughly a second.
OPERATIONS_PER_UNIT = 1e9
# Work that cannot be cut short may pass a time limit by this many seconds.
GRACE = 1.0


@dataclass
class _Meter:
    """What a budget and its shares have in common."""

    time_limit: float | None
    end: float = field(init=False)
    work_done: float = 0.0

    def read(self) -> float:
        return self.work_done if self.time_limit is None else perf_counter()


@dataclass(frozen=True)
class Budget:
    """The work or the time after which a solver returns the bracket that it has reached."""

    meter: _Meter
    end: float

    @classmethod
    def of(cls, time_limit: float | None, work: float) -> Self:
        """A user's limit in seconds, or else this many units of work."""
        if time_limit is not None:
            require_non_negative("time_limit", time_limit)
        meter = _Meter(time_limit)
        meter.end = meter.read() + (work if time_limit is None else time_limit)
        return cls(meter, meter.end)

    @property
    def is_timed(self) -> bool:
        return self.meter.time_limit is not None

    @property
    def left(self) -> float:
        """In seconds, or in units of work."""
        return max(self.end - self.meter.read(), 0.0)

    @property
    def whole(self) -> Self:
        """The budget of which this is a share, for set-up that serves every share."""
        return replace(self, end=self.meter.end)

    def share(self, fraction: float) -> Self:
        """A fraction of what is left. Whatever it spends, this budget spends too."""
        return replace(self, end=self.meter.read() + self.left * fraction)

    def spend(self, operations: float) -> None:
        self.meter.work_done += operations / OPERATIONS_PER_UNIT

    def reserving(self, operations: float) -> Self:
        """A time limit that ends early enough for work that cannot be cut short."""
        seconds = operations / OPERATIONS_PER_UNIT if self.is_timed else 0.0
        return replace(self, end=self.end - seconds)

    def require(self, operations: float, task: str) -> None:
        """Refuse, before it starts, a task that cannot be cut short and would pass the time limit."""
        seconds, limit = operations / OPERATIONS_PER_UNIT, self.meter.time_limit
        if limit is not None and seconds > limit + GRACE:
            fault = f"{task} takes about {seconds:,.0f} seconds before it has any bracket, but "
            way_out = "Raise the limit, or ask for fewer sizes or another measure."
            raise OptionError(fault, Option("time_limit"), f" leaves {limit:g}. {way_out}")
