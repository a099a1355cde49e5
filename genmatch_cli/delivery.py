"""How every command ends: its sections go to the terminal, the folder and the record."""

from collections.abc import Callable

from compare.toolkit import Page, render
from genmatch_cli.files.exports import encoded
from genmatch_cli.files.folder import Files, Folder
from genmatch_cli.terminal import Printer, as_advised, as_json


def deliver(
    page: Page,
    printer: Printer,
    folder: Folder,
    more_files: Callable[[], Files] = dict,
    record_file: str | None = None,
) -> None:
    """A page with an answer has a report too. A failure waits until the result is printed."""
    printer.show(page)
    record = page.record | {"failed": list(printer.failures)}
    if folder.path is not None:
        with printer.attempt(f"write the results to {folder.path}"):
            files = _files(page, printer) | more_files()
            record["failed"] = list(printer.failures)
            folder.write(files | ({record_file: as_json(record)} if record_file else {}))
            start = " Start with report.html." * ("report.html" in files)
            printer.say(f"\nThe results are in {folder.path}.{start}")
    printer.finish(record)


def _files(page: Page, printer: Printer) -> Files:
    """A picture that cannot be drawn loses nothing else."""
    named = {name: file for section in page.sections for name, file in section.files.items()}
    files = {name: encoded(file) for name, file in named.items() if not callable(file)}
    for name in named.keys() - files.keys():
        with printer.attempt(f"draw {name}"):
            files[name] = encoded(named[name])
    if page.answer:
        with printer.attempt("draw the report"):
            files["report.html"] = render(page, as_advised)
    return files
