"""The verdict and the main tables as GitHub's Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from streammetrics.analysis.results import Results
from streammetrics.report import sentences, text

# A comment on a pull request holds 65,536 characters.
_MOST_ROWS, _MOST_CHARACTERS = 20, 60_000
# A word that no dialect reads as markup, a link, a mention or an emoji.
_PLAIN = re.compile(
    r"""[('"+-]*(?:[^\W_]+(?:[_'=-][^\W_]+)*|\d[\d,.:]*(?:e[+-]\d+)?%?)?[)'",.;:]*|="""
)


def markdown(results: Results) -> str:
    said, models, looks = sentences.answer(results)
    blocks = [f"**{_literal(line)}**" for line in said]
    for each in results.requirements:
        blocks += _listed(list(sentences.misses_in([each])))
    blocks += _listed(models)
    blocks += ["**Needs a look**", *_listed(looks)] if looks else []
    blocks += ["**Notes**", *_listed(notes)] if (notes := text.notes(results.found)) else []
    for table in text.tables(results):
        own = [f"**{_literal(table.title)}**", *_table(table)]
        if sum(map(len, (*blocks, *own))) > _MOST_CHARACTERS:
            blocks.append("The report has further tables.")
            break
        blocks += own
    return "\n\n".join(blocks) + "\n"


def _literal(words: str) -> str:
    """Any word that might mean something goes into a code span, where nothing does."""

    def word(found: re.Match[str]) -> str:
        if _PLAIN.fullmatch(found[0]):
            return found[0]
        code = found[0].rstrip(",.;:") or found[0]
        fence = "`" * (max(map(len, re.findall("`+", code)), default=0) + 1)
        return (f"{fence} {code} {fence}" if "`" in code else f"`{code}`") + found[0][len(code) :]

    return re.sub(r"\S+", word, words.strip())


def _more(rows: Sequence[object]) -> list[str]:
    return [f"And {len(rows) - _MOST_ROWS:,} more."] * (len(rows) > _MOST_ROWS)


def _listed(lines: Sequence[str]) -> list[str]:
    # At the start of a line, these would open a list of their own.
    items = (re.sub(r"^(\d*)([-+.)])", r"\1\\\2", _literal(line)) for line in lines[:_MOST_ROWS])
    return ["\n".join(f"- {item}" for item in (*items, *_more(lines)))] if lines else []


def _table(table: text.Table) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(_literal(cell).replace("|", r"\|") for cell in cells) + " |"

    rule = "|---|" + "--:|" * (len(table.header) - 1)
    rows = table.rows if table.title.startswith("Metrics") else table.rows[:_MOST_ROWS]
    yield "\n".join([line(table.header), rule, *map(line, rows)])
    yield from _more(table.rows) if len(rows) < len(table.rows) else ()
