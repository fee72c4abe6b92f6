"""XML in the shape of a .NET data set, as the ATS web service sends it: each `Table` element is a row."""

import io
import sys
from xml.sax import ContentHandler, SAXParseException

import defusedxml.sax
from defusedxml import DefusedXmlException

from herdstream.records.errors import InputError
from herdstream.records.reading.columns import MAX_COLUMNS
from herdstream.records.reading.sources import RecordSource
from herdstream.records.reading.unpacking import File, OverLimit

MAX_NESTING = 32
MAX_ROWS = 500_000
MAX_TAG_BYTES = 1 << 20
_ROW = "Table"


def read_xml(file: File) -> RecordSource:
    rows = _Rows(file.name)
    data = io.BytesIO(file.whole("XML"))
    parser = defusedxml.sax.make_parser()
    parser.forbid_dtd = True
    parser.setContentHandler(rows)
    try:
        while piece := data.read(MAX_TAG_BYTES):
            if len(piece) == MAX_TAG_BYTES and b"<" not in piece:
                raise OverLimit(f"{file.name}: an XML element is over {MAX_TAG_BYTES >> 20} MiB, the limit")
            parser.feed(piece)
        parser.close()
    except SAXParseException as error:
        raise InputError(
            f"{file.name}, line {error.getLineNumber()}: the XML is broken: {error.getMessage()}"
        ) from None
    except DefusedXmlException:
        raise InputError(f"{file.name}: XML with a DOCTYPE is not read; remove that declaration") from None
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError(f"{file.name}: the XML's encoding cannot be read: {error}") from None
    if not rows.records:
        raise InputError(f"{file.name}: the XML has no <{_ROW}> rows, as that of ATS has; save it as CSV")
    return RecordSource("xml", file.name, rows.records)


class _Rows(ContentHandler):
    def __init__(self, file_name: str) -> None:
        super().__init__()
        self.records: list[dict[str, str]] = []
        self._file_name = file_name
        self._open: list[str] = []
        self._text: list[str] = []
        self._names: set[str] = set()

    def startElement(self, name: str, attrs: object) -> None:
        self._open.append(sys.intern(name.rpartition(":")[2]))
        self._names.add(name)
        self._text.clear()
        if self._open[-1] == _ROW:
            self.records.append({})
        for count, limit, of_what in (
            (len(self._open), MAX_NESTING, "levels of nesting"),
            (len(self._names), MAX_COLUMNS, "different elements"),
            (len(self.records), MAX_ROWS, "rows"),
        ):
            if count > limit:
                raise OverLimit(f"{self._file_name}: the XML has more than {limit:,} {of_what}, the limit")

    def characters(self, content: str) -> None:
        self._text.append(content)

    def endElement(self, name: str) -> None:
        column = self._open.pop()
        if self._open[-1:] == [_ROW]:
            self.records[-1][column] = "".join(self._text)
        self._text.clear()
