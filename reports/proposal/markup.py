"""Writes headings, paragraphs, tables and charts as MediaWiki or Markdown. Names stay text in both."""

import html
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from unwind_audit.frozen import frozen
from unwind_audit.reports.charts.svg import Chart, svg_file
from unwind_audit.reports.content.cells import Address, Cell, Code, Prose, Table, plain
from unwind_audit.reports.content.figures import clipped
from unwind_audit.reports.content.fixes import split_fix
from unwind_audit.text import counted, printable

MAX_ROWS = 200
MAX_CELL_LENGTH = 1_000
MAX_PARAGRAPH_LENGTH = 3_000

_SAFE_ADDRESS = re.compile(r"https?://[\w./?=&#%+:-]+", re.ASCII)


@frozen
class Heading:
    level: int
    text: str


@frozen
class Paragraph:
    text: str
    lead: str = ""  # In bold, before the text.


@frozen
class Bullets:
    items: Sequence[str | Paragraph]


@frozen
class CodeBlock:
    lines: Sequence[str]


Block = Heading | Paragraph | Bullets | CodeBlock | Table | Chart


def titled(title: str, table: Table, lead: str = "") -> Iterator[Block]:
    """Yields a table under a heading, or nothing if it is empty."""
    if table.items:
        yield from (Heading(3, title), Paragraph(lead), table)


def sections(contents: Mapping[str, Iterable[Block]]) -> Iterator[Block]:
    """Yields each section under its title, unless it is empty."""
    for title, blocks in contents.items():
        if content := list(blocks):
            yield Heading(2, title)
            yield from content


def write(blocks: Iterable[Block], format: str, stem: str | None) -> tuple[list[str], dict[str, str]]:
    """Returns the text, and its charts by file name. Without a `stem` for their names, they are left out."""
    dialect = _Wiki() if format == "wiki" else _Markdown()
    pieces, files, seen = [], {}, Counter[str]()
    for block in blocks:
        if not isinstance(block, Chart):
            pieces.append(dialect.block(block))
        elif stem is not None:
            seen[block.name] += 1
            name = re.sub(r"[^A-Za-z0-9.-]+", "-", f"{stem}-{block.name}-{seen[block.name]}.svg")
            files[name] = svg_file(block)
            pieces.append(dialect.image(name, block))
    return ["\n\n".join(filter(None, pieces)) + "\n"], files


class _Dialect(ABC):
    bold: str

    def block(self, block: Heading | Paragraph | Bullets | CodeBlock | Table) -> str:
        match block:
            case Heading(level, text):
                return self.heading(level, self.inline(text))
            case Paragraph(text, lead):
                bold = f"{self.bold}{self.inline(lead)}{self.bold} " if lead else ""
                return bold + self.inline(text, MAX_PARAGRAPH_LENGTH)
            case Bullets(items):
                return "\n".join(f"* {self.block(Paragraph(i) if isinstance(i, str) else i)}" for i in items)
            case CodeBlock(lines):
                return self.listing("\n".join(map(printable, lines)))
        return self._capped_table(block) if block.items else ""

    def inline(self, cell: Cell, length: int = MAX_CELL_LENGTH) -> str:
        if isinstance(cell, Prose) and "\n`" in cell:  # A fix that ends in lines to paste.
            fix = split_fix(cell)
            lines = (self.inline(Code(line)) for line in fix.lines[:MAX_ROWS])
            return "<br>".join([self.inline(Prose(fix.sentence), length), *lines])
        text = printable(clipped(plain(cell), length)).strip()
        if isinstance(cell, Code) and text:
            return self.code(text)
        if isinstance(cell, Address) and _SAFE_ADDRESS.fullmatch(text) and "__" not in text:
            return self.link(text)
        if isinstance(cell, Prose):
            pieces = re.split(r"`([^`]+)`", text)
            if all(pieces[2:-1:2]):  # Code that touches code would run together.
                return "".join(self.code(p) if i % 2 else self.escaped(p) for i, p in enumerate(pieces))
        return self.escaped(text)

    def _capped_table(self, table: Table) -> str:
        rows = [list(map(self.inline, row)) for row in islice(table.rows(), MAX_ROWS)]
        text = self.table(list(map(self.inline, table.head)), rows, table.numeric())
        if rest := len(table.items) - len(rows):
            text += (
                f"\n\nLeft out: {counted(rest, 'more row')}. An output file that ends in .json gets them all."
            )
        return text

    @abstractmethod
    def escaped(self, text: str) -> str: ...

    @abstractmethod
    def code(self, text: str) -> str: ...

    @abstractmethod
    def link(self, address: str) -> str: ...

    @abstractmethod
    def heading(self, level: int, markup: str) -> str: ...

    @abstractmethod
    def listing(self, text: str) -> str: ...

    @abstractmethod
    def table(self, head: list[str], rows: list[list[str]], numeric: list[bool]) -> str: ...

    @abstractmethod
    def image(self, name: str, chart: Chart) -> str: ...


class _Markdown(_Dialect):
    bold = "**"

    # Besides CommonMark's own: GitHub's tables, mathematics, emoji, mentions and bare links.
    _SPECIAL = re.compile(r"[\\`*\[\]<>&|~#$@{}]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]")
    _LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")

    def escaped(self, text: str) -> str:
        return self._LIST_NUMBER.sub(r"\1\\\2", self._SPECIAL.sub(r"\\\g<0>", text))

    def code(self, text: str) -> str:
        # Renderers disagree on these two inside a code span, above all in a table.
        return self.escaped(text) if "`" in text or "|" in text else f"`{text}`"

    def link(self, address: str) -> str:
        return f"<{address}>"

    def heading(self, level: int, markup: str) -> str:
        return f"{'#' * level} {markup}"

    def listing(self, text: str) -> str:
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        return f"{fence}\n{text}\n{fence}"

    def table(self, head: list[str], rows: list[list[str]], numeric: list[bool]) -> str:
        rule = ["--:" if is_number else "---" for is_number in numeric]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))

    def image(self, name: str, chart: Chart) -> str:
        return f"![{self.inline(chart.title)}]({name})"


class _Wiki(_Dialect):
    bold = "'''"

    # Links, templates, tables, emphasis, signatures, magic words and links, and what starts a list.
    _SPECIAL = re.compile(
        r"[<>&\[\]{}|=!~]|'(?![a-z])|^'|_(?=_)|:(?=\S)|^[-+*#:;]|(?:(?<=ISBN)|(?<=RFC)|(?<=PMID))\s"
    )

    def escaped(self, text: str) -> str:
        return self._SPECIAL.sub(lambda match: f"&#{ord(match[0])};", text)

    def code(self, text: str) -> str:
        return f"<code>{self.escaped(text)}</code>"

    def link(self, address: str) -> str:
        return address

    def heading(self, level: int, markup: str) -> str:
        return f"{'=' * level} {markup} {'=' * level}"

    def listing(self, text: str) -> str:
        return f"<pre>\n{html.escape(text, quote=False)}\n</pre>"

    def table(self, head: list[str], rows: list[list[str]], numeric: list[bool]) -> str:
        lines = ['{| class="wikitable sortable"', "! " + " !! ".join(head)]
        for row in rows:
            cells = (f'align="right" | {c}' if right else c for c, right in zip(row, numeric, strict=True))
            lines += ["|-", "| " + " || ".join(cells)]
        return "\n".join([*lines, "|}"])

    def image(self, name: str, chart: Chart) -> str:
        return f"[[File:{name}|{min(chart.width, 960)}px|alt={self.inline(chart.title)}]]"
