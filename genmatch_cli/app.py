"""The typer application. Nothing slow is imported until a command runs."""

from contextlib import nullcontext
from dataclasses import MISSING, Field, fields, is_dataclass
from importlib import import_module
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from genmatch_cli.arguments import Arguments
from genmatch_cli.invocation import Command, given_in

# typer's boxed help cuts long flags short, and shows plain ones as if they took a value.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"genmatch {version('genmatch')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Genetic matching for causal inference, verified against the exact balance frontier."""


def _parameter(field: Field[Any]) -> Parameter:
    """An option that is off by default has no negative."""
    settings = dict(field.metadata)
    flag = settings.pop("flag", f"--{field.name.replace('_', '-')}")
    flags = [flag] if field.default is False or "flag" in field.metadata else []
    declare: Any = typer.Argument if settings.pop("is_argument", False) else typer.Option
    default = declare(... if field.default is MISSING else field.default, *flags, **settings)
    return Parameter(field.name, Parameter.KEYWORD_ONLY, default=default, annotation=field.type)


def _add_command(kind: type[Arguments]) -> None:
    """Show typer each field of the option groups as an option of its own, and regroup the values."""
    name = kind.__name__.lower()
    declared = [field for field in fields(kind) if field.name != "given"]
    groups: dict[str, Any] = {one.name: one.type for one in declared if is_dataclass(one.type)}

    def command(context: typer.Context, **values: Any) -> None:
        from genmatch_core.progress import showing

        is_silent = values["progress"] is False
        for key, group in groups.items():
            values[key] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        with showing(name, wanted=False) if is_silent else nullcontext():
            module = import_module(f"genmatch_cli.commands.{name}")
            module.main(kind(given=given_in(context), **values))

    parameters = [Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    for field in declared:
        options = fields(groups[field.name]) if field.name in groups else [field]
        parameters += map(_parameter, options)
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(name, cls=Command, help=kind.__doc__, short_help=kind.__doc__)(command)


for _kind in Arguments.__subclasses__():
    _add_command(_kind)
