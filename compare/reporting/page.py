"""`report`: one offline HTML page about a matching."""

import base64
import io
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from compare.analysis import Analysis
from compare.outcomes import Further, require_needs
from compare.reporting.prose import estimand_in_words, methods
from genmatch import Match, MatchedArms, __version__, estimate
from genmatch.inference.options import AllEstimateKeywords
from genmatch.outcomes.imputed import Matchings, as_matches
from genmatch.outcomes.reading import Outcomes, Source, named
from genmatch.presentation import tables
from genmatch_core.options import forwards_to
from genmatch_core.progress import showing
from genmatch_core.storage import write_atomically

if TYPE_CHECKING:
    from jinja2 import Template
    from matplotlib.figure import Figure

MOST_DISTRIBUTIONS = 12
FRONTIER_WORK = 2.0
WIDTH = 7.2


@forwards_to(estimate)
@showing("Writing the report")
def report(
    result: Matchings | MatchedArms,
    path: str | PathLike[str],
    *,
    outcome: Outcomes = None,
    by: Source = None,
    time: Source = None,
    event: Source = None,
    horizon: float | timedelta | None = None,
    **estimate_options: Unpack[AllEstimateKeywords],
) -> Path:
    """Write the sample flow, Table 1, balance, overlap, frontier, effect and methods as HTML.

    Parameters
    ----------
    result
        A `Match`, or a search's result; or a list with one for each imputation. Matched arms take
        one `outcome`, and the options of their `estimate`.
    path
        The file to write.
    outcome
        The column on which to estimate the effect, or several outcomes as in `genmatch.effects`.
    by
        Adds the effects and the balance within subgroups, as in `genmatch.effects`.
    time, event, horizon
        Add survival curves and their effects, as in `genmatch.survival`.
    bias_adjust, variance_neighbors, target, contrast, quantile, method, level, n_subsamples, seed
        As in `genmatch.estimate`. They need `outcome`; for `level`, `time` will do.

    Returns
    -------
    pathlib.Path
        The file written.

    Examples
    --------
    >>> import compare
    >>> import genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> matched = genmatch.match(sample)
    >>> compare.report(matched, "report.html", outcome="re78").name
    'report.html'
    """
    given = {"outcome": outcome, "by": by, "time": time, "event": event, "horizon": horizon}
    require_needs(given, estimate_options)
    if isinstance(result, MatchedArms):
        from compare.reporting.arms import report_arms  # It imports this module.

        return report_arms(result, Path(path), given, dict(estimate_options))
    matchings = as_matches(result)
    columns = matchings[0].sample.data.columns
    single = outcome if isinstance(outcome, Hashable) and outcome in columns else None
    further = Further(
        matchings=tuple(matchings),
        outcomes={} if outcome is None else named(outcome),
        has_single=single is not None,
        by=by,
        time=time,
        event=event,
        horizon=horizon,
        options=estimate_options,
    )
    first = result[0] if isinstance(result, Sequence) else result
    analysis = Analysis(first, single, estimate_options, further=further)
    write_atomically(Path(path), render(analysis))
    return Path(path)


def template(name: str) -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["table"] = lambda table: Markup(tables.to_html(table))
    environment.filters["number"] = tables.significant
    return environment.get_template(name)


def render(analysis: Analysis) -> str:
    matched, search, balance = analysis.matched, analysis.search, analysis.balance
    paragraph, references = methods(analysis)
    declared = balance.loc[list(matched.sample.balance.names)]
    shown = list(declared["ks_before"].nlargest(MOST_DISTRIBUTIONS).index)
    tall = 1.3 + 0.2 * len(declared)
    beside = {"before refining": analysis.start} if analysis.start else None
    figures = {
        "love": _image(tall, lambda figure: matched.plot_balance(figure.subplots())),
        "overlap": _image(3.4, lambda figure: matched.plot_overlap(figure.subplots())),
        "distributions": _image(
            0.5 + 1.9 * -(-len(shown) // 3), lambda figure: _distributions(figure, matched, shown)
        ),
        "frontier": _image(
            3.6,
            lambda figure: replace(analysis.scores[0], work=FRONTIER_WORK).plot(
                figure.subplots(), beside=beside
            ),
        ),
    }
    if (lives := analysis.further.survival) is not None:
        figures["survival"] = _image(4.2, lambda figure: lives.plot(figure.subplots()))
    weights = None
    if search is not None:
        figures["weights"] = _image(tall, lambda figure: search.plot_weights(figure.subplots()))
        figures["history"] = _image(3.0, lambda figure: search.plot_history(figure.subplots()))
    elif matched.design.optimised is not None:
        weights = pd.DataFrame(matched.metric.weights)
    return template("report.html").render(
        analysis=analysis,
        further=analysis.further,
        matched=matched,
        search=search,
        effect=analysis.effect,
        estimand=estimand_in_words(matched),
        balance=tables.for_print(balance),
        overlap=tables.overlap_for_print(analysis.overlap),
        scores=analysis.beside_frontier,
        n_shown=len(shown),
        figures=figures,
        weights=weights,
        paragraph=paragraph,
        references=references,
        version=__version__,
    )


def _distributions(figure: "Figure", matched: Match, names: list[str]) -> None:
    for position, name in enumerate(names):
        ax = matched.plot_distribution(
            name, figure.add_subplot(-(-len(names) // 3), 3, position + 1)
        )
        ax.legend().remove()
        ax.locator_params("y" if ax.patches else "both", nbins=3)
    # Bars are named on their own axis, so the key is to the curves where there are any.
    keyed = next((ax for ax in figure.axes if ax.lines), figure.axes[0])
    figure.legend(
        *keyed.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )


def _image(height: float, draw: Callable[["Figure"], object]) -> str:
    """A figure as an SVG data address. Inside an image, no text can become part of the page."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # Text stays text, so that the browser finds fonts for every script.
    settings: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "genmatch",
        "font.size": 9,
        "text.usetex": False,
    }
    with rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(WIDTH, height), layout="constrained")
        draw(figure)
        figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()
