"""Frontiers, scores and the other designs on NSW+CPS, each in a fresh process."""

import compare
import fitness
import frontier
import genmatch
from benchmarks.data import cohort, nsw
from benchmarks.measuring import Targets, isolated, processor_timed, show
from compare.analysis import Analysis
from compare.reporting import scores
from compare.reporting.blocks import Section

MEAN_HELLINGER = fitness.Hellinger(aggregate="mean")
MEASURES = {"smd": "smd", "ks": "ks", "mean hellinger": MEAN_HELLINGER}
MEASURES |= {name: name for name in frontier.MEASURES[2:] if name not in MEASURES}


def warmed(task, **data_options):
    """Seconds on NSW+CPS and the result, after the same task on NSW has loaded the kernels."""
    processor_timed(task, nsw(**data_options).sample())
    return processor_timed(task, nsw(cps=True, **data_options).sample())


def curve(measure, options):
    seconds, table = warmed(
        lambda sample: frontier.compute(sample, measure, **options).table, zero_indicators=False
    )
    return seconds, table


def model_dependence():
    def along(sample):
        found = frontier.compute(sample, "l1")
        return found.effects("re78", found.spread_sizes(most=25))

    return warmed(along, zero_indicators=False)[0]


def full_matching():
    return warmed(genmatch.match_full, zero_indicators=False)[0]


def score_of_a_search():
    compare.score(genmatch.search(nsw().sample(), max_evaluations=200))
    return processor_timed(compare.score, genmatch.search(nsw(cps=True).sample()))[0]


def scores_of_a_run():
    """Seconds for all that `genmatch run` scores on Cohort, and the width of the SMD's bracket."""
    scores.frontier(Section(), Analysis([genmatch.match(nsw().sample())]))
    analysis = Analysis([genmatch.refine(genmatch.match(cohort().sample()))])
    seconds, _ = processor_timed(scores.frontier, section := Section(), analysis)
    first = section.record["scores"][0]
    return seconds, first["upper"] - first["lower"]


def comparison():
    return processor_timed(compare.measures, nsw().sample())[0]


def main():
    targets, rows = Targets(), []
    (seconds, width), _ = isolated(scores_of_a_run)
    targets.at_most("a run's scores on Cohort: seconds", seconds, 5)
    targets.at_most("  SMD bracket", width, 1e-6)
    for measure, limit in (("ami", 0.15), ("l1", 0.1)):
        (seconds, _), peak = isolated(curve, measure, {})
        targets.at_most(f"{measure} curve: seconds", seconds, limit)
        targets.at_most("  peak MB", peak, 300)
    for form, options, limit in (
        ("subset of 185", {"sizes": 185}, 10),
        ("weights at 60", {"sizes": 60, "weighted": True}, 3),
    ):
        brackets, slowest = {}, 0.0
        for name, measure in MEASURES.items():
            seconds, table = curve(measure, options)
            brackets[name], slowest = table.iloc[0], max(slowest, seconds)
            rows.append({"form": form, "measure": name, "seconds": seconds, **brackets[name]})
        widths = {name: row["upper"] - row["lower"] for name, row in brackets.items()}
        targets.at_most(f"{form}: seconds, at worst", slowest, limit)
        targets.at_most("  KS bracket", widths["ks"], 0.003 if "weighted" in options else 0.006)
        if "weighted" not in options:
            targets.at_most("  SMD bracket", widths["smd"], 0.002)
            targets.at_most(
                "  mean Hellinger bracket, over its lower end",
                widths["mean hellinger"] / brackets["mean hellinger"]["lower"],
                0.1,
            )
    show("Brackets", rows)
    targets.at_most(
        "L1 curve with Athey-Imbens intervals at 25 points: seconds",
        isolated(model_dependence)[0],
        0.5,
    )
    seconds, peak = isolated(full_matching)
    targets.at_most("optimal full matching: seconds", seconds, 30)
    targets.at_most("  peak MB", peak, 1_000)
    targets.at_most("score of a default search: seconds", isolated(score_of_a_search)[0], 5)
    targets.at_most("compare.measures on NSW: seconds", isolated(comparison)[0], 60)
    targets.show()


if __name__ == "__main__":
    main()
