"""Whether a table holds counts or tracks, and what each column of counts stands for."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from herdstream.offline.clusters.settings import ClusterSettings
from herdstream.records.errors import InputError
from herdstream.records.reading.columns import MAX_COLUMNS, match_columns, plain
from herdstream.records.reading.files import Reader
from herdstream.records.reading.options import ReadOptions
from herdstream.records.sheets.side_tables import open_side_table
from herdstream.streams.history.importing import Source

# As `plain` gives them, the most trusted first.
ID_NAMES = ("animalid", "animal", "individualid", "individual", "bird", "userid", "user", "id", "name")
SITE_NAMES = (
    "site",
    "siteid",
    "sitename",
    "location",
    "locationid",
    "trap",
    "station",
    "cell",
    "place",
    "paddock",
)
COUNT_NAMES = (
    "count",
    "counts",
    "visits",
    "fixes",
    "captures",
    "sightings",
    "detections",
    "n",
    "freq",
    "frequency",
)
# In a wide table these are no sites, though they may hold numbers.
TRAIT_NAMES = (
    "herd",
    "herdid",
    "species",
    "sex",
    "age",
    "cohort",
    "birthyear",
    "yearofbirth",
    "born",
    "group",
)
TOTAL_NAMES = ("total", "totals", "grandtotal", "sum", "all", "rowtotal")
EXPECTED = (*ID_NAMES, *SITE_NAMES, *COUNT_NAMES)
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".xlsx", ".parquet", ".pq"}


class Layout(NamedTuple):
    # Together they name a thing to cluster.
    ids: list[str]
    period: str | None
    # Of a long table. With no column of counts, each row is one visit.
    site: str | None
    count_: str | None
    traits: list[str]
    # The sites of a wide table.
    others: list[str]


def first_named(names: Collection[str], wanted: Sequence[str]) -> str | None:
    by_plain = {plain(name): name for name in names}
    return next((by_plain[each] for each in wanted if each in by_plain), None)


def holds_counts(table: Source, options: ReadOptions) -> bool:
    """What is not plainly counts goes to the reader of tracks, which says best what is wrong with it."""
    if (
        isinstance(table, Path)
        and table.suffixes
        and not _TABLE_SUFFIXES & set(map(str.lower, table.suffixes))
    ):
        return False
    try:
        with ExitStack() as held:
            names = open_side_table(table, held, EXPECTED).names
    except InputError:
        return False
    has_sites = first_named(names, SITE_NAMES) is not None
    if has_sites and first_named(names, COUNT_NAMES):
        return True
    try:
        Reader(table, options)
    except InputError:
        known = match_columns(list(dict.fromkeys(map(plain, names)))).keys()
        has_time = bool(known & {"time", "date"}) and first_named(names, ("period",)) is None
        return not (options.columns or known & {"lon", "lat"} or (has_time and known & {"x", "y"}))
    return False


def layout_of(table: str, names: list[str], settings: ClusterSettings) -> Layout:
    def column(name: str, option: str) -> str:
        if (found := first_named(names, [plain(name)])) is None:
            raise InputError(f"{option}: {table} has no column {name!r}")
        return found

    if len(names) > MAX_COLUMNS and table != "data frame":
        raise InputError(
            f"{table}: it has over {MAX_COLUMNS:,} columns; write it long, as animal_id, site, count"
        )
    if repeated := [name for name, times in Counter(names).items() if times > 1 and name]:
        raise InputError(f"{table}: the column {repeated[0]!r} is there twice; remove or rename one")
    ids = [column(name, "--unit") for name in settings.unit] or [first_named(names, ID_NAMES) or names[0]]
    period = column(settings.period, "--period") if settings.period else first_named(names, ("period",))
    period = None if period in ids else period
    # R and pandas write their row numbers under no name.
    rest = [name for name in names if name not in (*ids, period, "", "Unnamed: 0")]
    site, count = first_named(rest, SITE_NAMES), first_named(rest, COUNT_NAMES)
    if site is None and count is not None and len(rest) == 2 and count == rest[1]:
        site = rest[0]
    if site is not None and count is None and len(rest) == 2 and plain(rest[1]) in ("value", "number", "w"):
        count = rest[1]
    traits = [column(name, "--trait-column") for name in settings.trait_columns]
    traits += [name for name in rest if plain(name) in TRAIT_NAMES and name not in traits]
    others = [name for name in rest if name not in traits and (site is None or name not in (site, count))]
    if site is None and not first_named(names, ID_NAMES) and not settings.unit and plain(names[0]).isdigit():
        raise InputError(f"{table}: it needs a header, with animal_id and then a name for each site")
    return Layout(ids, period, site, count if site else None, traits, others)
