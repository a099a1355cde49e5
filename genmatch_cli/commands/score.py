"""`genmatch score`."""

from typing import Any

import numpy as np

import compare
from compare.toolkit import Page, Section, Table, Text, effect_facts, score_facts, trade_off, words
from genmatch import Match, estimate
from genmatch.toolkit.presentation import for_print
from genmatch_cli import values
from genmatch_cli.arguments import Score
from genmatch_cli.delivery import deliver
from genmatch_cli.files.exports import MATCH_FILES, match_files
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.formats import TYPED
from genmatch_cli.files.matchings import read_pairs, read_weights, with_distances
from genmatch_cli.files.study import load
from genmatch_cli.terminal import Printer, announce
from genmatch_core.errors import Option, OptionError

FILES = ("score.json", "score.png", *MATCH_FILES)
TITLE = "Against the frontier: the best balance at the same size"
FACTS = ("before", "share_achieved", "larger_size", "size_efficiency", "closeness")


def main(args: Score) -> None:
    source, pairs, matched, weights = args.source, args.pairs, args.matched, args.weights
    announce("Scoring the matching", args.output)
    if (pairs is None) == (matched is None and weights is None):
        ways = Option("pairs"), ", ", Option("matched"), " or ", Option("weights")
        raise OptionError("Give the matching in one way: ", *ways, ".")
    estimand: Any = args.estimand and args.estimand.upper()
    measure, keywords = values.measure_and_keywords(args.measuring_by, "smd")
    folder = Folder(args.output, FILES, source.path, pairs, matched)
    listed = pairs or matched
    is_text = listed is not None and listed.suffix.lower() not in TYPED
    also = [weights] if weights and matched is None else []
    study = load(source, also=also, may_idle=("encoding", "decimal") if is_text else ())
    sample, printer = study.sample, Printer(args.output)
    if pairs is not None:
        outside = Match.from_pairs(sample, read_pairs(pairs, study), estimand=estimand or "ATT")
    else:
        given = sample.data[weights] if matched is None else read_weights(matched, weights, study)
        outside = Match.from_weights(sample, given, estimand=estimand)
    effects = {} if source.outcome is None else {"given": estimate(outside, source.outcome)}
    if outside.design.is_for_overlap and not keywords and args.measuring_by.measure is None:
        # They have no frontier, and so only their balance and effect.
        facts = {which: effect_facts(effect) for which, effect in effects.items()}
        section = Section(record={"estimand": outside.estimand, "effects": facts})
        section.add(Table(for_print(outside.balance())), *map(Text, map(str, effects.values())))
        return deliver(Page("", [section]), printer, folder, dict, "score.json")
    score = compare.score(outside, measure, **with_distances(keywords, study))
    if source.outcome is not None:
        effects["better"] = estimate(score.best, source.outcome)
    share, before = score.share_achieved, score.before
    reached = f"The matching reached {share:.1%} of the achievable improvement on {before:.4g}."
    section = Section(files={"score.png": score.plot})
    section.add(
        Text(
            f"{outside.estimand}: {outside.n_treated} treated units and {outside.n_controls} "
            f"controls. {words.groups_sentence(study.sample)}"
        ),
        Table(words.scores_table([score, *score.related]), TITLE),
        Text(f"Size is the {score.size_definition}. {'' if np.isnan(share) else reached}"),
        *map(Text, (trade_off(score), *score.notes)),
        *(Text(str(one), f"Effect, in the {which} matching") for which, one in effects.items()),
        Text(score.advice),
    )
    section.record = score_facts(score) | words.level_facts(study.sample) | {
        **{fact: getattr(score, fact) for fact in FACTS},
        "estimand": outside.estimand,
        "related": [score_facts(one, with_verdict=False) for one in score.related],
        "effects": {which: effect_facts(effect) for which, effect in effects.items()},
    }  # fmt: skip
    page = Page("", [section])
    deliver(page, printer, folder, lambda: match_files(study, score.best), "score.json")
