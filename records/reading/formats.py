"""What may be said about a vendor's tables. A file in `vendors` says it for each."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from herdstream.records.reading.columns import SYNONYMS, Spellings, Vocabulary, plain, with_own_names

# Beside a vendor's longitude and latitude these mean something else, or repeat them.
_PLAIN_TABLES_ONLY = ("x", "y", "variable", "value", "paddock", "activity")


@dataclass(frozen=True, eq=False)
class Format:
    """Names match whatever their letter case, spaces and punctuation. Patterns ignore letter case."""

    name: str
    # A table is of this format if it has every column of any one of these, written "first + second".
    signatures: tuple[str, ...] = ()
    # The vendor's names for our columns, the most trusted first. The names of plain tables work too.
    columns: Spellings = field(default_factory=dict)
    # Whether the format says that its times are in UTC.
    utc: bool = False
    # The column that gives the time in rows where the first choice is blank.
    spare_time: str | None = None
    # Dates with one of these separators are day first, unless some date shows otherwise.
    day_first_with: str = ""
    # A row is marked invalid if any of these columns fits its pattern, and none of those in `valid` does.
    invalid: Mapping[str, str] = field(default_factory=dict)
    valid: Mapping[str, str] = field(default_factory=dict)
    # Finds the device's id in the lines above the header.
    device_in_title: str | None = None
    # For files with no header: the columns, by the pattern of a row whose cells are joined by "\n".
    headerless: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # For files that the vendor does not write in UTF-8: the encoding, by bytes of their header.
    encodings: Mapping[bytes, str] = field(default_factory=dict)
    # Whether the rows are deployments, and not observations.
    lists_deployments: bool = False

    @cached_property
    def vocabulary(self) -> Vocabulary:
        usual = {column: names for column, names in SYNONYMS.items() if column not in _PLAIN_TABLES_ONLY}
        return Vocabulary(self.columns, with_own_names(usual))

    def fits(self, plain_names: Collection[str]) -> bool:
        if self.lists_deployments and any(name in plain_names for name in ("time", "timestamp", "date")):
            return False
        return any(all(plain(name) in plain_names for name in each.split(" + ")) for each in self.signatures)
