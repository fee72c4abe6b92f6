"""Steps of several species, from tracks through numbered cells or from timed fixes."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.steps.paths import StepRule, Tracks, cut_steps
from herdstream.models.units import SECOND_US
from herdstream.offline.jobs.publishing import case_ids
from herdstream.offline.jsmm.habitats import id_keys
from herdstream.offline.jsmm.timing import MOST_STEPS, common_step
from herdstream.records.errors import InputError
from herdstream.records.reading.cells import Faults
from herdstream.records.reading.columns import plain
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.times import TimeHabits, TimeParser
from herdstream.records.sheets.side_tables import Table, open_side_table, read_side_table, side_numbers
from herdstream.records.sheets.species_names import SPECIES_COLUMNS, column_named, name_key, some, species_of

CELL = ("cell", "cellid")
TRACK, ANIMAL = ("track", "trackid", "burst"), ("animalid", "animal", "individual", "individualid", "id")
ORDER, TIME = ("position", "order", "step", "sequence"), ("time", "timestamp", "datetime")
_EXPECTED = (*SPECIES_COLUMNS, *CELL, *TRACK, *ANIMAL, *ORDER, *TIME)


@dataclass(frozen=True)
class Tracked:
    names: list[str]
    # The rest is by step, with those of a track in a row. Positions are as the data give them.
    species: Ints
    start: Floats
    end: Floats
    continues: Bools
    planar: bool = True
    # Of timed tracks alone.
    rule: StepRule | None = None
    case: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    end_us: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    notes: Sequence[str] = ()


def names_cells(table: Table) -> bool:
    try:
        with ExitStack() as held:
            return any(plain(name) in CELL for name in open_side_table(table, held, _EXPECTED).names)
    except InputError:
        # It may be of a format that only the readers of fixes know, and if not they will say what is wrong.
        return False


def species_codes(written: pd.Series) -> tuple[Ints, list[str]]:
    """Spellings of one name are one species, under the first of them."""
    codes, spellings = pd.factorize(written)
    same, _ = pd.factorize(np.array([name_key(each) for each in spellings]))
    return same[codes], [str(spellings[first]) for first in np.unique(same, return_index=True)[1]]


def of_cell_tracks(
    tables: Sequence[Table], cells: pd.DataFrame, options: ReadOptions, every: str | None
) -> Tracked:
    parts = [_cell_rows(table, cells, options).assign(table=number) for number, table in enumerate(tables)]
    if len({"time_us" in part for part in parts}) > 1:
        raise InputError("some tables of tracks have times and some have none, so their steps are not alike")
    rows = pd.concat(parts, ignore_index=True)
    rows["species"], names = species_codes(rows["species"])
    rows["track"] = rows.groupby(["table", "species", "track"]).ngroup()
    if "time_us" in rows:
        return _timed(rows.dropna(subset="x"), names, every, planar=True)
    if every is not None:
        raise InputError("--every needs tracks with a column of times")
    rows = rows.sort_values(["track", "order"], kind="stable")
    xy, track = rows[["x", "y"]].to_numpy(), rows["track"].to_numpy()
    # A position with no cell breaks its track.
    first = np.flatnonzero((np.diff(track) == 0) & np.isfinite(xy[1:, 0] + xy[:-1, 0]))
    if not len(first):
        raise InputError("no track has two positions in a row, so there are no steps")
    return Tracked(
        names, rows["species"].to_numpy()[first], xy[first], xy[first + 1], np.diff(first, prepend=-2) == 1
    )


def _cell_rows(source: Table, cells: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    table = read_side_table(source, _EXPECTED)
    name, cell = table.attrs["name"], column_named(table, CELL)
    keys = [column for each in (ANIMAL, TRACK) if (column := column_named(table, each))]
    has_species = column_named(table, SPECIES_COLUMNS) is not None
    if cell is None or not keys or not (has_species or options.species):
        raise InputError(
            f"{name} needs the columns species, track and cell. It has {some(list(table.columns))}"
        )

    def refuse(faulty: Any, fault: str, column: str) -> None:
        for row in np.flatnonzero(faulty):
            value = "" if pd.isna(table[column][row]) else f" {table[column][row]}"
            raise InputError(f"{name}, row {row + 1} below the header: {column}{value} {fault}")

    ids = id_keys(table[cell])
    refuse(~ids.isin(cells.index) & ids.notna() & (ids != "na"), "is not in the table of cells", cell)
    rows = pd.DataFrame(cells.reindex(ids).to_numpy(), columns=["x", "y"])
    rows["species"] = species_of(table)[1] if has_species else options.species
    for key in keys:
        refuse(table[key].isna(), "is empty", key)
    rows["track"] = table.groupby(keys).ngroup()
    if time := column_named(table, TIME):
        refuse(table[time].isna(), "is empty", time)
        return rows.assign(time_us=times_us(table, time, options))
    order = column_named(table, ORDER)
    rows["order"] = side_numbers(table, order) if order else np.arange(len(rows))
    if order:
        refuse(rows["order"].isna(), "is empty", order)
        refuse(rows.duplicated(["species", "track", "order"]), "comes twice in its track", order)
    return rows


def times_us(table: pd.DataFrame, column: str, options: ReadOptions) -> Ints:
    if options.time_format is None and table[column].str.fullmatch(r"\d{1,10}([.,]\d+)?").all():
        return (side_numbers(table, column) * SECOND_US).round().astype(np.int64)
    columns, faults = {"time": pa.array(table[column].tolist(), pa.string())}, Faults()
    times = TimeParser(options, lambda: [columns], TimeHabits()).parse(columns, faults)
    for fault in faults:
        row = int(fault.rows[0])
        raise InputError(f"{table.attrs['name']}, row {row + 1} below the header: {fault.describe(row)}")
    return np.asarray(times.cast(pa.int64()))


def of_fixes(fixes: pd.DataFrame, every: str | None, *, by_x_and_y: bool) -> Tracked:
    """From good fixes as `Inputs.fixes` gives them."""
    planar = by_x_and_y or bool(fixes["lon"].isna().all())
    positions = fixes[["x", "y"] if planar else ["lon", "lat"]].set_axis(["x", "y"], axis=1)
    for animal in fixes["animal_id"][positions["x"].isna()]:
        raise InputError(
            f"{animal!r} has lon and lat, and a table of cells needs x and y. Give a raster with --habitat"
            if by_x_and_y
            else f"{animal!r} has only x and y, and others have lon and lat. Give --crs"
        )
    animal = fixes.groupby(["herd_id", "animal_id"], observed=True)
    species = fixes["species"].fillna(animal["species"].transform("first"))
    if species.isna().all():
        raise InputError("no animal has a species. Add a column species, or give --species or a site file")
    rows = positions.assign(track=animal.ngroup(), time_us=fixes["time"].dt.as_unit("us").astype("int64"))
    rows = rows.assign(animal_id=fixes["animal_id"])[species.notna()]
    rows["species"], names = species_codes(species.dropna())
    rows["track"] = rows.groupby(["track", "species"]).ngroup()
    nameless = list(map(str, fixes["animal_id"][species.isna()].unique()))
    return _timed(
        rows,
        names,
        every,
        planar=planar,
        notes=[f"Left out, as they have no species: {some(nameless)}."] * bool(nameless),
    )


def _timed(
    rows: pd.DataFrame, names: list[str], every: str | None, *, planar: bool, notes: Sequence[str] = ()
) -> Tracked:
    animal, ids = pd.factorize(rows["track"])
    firsts = rows.iloc[np.unique(animal, return_index=True)[1]]
    tracks = Tracks.of_rows(
        animal, rows["time_us"].to_numpy(), np.ascontiguousarray(rows[["x", "y"]], float), len(ids)
    )
    species = firsts["species"].to_numpy()
    rule, sentence = common_step(tracks, species, every)
    steps, _ = cut_steps(tracks, rule)
    if not len(steps):
        raise InputError(
            f"{sentence} No two fixes of an animal are that far apart: choose another with --every"
        )
    if len(steps) > MOST_STEPS:
        raise InputError(
            f"there are {len(steps):,} steps, and the limit is {MOST_STEPS:,}: give a longer --every"
        )
    labels = firsts["animal_id" if "animal_id" in firsts else "track"].astype(str).to_numpy()
    if idle := list(np.delete(labels, steps.animal)) if "animal_id" in firsts else []:
        notes = [*notes, f"These animals have no step of that length: {some(idle)}."]
    continues = np.r_[False, (np.diff(steps.animal) == 0) & (steps.start_us[1:] == steps.end_us[:-1])]
    case = case_ids(labels[steps.animal], steps.end_us)
    return Tracked(
        names,
        species[steps.animal],
        steps.start,
        steps.end,
        continues,
        planar,
        rule,
        case,
        steps.end_us,
        [sentence, *notes],
    )
