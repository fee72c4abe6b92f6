"""Written dates and times. A format is a regular expression with a named group for each field.

Arrow's own strptime is no use here: it turns 30 February into 2 March, reads no fractions of a second,
and cannot tell an impossible time from text that is no time at all.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from herdstream.records.errors import InputError
from herdstream.records.reading.cells import Mask, as_mask, present

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_DIRECTIVES = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<short_year>\d\d)",
    "%m": r"(?P<month>\d\d?)",
    "%b": f"(?P<month_name>{_MONTH_NAME})",
    "%B": f"(?P<month_name>{_MONTH_NAME})",
    "%d": r"(?P<day>\d\d?)",
    "%H": r"(?P<hour>\d\d?)",
    "%I": r"(?P<hour>\d\d?)",
    "%M": r"(?P<minute>\d\d?)",
    "%S": r"(?P<second>\d\d?)",
    "%f": r"(?P<fraction>\d+)",
    "%p": r"(?P<half>[ap]m)",
    "%z": r"(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)",
    "%%": "%",
}


def _expand(template: str) -> str:
    return "(?i)^" + re.sub("%.", lambda directive: _DIRECTIVES[directive[0]], template) + "$"


_CLOCK = r"(?:(?:t|, *| +)%H:%M(?::%S(?:[.,]%f)?)? ?%p? ?%z?)?"
YEAR_FIRST = _expand("%Y[-/.]%m[-/.]%d" + _CLOCK)
DAY_FIRST = _expand("%d[-/.]%m[-/.]%Y" + _CLOCK)
MONTH_FIRST = _expand("%m[-/.]%d[-/.]%Y" + _CLOCK)
USUAL_FORMATS = (
    YEAR_FIRST,
    DAY_FIRST,
    _expand(r"%d\.?[-/ ]?%b\.?[-/ ]?%Y" + _CLOCK),
    _expand(r"%b\.? %d,? %Y" + _CLOCK),
    _expand("%Y[-/ ]%b[-/ ]%d" + _CLOCK),
    _expand(r"%H:%M(?::%S(?:[.,]%f)?)? +%d[-/ ]%b[-/ ]%Y"),
    _expand(r"%Y%m%dt%H%M%S(?:\.%f)?%z?"),
)


def compile_format(time_format: str) -> str:
    """The expression for a format in strptime's notation."""
    try:
        pattern = _expand("%%".join(re.escape(part) for part in time_format.split("%%")))
        fields = set(re.compile(pattern).groupindex)
    except (KeyError, re.error):
        fields = set()
    if not ("day" in fields and fields & {"month", "month_name"} and fields & {"year", "short_year"}):
        raise InputError(
            f"--time-format: {time_format!r} must hold a year, a month and a day, and may use each of "
            f"{' '.join(_DIRECTIVES)} once, as in '%d/%m/%Y %H:%M:%S'"
        )
    return pattern


def formats_like(example: str) -> tuple[str, str]:
    """The day-first and the month-first format, in strptime's notation, of a time that fits DAY_FIRST."""
    _, first_mark, second_mark, clock = re.split(r"^\d+(\D)\d+(\D)\d+", example)
    for written, directive in (
        (r"\d+:\d+", "%H:%M"),
        (r"(?<=%M:)\d+", "%S"),
        (r"(?<=%S[.,])\d+", "%f"),
        ("[ap]m", "%p"),
        ("(z|utc|gmt|[+-]).*", "%z"),
    ):
        clock = re.sub(written, directive, clock, count=1, flags=re.IGNORECASE)
    return f"%d{first_mark}%m{second_mark}%Y{clock}", f"%m{first_mark}%d{second_mark}%Y{clock}"


@dataclass(frozen=True)
class WrittenTimes:
    time_us: NDArray[np.int64]  # In UTC where `zoned`, else on the local clock.
    matched: Mask
    possible: Mask
    zoned: Mask


def parse_written(text: pa.Array, pattern: str) -> WrittenTimes:
    found = pc.extract_regex(text, pattern)
    fields = dict(zip(found.type.names, found.flatten(), strict=True))
    nothing = pa.nulls(len(text), pa.string())

    def field(name: str) -> pa.Array:
        return fields.get(name, nothing)

    def number(digits: pa.Array) -> NDArray[np.int64]:
        values: NDArray[np.int64] = pc.ascii_lpad(digits, 1, "0").cast(pa.int64()).fill_null(0).to_numpy()
        return values

    year, month, day, hour, minute, second, zone_hour, zone_minute = (
        number(field(name))
        for name in ("year", "month", "day", "hour", "minute", "second", "zone_hour", "zone_minute")
    )
    if "short_year" in fields:
        year = (number(field("short_year")) - 69) % 100 + 1969
    if "month_name" in fields:
        name = pc.ascii_lower(pc.utf8_slice_codeunits(field("month_name"), 0, 3))
        month = number(pc.index_in(name, pa.array(("", *_MONTHS))).cast(pa.string()))
    fraction_us = number(pc.utf8_slice_codeunits(pc.ascii_rpad(field("fraction"), 6, "0"), 0, 6))
    half = pc.ascii_lower(field("half"))
    am, pm = as_mask(pc.equal(half, "am")), as_mask(pc.equal(half, "pm"))
    hour = np.where((am | pm) & (hour <= 12), hour % 12 + 12 * pm, hour)
    offset_min = np.where(as_mask(pc.equal(field("sign"), "-")), -1, 1) * (zone_hour * 60 + zone_minute)

    first_of_month = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = first_of_month.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    matched = present(found)
    possible = matched & (month >= 1) & (month <= 12) & (date.astype("datetime64[M]") == first_of_month)
    possible &= (hour < 24) & (minute < 60) & (second < 60) & (zone_hour < 24) & (zone_minute < 60)
    time_s = ((date.astype(np.int64) * 24 + hour) * 60 + minute - offset_min) * 60 + second
    zoned = as_mask(pc.not_equal(field("zone"), ""))
    return WrittenTimes(time_s * 1_000_000 + fraction_us, matched, possible, zoned)
