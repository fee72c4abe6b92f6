"""Which vendor's format a table is of. docs/input.md lists them."""

from collections.abc import Iterable
from importlib import import_module

from herdstream.records.reading.columns import SYNONYMS, Vocabulary, plain, with_own_names
from herdstream.records.reading.formats import Format

# Files in vendors/. The first format that fits is taken.
VENDORS = (
    "movebank",
    "vectronic",
    "lotek",
    "telonics",
    "ats",
    "igotu",
    "technosmart",
    "ecotone",
    "wildlife_computers",
)
FORMATS: tuple[Format, ...] = tuple(
    each
    for vendor in VENDORS
    for each in import_module(f"herdstream.records.reading.vendors.{vendor}").FORMATS
)
ALL_NAMES = Vocabulary(with_own_names(SYNONYMS), *(each.columns for each in FORMATS))


def recognise(names: Iterable[str]) -> Format | None:
    """None for a plain table."""
    plain_names = set(map(plain, names))
    return next((each for each in FORMATS if each.fits(plain_names)), None)
