"""Tables as LaTeX, Markdown and HTML."""

import re
from collections.abc import Callable, Sequence
from html import escape

import numpy as np
import pandas as pd

BALANCE_HEADINGS = {
    "mean_treated": "Treated mean",
    "mean_control": "Control mean",
    "mean_arm": "Arm mean",
    "mean_target": "Target mean",
    "smd_before": "SMD before",
    "smd": "SMD after",
    "ks_before": "KS before",
    "ks": "KS after",
    "variance_ratio": "Variance ratio",
}
# The levels of an index along which estimates change their units.
SCALES = ("outcome", "contrast")
LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break, a bare [ or * would be read as the break's own argument.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def number(value: object, decimals: int = 3) -> str:
    """With these decimals, or from a thousand up as a whole number with separators."""
    if not isinstance(value, float | np.floating):
        return "" if value is None or value is pd.NA else str(value)
    value = float(value)
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, decimals) + 0.0:.{decimals}f}"


def places(value: float, digits: int) -> int:
    """The decimals that show so many significant figures of a number."""
    exponent = f"{value:.{digits - 1}e}".partition("e")[2]
    return max(digits - 1 - int(exponent or 0), 0)


def fixed(value: float, decimals: int) -> str:
    """A number in running text. It has an exponent only where it would need over twelve decimals."""
    if decimals > 12:
        return f"{value + 0.0:.3g}"
    return f"{round(float(value), decimals) + 0.0:,.{decimals}f}"


def significant(value: float, digits: int = 4) -> str:
    """A number that stands alone, with its trailing zeros."""
    return fixed(value, places(value, digits) if value else 0)


def rounding(*estimates: Sequence[float]) -> Callable[[float], str]:
    """What writes numbers to the same decimals. Each estimate is given with its interval's ends.

    They show three figures of an estimate's largest number and two of its interval's length. An
    interval that excludes 0 is never rounded to it.
    """
    decimals, known = [0], [[one for one in numbers if np.isfinite(one)] for numbers in estimates]
    # An estimate that has no interval follows those that have one.
    for values in [numbers for numbers in known if numbers[1:]] or filter(None, known):
        low, high, largest = min(values), max(values), max(map(abs, values))
        needs = (largest, 3), (high - low, 2), (max(low, -high), 1)
        decimals += [places(size, digits) for size, digits in needs if size > 1e-9 * largest]
    return lambda value: fixed(value, max(decimals))


