"""`Distance`: all that assignment and refinement ask of a distance, which need have no coordinates."""

from typing import Protocol

from genmatch_core.arrays import Floats, Ints

# A row of partners for each seeker, and the distances to them. −1 and infinity mark an empty place.
Lists = tuple[Ints, Floats]


class Distance(Protocol):
    """From some seekers to their possible partners, each given by its number."""

    def along(self, seekers: Ints, partners: Ints) -> Floats:
        """From each seeker to the partner beside it."""

    def cheapest(self, seekers: Ints, prices: Floats, length: int) -> Lists:
        """Each seeker's allowed partners of least distance plus price, the cheapest first."""
