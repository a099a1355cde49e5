"""`report`: one offline HTML page about a matching."""

import base64
import io
import warnings
from collections.abc import Callable, Hashable, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from compare.analysis import TIMES, Analysis, Question
from compare.comparison import Comparison
from compare.reporting import prose, words
from compare.reporting.blocks import Page, Plot
from compare.reporting.comparison import comparison_page
from compare.reporting.sections import study_page
from genmatch import __version__, estimate
from genmatch.toolkit.analysis import AllEstimateKeywords, Matchings, Outcomes, datasets_of, named
from genmatch.toolkit.data import Source
from genmatch.toolkit.presentation import Axes, tables
from genmatch_core.errors import Advice, Option, OptionError
from genmatch_core.options import as_list, forwards_to
from genmatch_core.progress import showing
from genmatch_core.storage import Json, write_atomically

# In inches. Any wider, and a phone would shrink the text past reading.
WIDTH = 5.6
# Text stays text, so that the browser finds fonts for every script.
SETTINGS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "genmatch",
    "font.size": 9.5,
    "text.usetex": False,
}


@forwards_to(estimate)
@showing("Writing the report")
def report(
    result: Matchings | Comparison,
    path: str | PathLike[str],
    *,
    outcome: Outcomes = None,
    by: Source | Sequence[Source] = None,
    time: Source = None,
    event: Source = None,
    horizon: float | timedelta | None = None,
    competing: Source = None,
    entry: Source = None,
    leads: int | Sequence[int] | None = None,
    negative_controls: Outcomes = None,
    **estimate_options: Unpack[AllEstimateKeywords],
) -> Path:
    """Write the answer, the checks behind it and a methods paragraph, as one HTML page.

    Parameters
    ----------
    result
        A `Match`, a search's result or matched arms; or a list with one for each imputation. A
        `Comparison` brings its own outcome.
    path
        The file to write.
    outcome
        The column on which to estimate the effect, or several outcomes as in `genmatch.effects`.
    by
        Adds the effects and the balance within subgroups, as in `genmatch.effects`.
    time, event, horizon, competing, entry
        Add survival curves and their effects, as in `genmatch.survival`.
    leads
        For a panel's outcome, as in `genmatch.event_study`.
    negative_controls
        Outcomes that treatment cannot affect, so that an effect on one is a sign of hidden bias.
    bias_adjust, variance_neighbors, target, contrast, quantile, method, level, n_subsamples, seed
        As in `genmatch.estimate`. They need `outcome`, but `time` will do for `bias_adjust`, `level`
        and `seed`.

    Returns
    -------
    pathlib.Path
        The file written.

    Examples
    --------
    >>> import compare, genmatch
    >>> sample = genmatch.Sample(genmatch.datasets.lalonde(), "treat", ["age", "educ", "re74"])
    >>> matched = genmatch.match(sample)
    >>> compare.report(matched, "report.html", outcome="re78").name
    'report.html'
    """
    times: Json = dict(zip(TIMES, (time, event, horizon, competing, entry), strict=True))
    given = dict(outcome=outcome, by=by, leads=leads, negative_controls=negative_controls, **times)
    if isinstance(result, Comparison):
        for name in (*(name for name in given if given[name] is not None), *estimate_options):
            fault = " does not apply to a comparison, which has its estimates already."
            raise OptionError(Option(name), fault)
        page = comparison_page(result)
    else:
        sample = datasets_of(result)[0].sample
        columns = () if sample.timing else sample.data.columns
        question = Question(
            outcomes={} if outcome is None else named(outcome),
            outcome=outcome if isinstance(outcome, Hashable) and outcome in columns else None,
            by=[by] if isinstance(by, pd.Series) else as_list(by),
            leads=leads, negative_controls=negative_controls, options=dict(estimate_options), **times,
        )  # fmt: skip
        question.require_needs(sample)
        page = study_page(Analysis(result if isinstance(result, Sequence) else [result], question))
    write_atomically(Path(path), render(page))
    return Path(path)


def render(page: Page, spell: Callable[[Option], str] = str) -> str:
    """`spell` decides how the options in any advice read."""
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda text: text.spelled(spell) if isinstance(text, Advice) else text,
    )
    environment.filters["table"] = lambda table: Markup(tables.to_html(table))
    environment.filters["image"] = _image
    return environment.get_template("report.html").render(
        page=page, methods=prose.methods(page), no_concerns=words.NO_CONCERNS, version=__version__
    )


def _image(plot: Plot) -> str:
    """A figure as an SVG data address. Inside an image, no text can become part of the page."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(WIDTH, plot.height), layout="constrained")
        plot.draw(figure.subplots())
        for ax in figure.axes:
            _plain_ticks(ax)
        # Left to savefig, the layout would cost a second drawing of everything.
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def _plain_ticks(ax: "Axes") -> None:
    """Decimals on a log scale. Powers of ten are harder to read, and slow to typeset."""
    from matplotlib.ticker import AutoLocator, LogLocator, NullLocator

    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "log":
            low, high = sorted(axis.get_view_interval())
            steps = (1, 2, 5) if high < 200 * low else (1,)
            axis.set_major_locator(AutoLocator() if high < 5 * low else LogLocator(subs=steps))
        if axis.get_scale() != "linear":
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(
                lambda value, _: np.format_float_positional(value, 3, fractional=False, trim="-")
            )
