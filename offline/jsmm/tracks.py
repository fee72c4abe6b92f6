"""Steps of several species, from tracks through numbered cells or from timed fixes."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.steps.paths import StepRule, Tracks, cut_steps
from herdstream.models.units import END_US, SECOND_US, duration_text
from herdstream.offline.jobs.publishing import case_ids
from herdstream.offline.jsmm.timing import MOST_STEPS, common_step
from herdstream.records.errors import InputError
from herdstream.records.reading.cells import MISSING
from herdstream.records.reading.columns import plain
from herdstream.records.reading.options import ReadOptions
from herdstream.records.sheets.sheet import Sheet, id_keys
from herdstream.records.sheets.side_tables import Table, open_side_table
from herdstream.records.sheets.species_names import SPECIES_COLUMNS, name_key, species_of
from herdstream.records.wording import some

CELL, TRAP = ("cell", "cellid"), ("trap", "trapid", "station", "detector", "site")
_COLUMNS = {
    "species": SPECIES_COLUMNS,
    "animal": ("animalid", "animal", "individual", "individualid", "id"),
    "track": ("track", "trackid", "burst"),
    "position": ("position", "order", "step", "sequence"),
    "time": ("time", "timestamp", "datetime"),
    "cell": CELL,
}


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


def has_column(table: Table, spellings: Sequence[str]) -> bool:
    try:
        with ExitStack() as held:
            return any(plain(name) in spellings for name in open_side_table(table, held, spellings).names)
    except InputError:
        # It may be of a format that only the readers of fixes know, and if not they will say what is wrong.
        return False


def species_codes(written: pd.Series) -> tuple[Ints, list[str]]:
    """Spellings of one name are one species, under the first of them."""
    codes, spellings = pd.factorize(written)
    same, _ = pd.factorize(np.array([name_key(each) for each in spellings]))
    return same[codes], [
        " ".join(spellings[first].split()) for first in np.unique(same, return_index=True)[1]
    ]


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
    sheet = Sheet(
        source, _COLUMNS, ["animal", "track", "position", "time", *["species"] * bool(options.species)]
    )
    if not (keys := [sheet.labels(each) for each in ("animal", "track") if each in sheet.columns]):
        raise InputError(f"{sheet.name} has no column track, to say which positions belong together")
    ids = id_keys(sheet["cell"].mask(sheet["cell"].isin([*MISSING, "na"])))
    sheet.refuse(~ids.isin(cells.index) & ids.notna(), "cell", "is not in the table of cells")
    rows = pd.DataFrame(cells.reindex(ids).to_numpy(), columns=["x", "y"])
    rows["species"] = species_of(sheet.table)[1] if "species" in sheet.columns else options.species
    rows["track"] = sheet.table.groupby(keys).ngroup()
    if "time" in sheet.columns:
        return rows.assign(time_us=_times_us(sheet, options))
    if "position" not in sheet.columns:
        return rows.assign(order=np.arange(len(rows)))
    rows["order"] = sheet.numbers("position")
    sheet.refuse(rows.duplicated(["species", "track", "order"]), "position", "comes twice in its track")
    return rows


def _times_us(sheet: Sheet, options: ReadOptions) -> Ints:
    """Numbers are seconds from any start, unless they are too close for that, as a spreadsheet's days are."""
    if sheet.text("time").str.fullmatch(r"\d{1,10}([.,]\d+)?").all() and options.time_format is None:
        time_s = sheet.numbers("time")
        gaps_s = np.abs(np.diff(time_s))
        if not gaps_s.any() or np.median(gaps_s[gaps_s > 0]) >= 1 or not 29_000 < time_s.min() < 80_000:
            return (time_s * SECOND_US).round().astype(np.int64)
    times_us = sheet.times_us("time", options)
    sheet.refuse(times_us == END_US, "time", "is empty")
    return times_us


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
    rule, rates = common_step(tracks, species, every)
    steps, _ = cut_steps(tracks, rule)
    if not len(steps):
        raise InputError(
            f"{rates} No two of an animal are {duration_text(rule.every_us)} apart: choose another --every"
        )
    if len(steps) > MOST_STEPS:
        raise InputError(
            f"there are {len(steps):,} steps, and the limit is {MOST_STEPS:,}: give a longer --every"
        )
    labels = firsts["animal_id" if "animal_id" in firsts else "track"].astype(str).to_numpy()
    if idle := list(np.delete(labels, steps.animal)) if "animal_id" in firsts else []:
        notes = [*notes, f"These animals have no step of that length: {some(idle)}."]
    continues = np.r_[False, (np.diff(steps.animal) == 0) & (steps.start_us[1:] == steps.end_us[:-1])]
    sentence = (
        f"Every step is of {duration_text(rule.every_us)}, give or take {duration_text(rule.late_us)}, and the "
        "parameters hold for that step alone."
    )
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
        [f"{rates} {sentence}", *notes],
    )
