"""Each arm of a matching beside its own frontier."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from compare.advice import try_refining
from frontier.toolkit import MeasureLike
from genmatch import Match, MatchedArms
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

    Examples
    --------
    >>> import compare, genmatch
    >>> data = genmatch.datasets.lalonde().eval("arm = treat + treat * married")
    >>> matched = genmatch.Arms(data, "arm", ["age", "educ"], focal=2).match()
    >>> compare.score(matched).table.index.tolist()
    [0, 1]
    """

    scores: Mapping[Hashable, "Score"]

    @property
    def advice(self) -> dict[Hashable, str]:
        """For each of those arms, one sentence on what to do."""
        return {level: score.advice for level, score in self.scores.items()}

    @property
    def table(self) -> pd.DataFrame:
        """A row per arm, with its score's value, bracket and size."""
        rows = [[getattr(score, fact) for fact in FACTS] for score in self.scores.values()]
        return pd.DataFrame(rows, pd.Index(list(self.scores), name="arm"), list(FACTS))

    def __getitem__(self, level: Hashable) -> "Score":
        return self.scores[level]

    def __repr__(self) -> str:
        said = (
            in_arm(level, " ".join([f"{score._bracket()}.", *score.notes, score.advice]))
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
            score = score_within(one, measure, work, time_limit, **options)
        except MatchingError as error:
            raise type(error)(in_arm(level, ""), error) from error
        scores[level] = replace(score, refining=partial(_refined_arm, matched, level))
    return ArmsScore(scores)


def _refined_arm(matched: MatchedArms, level: Hashable) -> Match | None:
    """Refining needs the arm's pairs, which the weights that are scored may lack."""
    if (refined := try_refining(matched.matches[level])) is None:
        return None
    return replace(matched, matches={**matched.matches, level: refined}).against_target[level]
