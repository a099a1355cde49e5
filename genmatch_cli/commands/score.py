"""`genmatch score`."""

from pathlib import Path
from typing import Any

import numpy as np

import compare
from compare.toolkit import effect_facts, score_facts, trade_off, words
from genmatch import Match, estimate
from genmatch_cli import values
from genmatch_cli.files.exports import MATCH_FILES, as_png, match_files
from genmatch_cli.files.folder import Folder
from genmatch_cli.files.formats import TYPED
from genmatch_cli.files.matchings import read_pairs, read_weights
from genmatch_cli.files.study import load
from genmatch_cli.options import DataOptions, MeasureOptions, OutputOptions
from genmatch_cli.terminal import Printer, as_json
from genmatch_core.errors import Option, OptionError


def main(
    source: DataOptions,
    yardstick: MeasureOptions,
    output: OutputOptions,
    pairs: Path | None,
    matched: Path | None,
    weights: str | None,
    estimand: Any,
) -> None:
    if (pairs is None) == (matched is None and weights is None):
        raise OptionError(
            "Give the matching in one way: ",
            Option("pairs"),
            ", ",
            Option("matched"),
            " or ",
            Option("weights"),
            ".",
        )
    estimand = estimand and estimand.upper()
    measure, keywords = values.measure_and_keywords(yardstick, "smd")
    folder = Folder(output, ("score.json", "score.png", *MATCH_FILES), source.path, pairs, matched)
    listed = pairs or matched
    is_text = listed is not None and listed.suffix.lower() not in TYPED
    study = load(
        source,
        also=[weights] if weights and matched is None else [],
        may_idle=("encoding", "decimal") if is_text else (),
    )
    if pairs is not None:
        outside = Match.from_pairs(
            study.sample, read_pairs(pairs, study), estimand=estimand or "ATT"
        )
    else:
        given = (
            study.sample.data[weights] if matched is None else read_weights(matched, weights, study)
        )
        outside = Match.from_weights(study.sample, given, estimand=estimand)
    effects = {} if source.outcome is None else {"given": estimate(outside, source.outcome)}
    main_score = compare.score(outside, measure, **keywords)
    scores, printer = [main_score, *main_score.related], Printer(output)

    printer.say(
        f"{outside.estimand}: {outside.n_treated} treated units and {outside.n_controls} controls. "
        f"{words.groups_sentence(study.sample)}"
    )
    printer.table(
        "Against the frontier: the best balance at the same size", words.scores_table(scores)
    )
    printer.say(f"Size is the {main_score.size_definition}.")
    share = main_score.share_achieved
    if not np.isnan(share):
        printer.say(
            f"\nThe matching reached {share:.1%} of the achievable improvement on {main_score.before:.4g}."
        )
    printer.say(trade_off(main_score))
    for note in main_score.notes:
        printer.say(note)
    if source.outcome is not None:
        effects["better"] = estimate(main_score.best, source.outcome)
    for which, effect in effects.items():
        printer.heading(f"Effect, in the {which} matching")
        printer.say(effect)
    summary = score_facts(main_score) | {
        **words.level_facts(study.sample),
        "estimand": outside.estimand,
        "before": main_score.before,
        "share_achieved": share,
        "larger_size": main_score.larger_size,
        "size_efficiency": main_score.size_efficiency,
        "closeness": main_score.closeness.to_dict(),
        "related": list(map(score_facts, main_score.related)),
        "effects": {which: effect_facts(effect) for which, effect in effects.items()},
    }
    folder.save(
        printer,
        lambda: {
            "score.json": as_json(summary),
            "score.png": as_png(main_score.plot),
            **match_files(study, main_score.best),
        },
    )
    printer.say("")
    printer.say(main_score.advice)
    printer.finish(summary)
