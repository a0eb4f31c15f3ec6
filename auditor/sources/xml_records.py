"""Reads the repeated elements of a large XML document, in bounded memory."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from xml.parsers import expat

from unwind_audit.auditor.inputs.archives.stream import Piece
from unwind_audit.errors import LimitExceeded, MalformedInput

MAX_XML_BYTES = 4 << 30  # Fedora's primary.xml has under 300 MB.
MAX_TAG_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_NAMES = 1000  # Of elements and attributes: expat remembers each.
MAX_FIELDS = 10_000  # In a record.
MAX_RECORD_CHARACTERS = 1 << 20
_CHUNK = 1 << 16


@dataclass(slots=True)
class Field:
    name: str  # Without its prefix.
    attributes: dict[str, str]
    text: str = ""


@dataclass(slots=True)
class Record:
    attributes: dict[str, str]
    fields: list[Field]

    def first(self, name: str) -> Field:
        """Returns the first field of this name, or an empty one if there is none."""
        return next((field for field in self.fields if field.name == name), None) or Field(name, {})


def records(chunks: Iterable[Piece], root: str, record: str, fields: Collection[str]) -> Iterator[Record]:
    """Yields each element named `record`, with those of its descendants that are named in `fields`."""
    reader = _Reader(root, record, fields)
    for chunk in chunks:
        for start in range(0, len(chunk), _CHUNK):
            yield from reader.feed(chunk[start : start + _CHUNK])
    yield from reader.feed(b"")


class _Reader:
    def __init__(self, root: str, record: str, fields: Collection[str]) -> None:
        self._root, self._record_name, self._field_names = root, record, fields
        self._size = self._depth = self._characters = 0
        self._record: Record | None = None
        self._field: Field | None = None
        self._done: list[Record] = []
        self._names: dict[str, str] = {}
        self._parser = expat.ParserCreate(intern=self._names)
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._text
        self._parser.StartDoctypeDeclHandler = self._refuse_doctype

    def feed(self, chunk: Piece) -> list[Record]:
        self._size += len(chunk)
        try:
            self._parser.Parse(chunk, not chunk)
        except (expat.ExpatError, LookupError, ValueError) as error:  # The last two for odd encodings.
            raise MalformedInput(f"not well-formed XML: {error}") from error
        if self._size > MAX_XML_BYTES:
            raise LimitExceeded(f"more than {MAX_XML_BYTES >> 30} GiB of XML")
        if (self._size - self._parser.CurrentByteIndex) % (1 << 32) > MAX_TAG_BYTES:  # The index is a C long.
            raise LimitExceeded(f"an XML tag or comment is longer than {MAX_TAG_BYTES >> 20} MiB")
        if len(self._names) > MAX_NAMES:
            raise LimitExceeded(f"more than {MAX_NAMES} different XML names")
        done, self._done = self._done, []
        return done

    def _refuse_doctype(self, name: str, *_: object) -> None:
        # Only there can entities be declared, which expand without bound or name local files.
        raise MalformedInput(f"a document of type {name[:40]!r}, not <{self._root}>")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise LimitExceeded(f"XML is nested more than {MAX_DEPTH} deep")
        if self._depth == 1 and name != self._root:
            raise MalformedInput(f"the document is <{name[:40]}>, not <{self._root}>")
        if name == self._record_name:
            self._record, self._characters = Record(attributes, []), 0
        elif self._record and name in self._field_names:
            self._field = Field(name, attributes)
            self._record.fields.append(self._field)
            self._count(MAX_RECORD_CHARACTERS // MAX_FIELDS + sum(map(len, attributes.values())))

    def _end(self, name: str) -> None:
        self._depth -= 1
        self._field = None
        if self._record and name.rpartition(":")[2] == self._record_name:
            self._done.append(self._record)
            self._record = None

    def _text(self, text: str) -> None:
        if self._field:
            self._count(len(text))
            self._field.text += text

    def _count(self, characters: int) -> None:
        self._characters += characters
        if self._characters > MAX_RECORD_CHARACTERS:
            raise LimitExceeded(f"a <{self._record_name}> element is too large")
