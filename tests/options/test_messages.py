import ast
import re
from pathlib import Path

from genmatch_core.errors import PACKAGES
from tests.options.shared import (
    COMMANDS,
    PUBLIC,
    options_of,
)


def test_no_message_spells_an_option_as_text():
    names = {option for function in PUBLIC.values() for option in options_of(function)}
    flags = {flag for command in COMMANDS.values() for one in command.params for flag in one.opts}
    spelled = re.compile(
        rf"(?<![\w=,])({'|'.join(names)})=|({'|'.join(f for f in flags if f[0] == '-')})\b"
    )
    root, found = Path(__file__).parents[2], []
    for path in (path for package in PACKAGES for path in (root / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call) and re.search(
                r"(Error|Warning|warn)$", ast.unparse(node.func)
            ):
                parts = [part for part in node.args if not ast.unparse(part).startswith("Option(")]
                found += [
                    (f"{path.relative_to(root)}:{text.lineno}", text.value)
                    for part in parts
                    for text in ast.walk(part)
                    if isinstance(text, ast.Constant) and spelled.search(str(text.value))
                ]
    assert found == []
