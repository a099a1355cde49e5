"""Each arm of a matching beside its own frontier."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from frontier.toolkit import MeasureLike
from genmatch import MatchedArms
from genmatch.toolkit.analysis import in_arm
from genmatch_core.errors import MatchingError

if TYPE_CHECKING:
    from compare.scoring import Score

FACTS = ("measure", "value", "lower", "upper", "gap", "exact", "verified", "size")


@dataclass(frozen=True, eq=False, repr=False)
class ArmsScore:
    """How far each arm lies from the best weights of its size, for the same target.

    Parameters
    ----------
    scores
        A `Score` for each arm but a focal one. In it the target is the treated, and the arm's
        units are the controls.
    advice
        For each of those arms, one sentence on what to do.

    Examples
    --------
    >>> import compare, genmatch
    >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
    >>> matched = genmatch.Arms(data, "arm", ["age", "educ"], focal=2).match()
    >>> compare.score(matched).table.index.tolist()
    [0, 1]
    """

    scores: Mapping[Hashable, "Score"]
    advice: Mapping[Hashable, str]

    @property
    def table(self) -> pd.DataFrame:
        """A row per arm, with its score's value, bracket and size."""
        rows = [[getattr(score, fact) for fact in FACTS] for score in self.scores.values()]
        return pd.DataFrame(rows, pd.Index(list(self.scores), name="arm"), list(FACTS))

    def __getitem__(self, level: Hashable) -> "Score":
        return self.scores[level]

    def __repr__(self) -> str:
        said = (
            in_arm(level, " ".join([f"{score._bracket()}.", *score.notes, self.advice[level]]))
            for level, score in self.scores.items()
        )
        return "\n".join(said)


def score_arms(
    matched: MatchedArms,
    measure: MeasureLike | None,
    work: float,
    time_limit: float | None = None,
    **options: object,
) -> ArmsScore:
    """Each arm has all of the `work`, or an equal share of the time."""
    from compare.scoring import score_within  # It imports this module.

    if isinstance(time_limit, int | float) and time_limit > 0:
        time_limit /= len(matched.matches)
    scores = {}
    for level, one in matched.against_target.items():
        try:
            scores[level] = score_within(one, measure, work, time_limit, **options)
        except MatchingError as error:
            raise type(error)(in_arm(level, ""), error) from error
    # Whether an arm can be refined shows in its pairs, which the scored weights may lack.
    advice = {
        level: replace(scores[level], matched=one).advice for level, one in matched.matches.items()
    }
    return ArmsScore(scores, advice)
