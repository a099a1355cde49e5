"""Everything that reaches the terminal. Users' text is never read as markup."""

import io
import json
import os
import re
import shlex
import shutil
import sys
import textwrap
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, starmap

import pandas as pd
import typer
from rich import box
from rich import table as rich_table
from rich import text as rich_text
from rich.cells import cell_len
from rich.console import Console

from compare.toolkit import Block, Page, Plot, Section, Table, Text
from genmatch import MatchingError, MatchingWarning
from genmatch.toolkit.presentation import cells, printable
from genmatch_cli.options import OutputOptions
from genmatch_core.errors import Advice, Option, warn
from genmatch_core.options import as_list
from genmatch_core.storage import Json, jsonable

WIDTH = 100
GUTTER = 2
# What keeps an answer on one screen: lines in all and for a topic, concerns, and rows of a table.
SCREEN, MOST_PER_TOPIC, MOST_CONCERNS, MOST_ROWS = 46, 6, 3, 8
OUT_OF_MEMORY = "The machine ran out of memory."
UNDERLINED = box.Box("    \n    \n -- \n" + "    \n" * 5, ascii=True)
_FLAGS: ContextVar[Collection[str]] = ContextVar("flags", default=())


def as_flag(option: Option, flags: Collection[str]) -> str:
    """An option as it is typed, if the running command has it."""
    name, value = option.name.replace("_", "-"), option.value
    if f"--{name}" not in flags:
        return option.name if value is None and not option.python else f"{option} (in Python)"
    if value is None or value is True:
        return f"--{name}"
    if value is False:
        return f"--no-{name}" if f"--no-{name}" in (*flags, "--no-bias-adjust") else f"no --{name}"
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    return f"--{name} {shlex.quote(','.join(map(str, as_list(value))))}"


def as_advised(option: Option) -> str:
    """The same, in the advice of a summary or a report."""
    return as_flag(option, _FLAGS.get())


@contextmanager
def friendly_errors(flags: Collection[str], advised: Collection[str]) -> Iterator[None]:
    """Show each distinct warning once, and an error as one message with a non-zero exit.

    Errors offer the `flags`. Warnings and the advice in any results offer the `advised` ones.
    """
    shown: set[str] = set()
    _FLAGS.set(advised)

    def spelled(message: object) -> str:
        if isinstance(message, MatchingError | MatchingWarning):
            offered = flags if isinstance(message, MatchingError) else advised
            message = message.spelled(lambda option: as_flag(option, offered))
        return printable(str(message)).rstrip()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if (text := spelled(message)) not in shown:
            shown.add(text)
            print(f"Warning: {text}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", MatchingWarning)
        warnings.showwarning = show
        try:
            yield
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(1) from None
        except (MatchingError, OSError, MemoryError) as error:
            print(f"Error: {spelled(error) or OUT_OF_MEMORY}", file=sys.stderr)
            raise typer.Exit(1) from None


def wants_progress(output: OutputOptions) -> bool:
    return sys.stderr.isatty() if output.progress is None else output.progress


def announce(stage: str, output: OutputOptions) -> None:
    """Progress, for work that cannot be counted."""
    if wants_progress(output):
        print(f"{stage}...", file=sys.stderr, flush=True)


