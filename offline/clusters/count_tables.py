"""Tables of counts, wide or long, read a block at a time into a sparse matrix."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from herdstream.models.clusters.visits import MOST_COUNT, Counts
from herdstream.models.kernel import Floats
from herdstream.offline.clusters.count_columns import EXPECTED, TOTAL_NAMES, Layout, layout_of
from herdstream.offline.clusters.settings import ClusterSettings
from herdstream.offline.clusters.study import Study, check_size, spelt_alike
from herdstream.records.errors import InputError
from herdstream.records.reading.cells import Faults, as_array, parse_numbers
from herdstream.records.reading.columns import plain
from herdstream.records.sheets.side_tables import open_side_table, side_table_blocks
from herdstream.records.wording import some
from herdstream.streams.history.importing import Source

ONLY_PERIOD = "1"
BLANKS = "Counts that are empty or NA are taken for 0."


class _Rows(NamedTuple):
    """A row for each animal and period."""

    animals: pd.Index
    periods: pd.Index
    sites: pd.Index
    counts: Counts
    traits: pd.DataFrame


def read_counts(tables: Sequence[Source], later: Sequence[Source], settings: ClusterSettings) -> Study:
    """`tables` are added up, and each of `later` is a further period."""
    notes: list[str] = []
    parts = [_read(table, settings, notes) for table in (*tables, *later)]
    names = list(dict.fromkeys(chain(*(part.periods.unique() for part in parts[: len(tables)]))))
    # Years and dates have an order of their own. Words, such as before and after, keep that of the table.
    if len({re.sub(r"\d+", "0", name) for name in names}) == 1:
        names.sort(key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])
    for place in range(len(tables), len(parts)):
        if list(parts[place].periods.unique()) == [ONLY_PERIOD]:
            name = next(str(number) for number in range(len(names) + 1, 10**6) if str(number) not in names)
            parts[place] = parts[place]._replace(periods=pd.Index([name] * len(parts[place].periods)))
        names += [name for name in parts[place].periods.unique() if name not in names]
    animals = parts[0].animals.append([part.animals for part in parts[1:]]).unique()
    sites = parts[0].sites.append([part.sites for part in parts[1:]]).unique()
    check_size(len(sites), len(names))
    if pair := spelt_alike(sites):
        raise InputError(f"the sites {pair} look like one; spell them the same, or tell them further apart")
    # Codes of colour rings may well differ by case alone.
    if pair := spelt_alike(animals.tolist()):
        notes.append(f"{pair} are taken for two animals.")
    if len(parts) == 1 and len(names) == 1:
        periods = {names[0]: parts[0].counts}
    else:
        periods = {name: sum(_placed(part, name, animals, sites) for part in parts) for name in names}
    if max(counts.data.max(initial=0) for counts in periods.values()) > MOST_COUNT:
        raise InputError(f"an animal's counts at a site add up to more than {MOST_COUNT:,}, the limit")
    if len(settings.unit) > 1:
        notes.append(
            f"Each “animal” here is one {' and '.join(settings.unit)}, and they count as independent."
        )
    traits = pd.concat([part.traits for part in parts])
    return Study(
        animals, list(sites), periods, traits[~traits.index.duplicated()], list(dict.fromkeys(notes))
    )


def _placed(part: _Rows, period: str, animals: pd.Index, sites: pd.Index) -> Counts:
    rows = np.flatnonzero(part.periods == period)
    cells = part.counts[rows].tocoo()
    places = animals.get_indexer(part.animals[rows])[cells.row], sites.get_indexer(part.sites)[cells.col]
    return sparse.csr_array((cells.data.astype(np.int64), places), shape=(len(animals), len(sites)))


def _read(table: Source, settings: ClusterSettings, notes: list[str]) -> _Rows:
    with ExitStack() as held:
        source = open_side_table(table, held, (*EXPECTED, *settings.unit))
        layout = layout_of(source.name, source.names, settings)
        blocks = (block for block in side_table_blocks(source) if len(block))
        if (first := next(blocks, None)) is None:
            raise InputError(f"{source.name}: it has no rows")
        read = _wide if layout.site is None else _long
        return read(source.name, first, blocks, layout, notes)


def _wide(name: str, first: pa.Table, blocks: Iterator[pa.Table], layout: Layout, notes: list[str]) -> _Rows:
    worded = [column for column in layout.others if _holds_words(first[column])]
    sites = [column for column in layout.others if column not in worded and plain(column) not in TOTAL_NAMES]
    if len(sites) < 2:
        raise InputError(
            f"{name}: it holds neither counts nor tracks. Counts are animal_id and a column for each site, or "
            "animal_id, site and count. Tracks are animal_id, time, and lon and lat or x and y"
        )
    traits = layout.traits + worded
    if traits:
        notes.append(f"Taken for traits, not sites: {some(traits)}.")
    parts, keys = [], []
    for block in chain([first], blocks):
        ids = _labels(name, block, layout.ids)
        numbers = np.column_stack([_counts(name, block, site, ids, notes) for site in sites]).astype(np.int32)
        parts.append(sparse.csr_array(numbers))
        periods = _labels(name, block, [layout.period]) if layout.period else pa.repeat(ONLY_PERIOD, len(ids))
        keys.append(pa.table([ids, periods, *block.select(traits).columns], [" id", " period", *traits]))
    counts, rows = sparse.vstack(parts, format="csr"), pa.concat_tables(keys).to_pandas()
    if plain(rows[" id"].iloc[-1]) in TOTAL_NAMES:
        counts, rows = counts[:-1], rows[:-1]
    if len(repeated := rows[" id"][rows.duplicated([" id", " period"])]):
        raise InputError(
            f"{name}: {repeated.iloc[0]!r} is in more than one row. "
            "Give each animal one row, or name the column that tells its rows apart with --period or --unit"
        )
    own = rows.set_index(" id")[traits]
    return _Rows(pd.Index(rows[" id"]), pd.Index(rows[" period"]), pd.Index(sites), counts, own)


def _long(name: str, first: pa.Table, blocks: Iterator[pa.Table], layout: Layout, notes: list[str]) -> _Rows:
    assert layout.site is not None
    table = pa.concat_tables([first, *blocks])
    is_total = plain(table[layout.ids[0]][-1].as_py() or "") in TOTAL_NAMES
    if is_total and len(table) > 1 and not table[layout.site][-1].is_valid:
        table = table.slice(0, len(table) - 1)
    ids = _labels(name, table, layout.ids)
    numbers = _counts(name, table, layout.count_, ids, notes) if layout.count_ else np.ones(len(ids))
    animal, animals = _coded(ids)
    site, sites = _coded(_labels(name, table, [layout.site]))
    period, periods = _coded(
        _labels(name, table, [layout.period]) if layout.period else pa.repeat(ONLY_PERIOD, len(ids))
    )
    row, pairs = pd.factorize(animal * len(periods) + period)
    counts = sparse.csr_array((numbers.astype(np.int64), (row, site)), shape=(len(pairs), len(sites)))
    counts.eliminate_zeros()
    first_rows, traits, varying = np.unique(animal, return_index=True)[1], {}, []
    for column in layout.traits + layout.others:
        codes = as_array(table[column]).dictionary_encode(null_encoding="encode").indices.to_numpy()
        if column in layout.traits or (codes == codes[first_rows][animal]).all():
            traits[column] = table[column].take(first_rows).to_pylist()
        else:
            varying.append(column)
    if layout.count_ is None:
        notes.append("There is no column named count, so each row is taken for one visit.")
    if varying:
        notes.append(f"Visits are added up over {some(varying)}. --period or --unit would keep them apart.")
    own = pd.DataFrame(traits, index=animals)
    return _Rows(animals[pairs // len(periods)], periods[pairs % len(periods)], sites, counts, own)


def _coded(labels: pa.Array) -> tuple[Any, pd.Index]:
    """An accent is the same whether it was saved with its letter or after it."""
    coded = labels.dictionary_encode()
    codes, names = pd.factorize(coded.dictionary.to_pandas().map(partial(unicodedata.normalize, "NFC")))
    return codes[coded.indices.to_numpy()].astype(np.int64), pd.Index(names)


def _labels(name: str, table: pa.Table, columns: list[str]) -> pa.Array:
    cells = [as_array(table.column(table.column_names.index(column))) for column in columns]
    for column, own in zip(columns, cells, strict=True):
        if own.null_count:
            row = table.filter(own.is_null()).slice(0, 1).columns[:6]
            shown = ", ".join(each[0].as_py() or "" for each in row)
            raise InputError(f"{name}: the row that begins {shown[:80]!r} has no {column or 'id'}")
    return as_array(pc.binary_join_element_wise(*cells, "/"))


def _holds_words(cells: pa.ChunkedArray) -> bool:
    """As a trait does. A column with some numbers is a site's, and the rest are its faults."""
    faults = Faults()
    numbers = parse_numbers("", as_array(cells[:1000]), False, faults)
    return bool(faults) and numbers.null_count == len(numbers)


def _counts(name: str, table: pa.Table, column: str, ids: pa.Array, notes: list[str]) -> Floats:
    cells, faults, numbers = as_array(table[column]), Faults(), None
    with suppress(pa.ArrowInvalid):
        numbers = cells.cast(pa.int32())
    numbers = parse_numbers(column, cells, False, faults) if numbers is None else numbers
    if numbers.null_count and BLANKS not in notes:
        notes.append(BLANKS)
    values = np.asarray(numbers.fill_null(0), float)
    wrong = ~((values >= 0) & (values <= MOST_COUNT) & (values == np.floor(values)))
    faults.add(wrong, f"is no count; it must be a whole number from 0 to {MOST_COUNT:,}", column, cells)
    if faults:
        row = int(faults[0].rows[0])
        raise InputError(f"{name}, animal {ids[row].as_py()}, column {column}: {faults[0].describe(row)}")
    return values
