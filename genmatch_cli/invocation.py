"""What happens around every command: which options were given, and how it may end."""

import sys
from collections import Counter
from itertools import zip_longest
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from genmatch_core.shadowing import ShadowedError, require_own

INTERRUPTED = 130
ADJUSTMENTS = ("flexible", "linear", "none")


class Command(TyperCommand):
    """Refuses a repeated option, and ends any failure with one line."""

    @property
    def flags(self) -> set[str]:
        return {flag for option in self.params for flag in (*option.opts, *option.secondary_opts)}

    def format_options(self, ctx: typer.Context, formatter: Any) -> None:  # type: ignore[override]
        panels: dict[str, list[tuple[str, str]]] = {"Common options": []}
        for option in self.get_params(ctx):
            if row := option.get_help_record(ctx):
                title = getattr(option, "rich_help_panel", None) or "Common options"
                # Early releases of typer escape the bracket before a default.
                panels.setdefault(title, []).append((row[0], row[1].replace("\\[", "[")))
        for title, rows in panels.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=26)

    def parse_args(self, ctx: typer.Context, args: list[str]) -> list[str]:  # type: ignore[override]
        values, _, in_order = self.make_parser(ctx).parse_args(self._named(args))
        counts = Counter(option for option in in_order if not option.multiple)
        ctx.meta["repeated"] = [option.opts[0] for option, count in counts.items() if count > 1]
        if isinstance(path := values.get("config"), str):
            from genmatch_cli.config import words_in
            from genmatch_cli.terminal import friendly_errors

            typed = [one for one in in_order if isinstance(values[one.name], str | bool | list)]
            with friendly_errors(self.flags, self.flags):
                args = [*words_in(Path(path), self.params, typed), *args]
        args = self._named(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: typer.Context) -> None:  # type: ignore[override]
        try:
            require_own("fitness", "frontier", "compare")
            from genmatch_cli.terminal import friendly_errors
            from genmatch_core.errors import Option, OptionError

            # A rebuilt matching is that of a run, and only another run can act on its advice.
            advised = ctx.find_root().command.commands["run"] if self.name == "rebuild" else self  # type: ignore[attr-defined]
            with friendly_errors(self.flags, advised.flags):
                for flag in ctx.meta["repeated"]:
                    option = Option(flag.removeprefix("--").replace("-", "_"))
                    raise OptionError(option, " is given more than once, and takes one value.")
                super().invoke(ctx)
        except ShadowedError as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            raise typer.Exit(INTERRUPTED) from None

    def _named(self, args: list[str]) -> list[str]:
        """typer has no option whose value may be left out, or that has a value and a negative."""
        named = {"--bias-adjust": "--bias-adjust=linear", "--no-bias-adjust": "--bias-adjust=none"}
        named = named if "--bias-adjust" in self.flags else {}
        return [
            word if word == "--bias-adjust" and following in ADJUSTMENTS else named.get(word, word)
            for word, following in zip_longest(args, args[1:])
        ]


def given_in(context: typer.Context) -> list[str]:
    """The options that the command line holds, even where they repeat a default."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]
