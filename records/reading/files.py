"""Read a file of any size and any known format, or a data frame, as chunks of observations."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from herdstream.records.errors import InputError
from herdstream.records.observations import Observations
from herdstream.records.reading import spreadsheets, unpacking
from herdstream.records.reading.csv_source import CsvSource
from herdstream.records.reading.json_file import open_json
from herdstream.records.reading.layout import Layout
from herdstream.records.reading.nmea_source import NmeaSource, is_nmea
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.sources import FrameSource, ParquetSource, Source
from herdstream.records.reading.table_reading import NoObservations, ObservationTable, Part
from herdstream.records.reading.unpacking import File, OverLimit, naming_failures
from herdstream.records.reading.xml_source import read_xml
from herdstream.records.roster import Deployment
from herdstream.records.sheets.deployment_table import DeploymentTable

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["ReadOptions", "Reader"]

_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*[{\]])')
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE|[\w:]+(>\s*<|\s+[\w:]+=))")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"

# A part's size, and how to open it.
_Unopened = tuple[int, Callable[[], Part]]


class Reader:
    """Yields a file's observations in order, once. What it says of the file is complete when it ends.

    A bad header raises InputError here, and a bad row when the iteration reaches its chunk.
    """

    def __init__(self, source: "Path | pd.DataFrame", options: ReadOptions) -> None:
        self.name = str(source) if isinstance(source, Path) else FrameSource.kind
        self.format = ""
        self.fraction_read = 0.0
        self.rows_read = 0
        self.notes: list[str] = []
        # For each of our columns, the file's column and its unit.
        self.understood: dict[str, str] = {}
        self.deployments: list[Deployment] = []
        self._options = options
        self._observed = False
        chunks = self._read(source)
        self._chunks = chain([next(chunks)], chunks)

    def __iter__(self) -> Iterator[Observations]:
        return filter(None, self._chunks)

    def _read(self, source: "Path | pd.DataFrame") -> Iterator[Observations]:
        """An empty chunk says that a part is open."""
        with naming_failures(self.name), ExitStack() as held:
            if isinstance(source, Path):
                parts = list(self._unpack(unpacking.gunzipped(unpacking.on_disk(source)), held))
            else:
                parts = [(1, partial(self._open_table, FrameSource(source), None))]
            yield from self._read_parts(parts)
        self.fraction_read = 1.0

    def _read_parts(self, parts: Sequence[_Unopened]) -> Iterator[Observations]:
        """One that is no table, or an empty one, is noted if another can be read."""
        passed_over: list[tuple[int, InputError]] = []
        total_bytes, done_bytes = sum(size_bytes for size_bytes, _ in parts) or 1, 0
        for size_bytes, open_part in parts:
            done_bytes += size_bytes
            try:
                part = open_part()
            except InputError as error:
                if isinstance(error, OverLimit) or error.__cause__:  # A damaged member may have held data.
                    raise
                passed_over.append((size_bytes, error))
                continue
            self._adopt(part)
            yield {}
            rows_before = self.rows_read
            try:
                with naming_failures(part.name):
                    for chunk in part.chunks():
                        self._observed = True
                        self.rows_read = rows_before + part.rows_read
                        self.fraction_read = (
                            done_bytes - size_bytes * (1 - part.fraction_read)
                        ) / total_bytes
                        yield chunk
            except NoObservations as error:
                passed_over.append((size_bytes, error))
            self.rows_read = rows_before + part.rows_read
            self.notes += [note for note in part.notes if note not in self.notes]
        if len(passed_over) == len(parts):
            raise (
                max(passed_over, key=lambda each: each[0])[1]
                if parts
                else InputError(f"{self.name}: is empty")
            )
        self.notes += [
            f"Passed over {str(error).removeprefix(self.name + ', ')}." for _, error in passed_over
        ]

    def _adopt(self, part: Part) -> None:
        """The first part that holds observations speaks for the file."""
        self.deployments += part.deployments
        if not self._observed:
            self.format, self.understood = part.format, dict(part.understood)
        elif not part.deployments:
            self.understood = part.understood | self.understood

    def _unpack(self, file: File, held: ExitStack, *, is_member: bool = False) -> Iterator[_Unopened]:
        with naming_failures(file.name), ExitStack() as archive:
            if not unpacking.is_zip(file.head()):
                yield file.size_bytes, partial(self._open_file, file, "csv")
                return
            members = archive.enter_context(unpacking.zip_members(file))
            if spreadsheets.WORKBOOK_MEMBER in members:
                for sheet in held.enter_context(spreadsheets.sheets(file)):
                    yield sheet.size_bytes, partial(self._open_file, sheet, "xlsx")
            elif is_member:
                raise InputError(f"{file.name}: is a zip within a zip; unpack the outer one first")
            else:
                held.enter_context(archive.pop_all())
                for member in members.values():
                    with naming_failures(member.name):
                        inner = unpacking.gunzipped(member, unpacking.SMALL_BYTES // len(members))
                    yield from self._unpack(inner, held, is_member=True)

    def _open_file(self, file: File, text_kind: str) -> Part:
        with naming_failures(file.name):
            opened = _open_source(file, text_kind, self._options)
            return opened if isinstance(opened, Part) else self._open_table(opened, file.stem)

    def _open_table(self, source: Source, stem: str | None) -> Part:
        layout = Layout(source, self._options)
        if layout.format and layout.format.lists_deployments:
            return DeploymentTable(source, layout, layout.format.name)
        return ObservationTable(source, layout, stem)


def _open_source(file: File, text_kind: str, options: ReadOptions) -> Source | Part:
    head = file.head()
    if head.startswith(b"PAR1"):
        return ParquetSource(file)
    if head.startswith(_OLD_EXCEL):
        raise InputError(
            f"{file.name}: is an old or locked Excel file; save it as xlsx or CSV, with no password"
        )
    if _JSON.match(head):
        return open_json(file, options)
    if _XML.match(head):
        return read_xml(file)
    if is_nmea(head):
        return NmeaSource(file)
    return CsvSource(file, text_kind, [*options.columns.values(), *options.site.tables.columns.values()])
