"""MkDocs hooks that add the pages which have no file under docs/."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]


def on_files(files, config):
    pages = {
        f"reference/{package}.md": f"# {package}\n\n::: {package}\n"
        for package in ("genmatch", "frontier", "compare", "fitness")
    }
    pages["reference/genmatch.md"] += "\n## Bundled data\n\n::: genmatch.datasets\n"
    for page, source in (("index.md", "README.md"), ("CHANGELOG.md", "CHANGELOG.md")):
        pages[page] = (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "](")
    for page, content in pages.items():
        files.append(File.generated(config, page, content=content))
    return files