class Printer:
    """Prints tables and sentences or, with `--json`, one object.

    Nothing appears before `finish`, so that a closed pipe cannot stop results being saved.
    """

    def __init__(self, output: OutputOptions, is_brief: bool = False) -> None:
        self.output, self.is_brief = output, is_brief
        self.failures: dict[str, Exception] = {}
        self._text = io.StringIO()
        is_terminal = sys.stdout.isatty()
        width = shutil.get_terminal_size().columns if is_terminal else WIDTH
        self.console = Console(
            file=self._text, width=width, force_terminal=is_terminal, highlight=False
        )

    @contextmanager
    def attempt(self, step: str) -> Iterator[None]:
        """Carry on if a step fails, for whatever reason. `finish` then ends with its error."""
        try:
            yield
        except Exception as error:
            self.failures[step] = error

    def say(self, text: object, style: str = "", indent: str = "") -> None:
        """`indent` starts the first line, and as many spaces start the others."""
        for line in _spelled(text).splitlines() or [""]:
            # textwrap counts characters, so one that is two columns wide gets a filler.
            padded = "".join(one.ljust(cell_len(one), "\0") for one in printable(line))
            # A path or a flag that was broken could not be copied.
            filled = textwrap.fill(
                padded, min(self.console.width, WIDTH), initial_indent=indent,
                subsequent_indent=" " * len(indent), break_long_words=False, break_on_hyphens=False,
                max_lines=MOST_PER_TOPIC if self.is_brief and indent else None, placeholder=" [...]",
            )  # fmt: skip
            self.console.print(rich_text.Text(filled.replace("\0", ""), style), soft_wrap=True)
            indent = " " * len(indent)

    def show(self, page: Page) -> None:
        """Any answer, and the sections but for their plots and notes; or only the brief blocks."""
        concerns = [printable(_spelled(one)) for one in page.concerns]
        if self.is_brief and len(concerns) > MOST_CONCERNS + 1:
            concerns[MOST_CONCERNS:] = [f"There are {len(concerns) - MOST_CONCERNS} more."]
        raised = "\n".join(concerns) or "The checks raised none."
        said = page.answer and page.answer | {"Concerns": raised}
        for topic, sentence in said.items():
            self.say(sentence, indent=f"{topic + ':':<14}")
        for section in (*page.sections, Section("Appendix", page.appendix)):
            self._blocks(section.brief if self.is_brief else section.blocks, section.title)
        if self.is_brief and not self.output.out:
            self.say("\n--out writes the whole report, and --verbose prints it.")
        # On a screen that shows them already, warnings would only repeat the concerns.
        are_shown = said and sys.stdout.isatty() and not self.output.json
        for concern in () if are_shown else page.concerns:
            warn(concern)

    def _blocks(self, blocks: Sequence[Block], title: str) -> None:
        for block in blocks:
            shown = block.instead if isinstance(block, Plot) else block
            if isinstance(shown, Table) and shown.in_terminal:
                frame, title = shown.frame, block.title or title
                room = min(SCREEN - 4 - self._text.getvalue().count("\n"), MOST_ROWS)
                if self.is_brief and len(frame) > room:
                    frame = frame.head(max(room, 0))
                    title += f" ({len(frame)} of {len(shown.frame)} rows)"
                if len(frame) or not self.is_brief:
                    self.table(title, frame)
            elif isinstance(shown, Text) and shown.kind == "plain":
                self.heading(block.title or title)
                self.say(shown.text)
            else:
                continue
            title = ""

    def heading(self, title: str) -> None:
        self.say(f"\n{title}" if title else "", "bold")

    def table(self, title: str, frame: pd.DataFrame) -> None:
        """If it is too wide its headings wrap, and then its last columns go below. No number is cut."""
        columns, n_labels = list(zip(*cells(frame), strict=True)), frame.index.nlevels
        if _width(columns) > self.console.width:
            columns = [(name.replace(" ", "\n", 1), *own) for name, *own in columns]
        labels = columns[:n_labels]
        room = self.console.width - min(_width(labels) + GUTTER, self.console.width // 2)
        parts: list[list[tuple[str, ...]]] = [[]]
        for column in columns[n_labels:]:
            if parts[-1] and _width([*parts[-1], column]) > room:
                parts.append([])
            parts[-1].append(column)
        for position, part in enumerate(parts):
            table = rich_table.Table(
                box=UNDERLINED, show_edge=False, pad_edge=False, collapse_padding=True
            )
            for name, *_ in labels:
                table.add_column(rich_text.Text(name), overflow="fold")
            for name, *_ in part:
                table.add_column(rich_text.Text(name), justify="right", no_wrap=True)
            for row in list(zip(*labels, *part, strict=True))[1:]:
                table.add_row(*map(rich_text.Text, row))
            self.heading(f"{title or 'The table'}, continued" if position else title)
            self.console.print(table)

    def finish(self, summary: Json) -> None:
        tables = re.sub(r" +$", "", self._text.getvalue().lstrip("\n"), flags=re.M)
        text = as_json(summary) if self.output.json else tables
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding), end="", flush=True)
        if self.failures:
            raise MatchingError(*chain(*starmap(_failure, self.failures.items())))


def _width(columns: Sequence[Sequence[str]]) -> int:
    widths = (max(cell_len(line) for cell in own for line in cell.split("\n")) for own in columns)
    return sum(widths) + GUTTER * (len(columns) - 1)


def _spelled(text: object) -> str:
    return text.spelled(as_advised) if isinstance(text, Advice) else str(text)


def _failure(step: str, error: Exception) -> tuple[object, ...]:
    cause = error if isinstance(error, MatchingError) else f"{type(error).__name__}: {error}."
    return f"Could not {step}. ", OUT_OF_MEMORY if isinstance(error, MemoryError) else cause, " "


def as_json(contents: object) -> str:
    return json.dumps(jsonable(contents), indent=2, allow_nan=False) + "\n"
