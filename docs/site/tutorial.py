"""Run the tutorials' code, and put what it prints and draws into their pages: `make tutorial`."""

import io
import re
from contextlib import chdir, redirect_stdout
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1]
CODE_AND_OUTPUT = re.compile(r"```python\n(.*?)```\n(?:\n```text\n.*?```\n)?", re.DOTALL)


def regenerate(page):
    names, numbers = {"__name__": "tutorial"}, count(1)

    def with_output(block):
        with redirect_stdout(io.StringIO()) as printed:
            exec(block[1], names)
        if pyplot.get_fignums():
            pyplot.savefig(page.with_name(f"{page.stem}-{next(numbers)}.png"), dpi=100)
            pyplot.close("all")
        output = f"\n```text\n{printed.getvalue()}```\n" if printed.getvalue() else ""
        return f"```python\n{block[1]}```\n{output}"

    with TemporaryDirectory() as scratch, chdir(scratch):
        text = CODE_AND_OUTPUT.sub(with_output, page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    pyplot.switch_backend("Agg")
    for page in sorted(DOCS.glob("tutorial*.md")):
        regenerate(page)
