"""Matching species between tables, in which people write their names in different ways."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from herdstream.records.errors import InputError
from herdstream.records.sheets.side_tables import column_named, row_fault
from herdstream.records.wording import some

SPECIES_COLUMNS = (
    *("species", "scientificname", "scientific", "speciesname", "binomial", "latinname", "taxon"),
    *("individualtaxoncanonicalname", "sp", "name"),
)
NAMES_LISTED = 10


def name_key(name: str) -> str:
    """The same for `Bos_taurus`, `bos  taurus`, `Bos taurus (L., 1758)` and `Bos_taurus_ott490099`."""
    words = re.findall(r"[^\W_]+", re.sub(r"\(.*?\)", " ", unicodedata.normalize("NFKC", name).casefold()))
    return " ".join(word for word in words if not re.fullmatch(r"ott\d+", word)) or name


def _is_variant(one: list[str], other: list[str]) -> bool:
    """One adds a subspecies or an author to the other, or shortens its genus to a letter."""
    shared = min(len(one), len(other))
    genus, longer = sorted([one[0], other[0]], key=len)
    is_same_genus = genus == longer or (len(genus) == 1 and longer.startswith(genus))
    return shared >= 2 and is_same_genus and one[1:shared] == other[1:shared]


class NameIndex:
    """Finds a name among those of one table or tree."""

    def __init__(self, names: Sequence[str], source: str) -> None:
        self.names, self.source = list(names), source
        self._by_key: dict[str, list[int]] = defaultdict(list)
        self._by_epithet: dict[str, list[str]] = defaultdict(list)
        for row, name in enumerate(names):
            self._by_key[key := name_key(name)].append(row)
            if " " in key:
                self._by_epithet[key.split(" ")[1]].append(key)

    def find(self, name: str) -> int | None:
        """Its row. A variant counts only if it is the sole one."""
        key = name_key(name)
        rows = self._by_key.get(key, [])
        if len(rows) > 1:
            rows = [row for row in rows if self.names[row] == name] or rows
        if len(rows) > 1:
            raise InputError(f"{self.source}: {name} is there {len(rows)} times")
        if not rows and len(words := key.split(" ")) > 1:
            variants = {
                each for each in self._by_epithet.get(words[1], ()) if _is_variant(words, each.split(" "))
            }
            rows = [row for each in variants for row in self._by_key[each]]
        return rows[0] if len(rows) == 1 else None

    def find_all(self, names: Sequence[str]) -> tuple[list[int], list[str]]:
        """Their rows, and a note if some are only variants. Names that are absent are refused."""
        found = {name: self.find(name) for name in names}
        rows = [row for row in found.values() if row is not None]
        if absent := [name for name, row in found.items() if row is None]:
            spare = {
                name_key(self.names[row]): self.names[row] for row in set(range(len(self.names))) - set(rows)
            }
            hints = [
                name
                + "".join(
                    f" (it has {spare[key]})"
                    for key in difflib.get_close_matches(name_key(name), spare, 1, 0.8)
                )
                for name in absent[:NAMES_LISTED]
            ]
            raise InputError(
                f"{self.source} lacks {len(absent)} of the species: {some(hints, NAMES_LISTED, of=len(absent))}"
            )
        loose = [
            f"{name} as {self.names[row]}"
            for name, row in zip(names, rows, strict=True)
            if name_key(name) != name_key(self.names[row])
        ]
        return rows, [f"In {self.source}, these were found under other names: {some(loose)}."] * bool(loose)


def species_of(table: pd.DataFrame) -> tuple[str, list[str]]:
    """The column of a side table that names the species, which is else its first, and the names."""
    column = column_named(table, SPECIES_COLUMNS) or str(table.columns[0])
    for row in table.index[table[column].isna()]:
        raise row_fault(table, row, f"{column} is empty")
    names = table[column].tolist()
    if (genus := column_named(table, ["genus"])) and genus != column:
        # Taxonomies often give the second half of the name alone.
        genera = table[genus].fillna("").tolist()
        if all(name.islower() and " " not in name_key(name) for name in names) and not any(
            map(str.islower, genera)
        ):
            names = [f"{first} {name}".strip() for first, name in zip(genera, names, strict=True)]
    return column, names
