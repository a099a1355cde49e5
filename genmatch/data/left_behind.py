"""What a shortlist says of its pool. It travels in the table's `attrs`."""

from genmatch.data.sample import Sample
from genmatch_core.errors import OptionError

SHORTLIST = "shortlist"


def shortlist_of(sample: Sample) -> dict[str, int]:
    """`n_nearest`, and the count `n_left` of rows that stayed in the pool; or nothing."""
    return dict(sample._data.attrs.get(SHORTLIST, {}))


def require_whole_pool(sample: Sample, estimand: str) -> None:
    """Refuse an estimand that is about the controls, where they were chosen for being near."""
    if estimand not in ("ATT", "FSATT") and shortlist_of(sample).get("n_left"):
        raise OptionError(
            f"A shortlist holds only the controls near the treated, so it cannot give the {estimand}."
        )
