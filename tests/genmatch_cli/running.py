import json
from functools import cache
from unittest.mock import patch

from typer.main import get_command
from typer.testing import CliRunner

from genmatch_cli.app import app


@cache
def _command(application):
    """Typer would otherwise build every command's options again for each call."""
    return get_command(application)


@patch("typer.testing._get_command", _command)
def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def as_json(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def error_of(*arguments):
    """The one line that a refused command prints."""
    result = invoke(*arguments)
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("Warning")]
    assert (result.exit_code, result.stdout) == (1, "")
    return line
