"""Patches that spare a test the work that it does not look at."""

from functools import cache
from unittest.mock import Mock


def skip_figures(patch):
    patch.setattr("compare.reporting.page._image", lambda *_: "")
    patch.setattr("genmatch_cli.files.exports.as_png", lambda _: b"")


@cache
def stock_score():
    """Imported late, as the process that only hands out the tests loads this module too."""
    import compare
    import genmatch
    from tests.samples import on_line

    return compare.score(genmatch.match(on_line([0, 2, 5], [1, 2.5, 4, 7, 9])))


def skip_scores(patch, score):
    """One score stands in for all those beside a result, and there are no baselines."""
    patch.setattr("compare.analysis.score_within", Mock(return_value=score))
    each = Mock(side_effect=lambda matches, *_: [score] * len(matches))
    patch.setattr("compare.comparison.score_each", each)
    patch.setattr("compare.reporting.scores.BASELINES", ())


def spread_in_few_rounds(patch):
    """Spreading presses its measure once, and over the usual lists of partners."""
    patch.setattr("genmatch.refinement.spreading.MOST_ROUNDS", 1)
    patch.setattr("genmatch.refinement.spreading.MOST_FAR", 0)


def shrink_budgets(patch):
    """Every step still runs, but searches are short, brackets wider and shares rougher."""
    patch.setattr("genmatch.evolution.budget.MOST_WORK", 0)
    patch.setattr("genmatch_core.budgets.OPERATIONS_PER_UNIT", 1e7)
    patch.setattr("genmatch.refinement.shares.TOLERANCE", 1e-6)
    patch.setattr("genmatch.refinement.trials.MOST_TRIALS", 300)
    spread_in_few_rounds(patch)
