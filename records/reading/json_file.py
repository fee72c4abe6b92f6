"""A JSON file: plain rows or uplinks, which are read as a request's are, or a table that needs a layout."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from herdstream.records.errors import InputError
from herdstream.records.observations import Observations
from herdstream.records.reading.columns import MAX_COLUMNS
from herdstream.records.reading.json_rows import MAX_TABLE_BYTES, read_texts
from herdstream.records.reading.json_text import TooLarge, decode_row, split_request
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.sources import RecordSource
from herdstream.records.reading.table_reading import NoObservations, Part, Tally
from herdstream.records.reading.unpacking import File, OverLimit
from herdstream.records.reading.vendor_formats import recognise
from herdstream.records.reading.week_rollover import RolloverWatch
from herdstream.records.uplinks.saved import uplink_format

_KIND = "json"


def open_json(file: File, options: ReadOptions) -> "JsonRows | RecordSource":
    data = file.whole("JSON")
    try:
        texts = split_request(data)
        if network := uplink_format(data):
            return JsonRows(file.name, network, texts, options)
        keys: list[str] = []
        with suppress(InputError, IndexError):
            keys = list(decode_row(texts[0]))
        if len(keys) <= MAX_COLUMNS and (recognise(keys) or options.for_plain_table(keys).columns):
            records = [{key: _write(cell) for key, cell in decode_row(text).items()} for text in texts]
            return RecordSource(_KIND, file.name, records)
    except InputError as error:
        raise _about(file.name, error) from None
    return JsonRows(file.name, _KIND, texts, options)


class JsonRows(Part):
    def __init__(
        self, name: str, format_name: str, texts: Sequence[msgspec.Raw], options: ReadOptions
    ) -> None:
        super().__init__(name, format_name)
        self._texts, self._options = texts, options

    def chunks(self) -> Iterator[Observations]:
        try:
            observations, rejections = read_texts(self._texts, self._options, max_bytes=MAX_TABLE_BYTES)
        except InputError as error:
            raise _about(self.name, error) from None
        self.rows_read = len(self._texts)
        skipped = Tally()
        skipped.add_described([f"row {each.row + 1}: {each.reason}" for each in rejections])
        if not observations:
            raise NoObservations(
                f"{self.name}: there are no observations" + f" ({skipped})" * bool(rejections)
            )
        self.notes += skipped.notes("Rows skipped")
        watch = RolloverWatch(lambda: (table["time"].combine_chunks() for table in observations.values()))
        yield watch.mark(observations)


def _about(name: str, error: InputError) -> InputError:
    problem = str(error).replace("the body", "the file").replace("send it in parts", "split it")
    return (OverLimit if isinstance(error, TooLarge) else InputError)(f"{name}: {problem}")


def _write(cell: Any) -> str | None:
    return cell if cell is None or isinstance(cell, str) else msgspec.json.encode(cell).decode()
