"""Turn results into what was asked for: tables or JSON, files, and an exit code."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from streammetrics.analysis.findings import Findings
from streammetrics.analysis.results import Results
from streammetrics.cli import MISSED_REQUIREMENT
from streammetrics.inputs.names import printable
from streammetrics.report import sentences, text
from streammetrics.report.markdown import markdown
from streammetrics.report.page import render
from streammetrics.runtime.aliases import Json
from streammetrics.shards.files import staged


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


@contextmanager
def reading_status() -> Iterator[Callable[[str, int], None] | None]:
    """On a terminal, yield a function that shows which file is being read."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Reading") as status:
        yield lambda name, rows: status.update(Text(f"{rows:,} rows so far, now {printable(name)}"))


def present(
    results: Results, sources: list[str], given: Json, files: dict[Path, bytes] | None = None
) -> int:
    """Write the files that were `given`, print the results, and return the exit code."""
    report, summary = given["report"], given["markdown"] and markdown(results)
    pages = {report: render(results, "Model evaluation", sources).encode()} if report else {}
    with ExitStack() as stack:  # All are written before any is moved into place.
        for path, data in ((files or {}) | pages).items():
            stack.enter_context(staged(path, data))
        if summary:
            with open(given["markdown"], "a", encoding="utf-8") as file:
                file.write("\n\n" * (given["markdown"].stat().st_size > 0) + summary)
    if given["json"]:
        print(json.dumps(results.to_json(), indent=2))
    else:
        answer, notes = sentences.answer(results), text.notes(results.found)
        print_findings(answer, results.requirements, notes, text.tables(results))
    return exit_code(results.requirements)


def exit_code(requirements: Sequence[Findings]) -> int:
    misses = list(sentences.misses_in(requirements))
    sys.stdout.flush()
    sys.stderr.writelines(f"{miss}\n" for miss in misses)
    return MISSED_REQUIREMENT if misses else 0


def print_findings(
    answer: sentences.Answer,
    requirements: Sequence[Findings],
    notes: Sequence[str],
    tables: Iterable[text.Table],
) -> None:
    """The answer leads, with each requirement's worst miss."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # In a file, one row stays one line.
    for place, verdict in enumerate(answer.verdicts):
        console.print(verdict, style="bold")
        for each in () if place else requirements:
            if misses := list(sentences.misses_in([each])):
                more = f" (and {len(misses) - 1:,} more)" * (len(misses) > 1)
                console.print(f"  {misses[0]}{more}", style="red")
    for line in answer.models:
        console.print(line)
    if answer.looks:
        console.print("\nNeeds a look", style="bold")
        console.print("\n".join(f"  {look}" for look in answer.looks))
    if notes:
        console.print("\n" + "\n".join(notes), style="yellow")
    for title, header, rows in tables:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for i, name in enumerate(header):
            table.add_column(name, justify="right" if i else "left", overflow="fold")
        for row in rows:
            table.add_row(*row)
        console.print(f"\n{title}", style="bold")
        console.print(table)
