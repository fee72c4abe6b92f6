"""NMEA 0183 logs as a table. The sentences about one instant make one row."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import islice

import pyarrow as pa
import pynmea2

from herdstream.models.units import DAY_US, SECOND_US
from herdstream.records.errors import InputError
from herdstream.records.observations import TIME
from herdstream.records.reading.formats import Format
from herdstream.records.reading.sources import Block, Source
from herdstream.records.reading.unpacking import File

NMEA = Format("nmea0183", utc=True, invalid={"status": "V", "fix_quality": "0", "mode": "N"})
BLOCK_SENTENCES = 20_000
# The standard allows 82.
_MAX_LINE_CHARACTERS = 1000
_SIGNATURE = re.compile(rb"(?:^|[\r\n])[^,;$\r\n]*\$[A-Z]{2}(?:RMC|GGA|GLL|ZDA|GSA|GSV|VTG),")
_WANTED = re.compile(r"\$[A-OQ-Z][A-Z](RMC|GGA|GLL|ZDA),[^$]*")
_CLOCK = re.compile(r"([01]\d|2[0-3])([0-5]\d)([0-5]\d|60)(?:\.(\d*))?", re.ASCII)
_DEGREES_AND_MINUTES = re.compile(r"(\d{1,3})([0-5]\d(?:\.\d*)?)", re.ASCII)
# Our names for the fields that are passed on as text, then pynmea2's.
_TEXTS = {
    "hdop": "horizontal_dil",
    "status": "status",
    "fix_quality": "gps_qual",
    "mode": "mode_indicator",
    "satellites": "num_sats",
    "altitude_m": "altitude",
    "speed_knots": "spd_over_grnd",
    "course_deg": "true_course",
}
_YEARS = range(1980, 2080)
# With no checksum, only its length shows that a sentence is whole.
_LEAST_FIELDS = {"RMC": 11, "GGA": 14, "GLL": 6, "ZDA": 4}


def is_nmea(head: bytes) -> bool:
    return _SIGNATURE.search(head) is not None


@dataclass
class _Instant:
    line: int
    clock_us: int
    day_us: int | None
    position: tuple[float, float] | None
    texts: dict[str, str]
    kinds: set[str] = field(default_factory=set)

    @property
    def trusted_time_us(self) -> int | None:
        """A receiver that has no fix may not know the date yet."""
        return None if self.day_us is None or self.texts.get("status") == "V" else self.day_us + self.clock_us

    def absorb(self, other: "_Instant") -> bool:
        if other.clock_us != self.clock_us or other.kinds & self.kinds:
            return False
        self.day_us = other.day_us if self.day_us is None else self.day_us
        self.position = self.position or other.position
        self.texts = other.texts | self.texts
        self.kinds |= other.kinds
        return True


class NmeaSource(Source):
    kind = NMEA.name
    format = NMEA

    def __init__(self, file: File) -> None:
        self.name, self._file = file.name, file
        self.names = ["time", "lon", "lat", *_TEXTS]

    def blocks(self, positions: Mapping[str, int]) -> Iterator[Block]:
        latest_us = self._find_first_time()
        for instants, sentences, skipped, share in self._batches():
            times_us, rows = [], []
            for instant in instants:
                if instant.day_us is None:
                    # The day that puts it nearest to the instant before, so midnight is crossed.
                    instant.day_us = (latest_us - instant.clock_us + DAY_US // 2) // DAY_US * DAY_US
                latest_us = instant.trusted_time_us or latest_us
                if instant.kinds != {"ZDA"}:
                    times_us.append(instant.day_us + instant.clock_us)
                    rows.append(instant)
            cells = [
                pa.array(times_us, TIME),
                *(
                    pa.array([row.position and row.position[at] for row in rows], pa.float64())
                    for at in (0, 1)
                ),
                *(pa.array([row.texts.get(name) for row in rows], pa.string()) for name in _TEXTS),
            ]
            yield Block(cells, partial(_locate, rows), share, sentences, skipped)

    def _find_first_time(self) -> int:
        doubted_us, first_skipped = None, ""
        for instants, _, skipped, _ in self._batches():
            first_skipped = first_skipped or (f" ({skipped[0]})" if skipped else "")
            for instant in instants:
                if instant.trusted_time_us is not None:
                    return instant.trusted_time_us
                if doubted_us is None and instant.day_us is not None:
                    doubted_us = instant.day_us + instant.clock_us
        if doubted_us is None:
            raise InputError(
                f"{self.name}: no sound sentence gives the date{first_skipped}; set the logger to write RMC or ZDA"
            )
        return doubted_us

    def _batches(self) -> Iterator[tuple[list[_Instant], int, list[str], float]]:
        """Whole instants, the count of sentences read, those that were skipped, and the share of the file."""
        instants: list[_Instant] = []
        with self._file.open() as (stream, share):
            text = io.TextIOWrapper(stream, encoding="latin-1")
            sentences = _find_sentences(text)
            while batch := list(islice(sentences, BLOCK_SENTENCES)):
                skipped = []
                for line, sentence in batch:
                    try:
                        instant = _read_sentence(line, sentence)
                    except ValueError as error:
                        skipped.append(f"line {line}: {error}")
                        continue
                    if not (instants and instants[-1].absorb(instant)):
                        instants.append(instant)
                # The last instant may go on in the next batch.
                yield instants[:-1], len(batch), skipped, share()
                instants = instants[-1:]
        yield instants, 0, [], 1.0


def _find_sentences(text: io.TextIOWrapper) -> Iterator[tuple[int, re.Match[str]]]:
    line = 1
    while piece := text.readline(_MAX_LINE_CHARACTERS):
        for sentence in _WANTED.finditer(piece):
            yield line, sentence
        line += piece.endswith("\n")


def _read_sentence(line: int, written: re.Match[str]) -> _Instant:
    kind = written[1]
    try:
        sentence = pynmea2.parse(written[0].strip(" \t\n\0\x1a"))
    except pynmea2.ChecksumError:
        raise ValueError("the checksum is wrong") from None
    except pynmea2.ParseError:
        raise ValueError("the sentence is damaged") from None
    if "*" not in written[0] and len(sentence.data) < _LEAST_FIELDS[kind]:
        raise ValueError("the sentence is cut short")
    # As text: pynmea2's own conversions turn what they cannot read into 0, or leave it as it was.
    fields = {about[1]: cell for about, cell in zip(sentence.fields, sentence.data, strict=False) if cell}
    if not (clock := _CLOCK.fullmatch(fields.get("timestamp", ""))):
        raise ValueError("the sentence has no usable time")
    clock_s = (int(clock[1]) * 60 + int(clock[2])) * 60 + int(clock[3])
    clock_us = clock_s * SECOND_US + int((clock[4] or "").ljust(6, "0")[:6])
    position = None
    if "lon" in fields or "lat" in fields:
        position = _read_degrees(fields, "lon", ("E", "W")), _read_degrees(fields, "lat", ("N", "S"))
    texts = {ours: fields[theirs] for ours, theirs in _TEXTS.items() if theirs in fields}
    if not re.fullmatch(r"\d{0,9}\.?\d{1,9}", texts.get("hdop", "0"), re.ASCII):
        del texts["hdop"]
    return _Instant(line, clock_us, _read_day(fields), position, texts, {kind})


def _read_degrees(fields: Mapping[str, str], axis: str, sides: tuple[str, str]) -> float:
    angle, side = _DEGREES_AND_MINUTES.fullmatch(fields.get(axis, "")), fields.get(f"{axis}_dir")
    if not angle or side not in sides:
        raise ValueError("the position is not degrees, minutes and a hemisphere")
    return (int(angle[1]) + float(angle[2]) / 60) * (1 if side == sides[0] else -1)


def _read_day(fields: Mapping[str, str]) -> int | None:
    try:
        if (stamp := fields.get("datestamp")) is not None:
            if len(stamp) != 6:
                raise ValueError
            day = date(_YEARS[(int(stamp[4:]) - _YEARS[0]) % 100], int(stamp[2:4]), int(stamp[:2]))
        elif "year" in fields:
            day = date(int(fields["year"]), int(fields["month"]), int(fields["day"]))
            if day.year not in _YEARS:
                raise ValueError
        else:
            return None
    except (ValueError, KeyError, OverflowError):
        raise ValueError("the date is impossible") from None
    return (day - date(1970, 1, 1)).days * DAY_US


def _locate(rows: list[_Instant], row: int) -> str:
    return f"line {rows[row].line}"
