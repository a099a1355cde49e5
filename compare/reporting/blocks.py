"""What a study is made of: sections, which the terminal, page, record and folder each loop over.

Every text is plain, and the template escapes it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import pandas as pd

from genmatch.toolkit.presentation import Axes
from genmatch_core.errors import Advice
from genmatch_core.storage import Json

TOPICS = ("Measure", "Effect", "Whose effect", "Balance", "Frontier", "Hidden bias")
# A table is written as CSV, and what draws on axes as PNG.
File: TypeAlias = pd.DataFrame | str | Callable[["Axes"], object]


@dataclass(frozen=True)
class Text:
    """A note explains terms, and is left out of the terminal."""

    text: str
    title: str = ""
    kind: Literal["plain", "note"] = "plain"


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    title: str = ""
    in_terminal: bool = True
    kind = "table"


@dataclass(frozen=True)
class Plot:
    """It is drawn only when the page is written, and the terminal may show something `instead`.

    The height is in inches.
    """

    draw: Callable[["Axes"], object]
    height: float
    caption: str
    title: str = ""
    instead: Table | Text | None = None
    kind = "plot"


Block = Text | Table | Plot


@dataclass(eq=False)
class Section:
    """All that is said about one subject. Without a title, it continues the section before.

    `answer` has its opening sentences by topic, and `methods` its part of the methods paragraph.
    The record gains its `record`, and lists its concerns under `concerns_key`. A terminal that shows
    only the answer follows it with the `brief` blocks.
    """

    title: str = ""
    blocks: list[Block] = field(default_factory=list)
    appendix: list[Block] = field(default_factory=list)
    brief: list[Block] = field(default_factory=list)
    answer: dict[str, str] = field(default_factory=dict)
    concerns: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)
    record: Json = field(default_factory=dict)
    files: dict[str, File] = field(default_factory=dict)
    concerns_key: str = "warnings"

    def add(self, *blocks: Block) -> None:
        self.blocks += blocks

    def note(self, *texts: str) -> None:
        self.blocks += [Text(text, kind="note") for text in texts]

    def keep(self, name: str, table: pd.DataFrame) -> None:
        """Put a table in the record and in the folder."""
        self.record[name], self.files[f"{name}.csv"] = records(table), table


@dataclass(frozen=True)
class Page:
    title: str
    sections: list[Section]

    @property
    def answer(self) -> dict[str, str]:
        lines = {
            topic: [one.answer[topic] for one in self.sections if topic in one.answer]
            for topic in TOPICS
        }
        return {topic: Advice.joined(texts) for topic, texts in lines.items() if texts}

    @property
    def concerns(self) -> list[str]:
        return list(dict.fromkeys(text for one in self.sections for text in one.concerns))

    @property
    def record(self) -> Json:
        record: Json = {section.concerns_key: [] for section in self.sections}
        listed = set()
        for section in self.sections:
            record |= section.record
            unlisted = [text for text in section.concerns if text not in listed]
            record[section.concerns_key] += unlisted
            listed.update(section.concerns)
        return record

    @property
    def appendix(self) -> list[Block]:
        return [block for section in self.sections for block in section.appendix]


def records(table: pd.DataFrame) -> list[Json]:
    """A table's rows, with any named index, as JSON objects."""
    flat = _flat(table)
    return list(flat.astype(object).where(flat.notna(), None).to_dict("records"))


def stacked(tables: Mapping[int, pd.DataFrame]) -> pd.DataFrame:
    """The tables of imputations, under their numbers."""
    flat = pd.concat({number: _flat(table) for number, table in tables.items()}).droplevel(1)
    return flat.rename_axis("match_imputation" if "imputation" in flat.columns else "imputation")


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(drop=table.index.names == [None], allow_duplicates=True)