def of_estimates(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """Rows with `estimate`, `low`, `high` and `p_value`, as a paper shows them. NaN is blank."""
    rows = []
    for shown, (_, row) in zip(roundings(table), table.iterrows(), strict=True):
        estimate, low, high, p_value = row[["estimate", "low", "high", "p_value"]]
        cells = shown(estimate), f"{shown(low)} to {shown(high)}", p_in_print(p_value)
        rows.append(np.where(pd.isna([estimate, low, p_value]), "", cells))
    return pd.DataFrame(rows, table.index, ["Estimate", f"{100 * level:g}% interval", "p"])


def roundings(table: pd.DataFrame) -> list[Callable[[float], str]]:
    """For each row of estimates, one that it shares with the rows of its outcome and contrast."""
    levels = [table.index.get_level_values(name) for name in SCALES if name in table.index.names]
    scales = [tuple(level[row] for level in levels) for row in range(len(table))]
    numbers = table[["estimate", "low", "high"]].to_numpy(float)
    shared = {one: rounding(*numbers[[one == other for other in scales]]) for one in set(scales)}
    return [shared[one] for one in scales]


def p_in_print(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def with_small_means(table: pd.DataFrame, means: list[str], sds: pd.Series) -> pd.DataFrame:
    """Means as text in the rows where three decimals would not show two figures of the SD."""
    table = table.astype(dict.fromkeys(means, object))
    for row in np.flatnonzero((sds > 0) & (sds < 0.01)):
        decimals = places(sds.iloc[row], 2)
        for column in table.columns.get_indexer(pd.Index(means)):
            table.iloc[row, column] = number(table.iloc[row, column], decimals)
    return table


def for_print(balance: pd.DataFrame) -> pd.DataFrame:
    """The columns of a balance table that a paper shows, for two groups or for arms."""
    columns = [name for name in BALANCE_HEADINGS if name in balance]
    means = [name for name in columns if name.startswith("mean_")]
    shown = with_small_means(balance[columns], means, balance["smd_denominator"])
    shown.attrs["nested"] = True
    levels = ["Arm", "Covariate"][-shown.index.nlevels :]
    return shown.rename(columns=BALANCE_HEADINGS).rename_axis(levels)


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The header and the rows as printable text, each starting with its index."""
    names = [name or "" for name in table.index.names]
    rows = [
        [*(label if len(names) > 1 else [label]), *map(number, values)]
        for label, *values in table.itertuples()
    ]
    if table.attrs.get("nested") and len(names) > 1:
        outer = table.index.get_level_values(0)
        for at in np.flatnonzero(outer[1:] == outer[:-1]):
            rows[at + 1][0] = ""
    return [[printable(cell) for cell in row] for row in ([*names, *table.columns], *rows)]


def footnotes(table: pd.DataFrame) -> list[str]:
    """What a table such as Table 1 says under its rows."""
    return [printable(table.attrs["note"])] if "note" in table.attrs else []


def printable(text: object) -> str:
    """Text on one line, without control characters."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def to_latex(table: pd.DataFrame) -> str:
    r"""A table for LaTeX, with its text escaped.

    Parameters
    ----------
    table
        Any DataFrame. Its index becomes the first column.

    Returns
    -------
    str
        A `tabular` that needs no package.

    Examples
    --------
    >>> import genmatch, pandas
    >>> table = pandas.DataFrame({"share %": [0.5]}, index=["a"])
    >>> genmatch.to_latex(table).splitlines()[2]
    ' & share \\% \\\\'
    """
    header, *rows = (" & ".join(map(_for_latex, row)) + r" \\" for row in cells(table))
    opening = rf"\begin{{tabular}}{{{'l' * table.index.nlevels}{'r' * table.shape[1]}}}"
    span = rf"\multicolumn{{{table.index.nlevels + table.shape[1]}}}{{p{{0.9\linewidth}}}}"
    notes = [rf"{span}{{\footnotesize {_for_latex(note)}}} \\" for note in footnotes(table)]
    lines = opening, r"\hline", header, r"\hline", *rows, r"\hline", *notes, r"\end{tabular}"
    return "\n".join([*lines, ""])


def _for_latex(text: str) -> str:
    return text.translate(str.maketrans(LATEX))


def to_markdown(table: pd.DataFrame) -> str:
    """A table for Markdown, with its text escaped.

    Parameters
    ----------
    table
        Any DataFrame. Its index becomes the first column.

    Returns
    -------
    str
        A pipe table.

    Examples
    --------
    >>> import genmatch, pandas
    >>> table = pandas.DataFrame({"share %": [0.5]}, index=["a"])
    >>> genmatch.to_markdown(table).splitlines()[2]
    '| a | 0.500 |'
    """
    header, *rows = (f"| {' | '.join(map(_for_markdown, row))} |" for row in cells(table))
    rule = "|" + ":--|" * table.index.nlevels + "--:|" * table.shape[1]
    notes = [f"\n{_for_markdown(note)}" for note in footnotes(table)]
    return "\n".join([header, rule, *rows, *notes, ""])


def _for_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~!])", r"\\\1", escape(text, quote=False))


def to_html(table: pd.DataFrame) -> str:
    """A table for a web page or a word processor, with its text escaped.

    Parameters
    ----------
    table
        Any DataFrame. Its index becomes the first column.

    Returns
    -------
    str
        A `<table>` without styles.

    Examples
    --------
    >>> import genmatch, pandas
    >>> table = pandas.DataFrame({"age < 30": [0.5]}, index=["a"])
    >>> "<th>age &lt; 30</th>" in genmatch.to_html(table)
    True
    """
    header, *rows = cells(table)
    tags = ["th"] * table.index.nlevels + ["td"] * table.shape[1]
    head = _html_row(header, ["th"] * len(tags))
    body = "".join(_html_row(row, tags) for row in rows)
    foot = "".join(
        f'<tfoot><tr><td colspan="{len(tags)}">{escape(note)}</td></tr></tfoot>'
        for note in footnotes(table)
    )
    return f"<table><thead>{head}</thead><tbody>{body}</tbody>{foot}</table>"


def _html_row(row: list[str], tags: list[str]) -> str:
    tagged = (f"<{tag}>{escape(cell)}</{tag}>" for tag, cell in zip(tags, row, strict=True))
    return f"<tr>{''.join(tagged)}</tr>"


def for_notebook(text: str, *tables: pd.DataFrame) -> str:
    """A summary above some tables, in which Jupyter does not look for mathematics."""
    lines = "<br>".join(map(escape, text.splitlines()))
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p>{"".join(map(to_html, tables))}</div>'
