"""What a page is made of. Every text is plain, and the template escapes it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Text:
    text: str
    kind: Literal["plain", "note", "heading"] = "plain"


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    kind = "table"


@dataclass(frozen=True)
class Plot:
    """It is drawn only when the page is written. The height is in inches."""

    draw: Callable[["Figure"], object]
    height: float
    caption: str
    kind = "plot"


Block = Text | Table | Plot


@dataclass(frozen=True)
class Page:
    """`answer` has the opening sentences under their topics, and `concerns` follows them."""

    title: str
    answer: dict[str, str]
    concerns: tuple[str, ...]
    sections: Mapping[str, Iterable[Block]]
    methods: str = ""
    references: Iterable[str] = ()
    appendix: Iterable[Block] = ()


def heading(text: str) -> Text:
    return Text(text, "heading")


def note(text: str) -> Text:
    return Text(text, "note")
