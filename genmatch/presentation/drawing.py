"""What all plots share: colours and markers that survive print, and text that stays text."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from genmatch.presentation.tables import printable

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
else:
    Axes = Any  # For others' annotations, since matplotlib is slow to import.

# Okabe and Ito's palette, which readers with colour-vision deficiencies can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GREY = COLOURS = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#666666",
)  # fmt: skip
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">")
DASHES = ("-", "--", "-.", ":")


def axes(ax: "Axes | None", width: float = 6.4, height: float = 4.0) -> "Axes":
    """The user's axes, or new ones."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def styles() -> Iterator[tuple[str, str, str]]:
    """Endless (colour, marker, dashes), no two alike for longer than any legend."""
    return zip(cycle(COLOURS), cycle(MARKERS), cycle(DASHES))


def literal(text: object) -> str:
    """A user's text, so that matplotlib does not read it as mathematics."""
    return printable(text).replace("$", r"\$")


def legend(
    ax: "Axes", handles: Sequence["Artist"], labels: Sequence[object], **placing: Any
) -> None:
    """A legend, by default beside the axes. Labels are set afterwards, as a leading _ hides one."""
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
    placing = placing or beside | {"ncols": 1 + (len(labels) - 1) // 20}
    drawn = ax.legend(handles, ["label"] * len(labels), frameon=False, **placing)
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set_text(literal(label))
