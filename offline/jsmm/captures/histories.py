"""Who was caught where and when, and which traps were open."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from herdstream.models.diffusion.trapping import Legs
from herdstream.models.kernel import Bools, Ints
from herdstream.models.units import DAY_US, END_US
from herdstream.offline.jsmm.captures.landscape import Landscape
from herdstream.offline.jsmm.tracks import TRAP, species_codes
from herdstream.records.errors import InputError
from herdstream.records.reading.options import ReadOptions
from herdstream.records.sheets.sheet import Sheet, id_keys
from herdstream.records.sheets.side_tables import Table
from herdstream.records.sheets.species_names import SPECIES_COLUMNS, species_of

MOST_DAYS = 1000
DAY = ("day", "night", "date")
INDIVIDUAL = ("individual", "individualid", "animalid", "animal", "mark", "tag", "id")
OPEN = ("open", "active", "effort")
YES, NO = ("1", "yes", "true", "y"), ("0", "no", "false", "n")


class Histories(NamedTuple):
    species: list[str]
    legs: Legs
    effort: Bools  # [day, trap]


def read_histories(captures: Table, effort: Table, landscape: Landscape, options: ReadOptions) -> Histories:
    spellings = {"species": SPECIES_COLUMNS, "individual": INDIVIDUAL, "day": DAY, "trap": TRAP}
    caught = Sheet(captures, spellings, ["species"] * bool(options.species))
    opened = Sheet(effort, {"day": DAY, "trap": TRAP, "open": OPEN}, ["open"])
    (day, is_dated), (open_day, is_effort_dated) = _days(caught, options), _days(opened, options)
    if is_dated != is_effort_dated:
        raise InputError(f"of {caught.name} and {opened.name}, one has dates and the other numbers its days")
    trap, open_trap = (
        each.places_in("trap", landscape.trap_ids, landscape.traps_from) for each in (caught, opened)
    )
    first, last = day.min(), max(day.max(), open_day.max())
    for sheet, days in ((caught, day), (opened, open_day)):
        sheet.refuse(
            days - first >= MOST_DAYS, "day", f"is over {MOST_DAYS:,} days after the first capture, the limit"
        )
    counts = open_day >= first
    if "open" in opened.columns:
        flags = id_keys(opened.text("open"))
        opened.refuse(~flags.isin(YES + NO), "open", "must be 1 or 0: the model takes a trap as open or shut")
        counts &= flags.isin(YES).to_numpy(bool)
    is_open = np.zeros((last - first + 1, len(landscape.trap_ids)), bool)
    is_open[open_day[counts] - first, open_trap[counts]] = True

    named = species_of(caught.table)[1] if "species" in caught.columns else [options.species] * len(day)
    species, names = species_codes(pd.Series(named))
    # Marks often start from 1 again with each species.
    rows = pd.DataFrame(
        {"species": species, "mark": id_keys(caught.labels("individual")), "day": day - first}
    )
    caught.refuse(rows.duplicated(), "individual", "is caught twice on one day")
    animals = rows.groupby(["species", "mark"])
    is_recapture = (rows["day"] > animals["day"].transform("min")).to_numpy()
    caught.refuse(
        is_recapture & ~is_open[day - first, trap], "trap", f"was not open that day, by {opened.name}"
    )
    if not is_recapture.any():
        raise InputError(f"{caught.name}: no individual was caught twice, so it says nothing about movement")
    legs = Legs.of_captures(
        species.astype(np.int64), animals.ngroup().to_numpy().astype(np.int64), day - first, trap
    )
    found, pieces = legs.where(legs.recaptured), landscape.mesh.trap_pieces
    for leg in np.flatnonzero(pieces[found.trap] != pieces[found.next_trap]):
        start, end = landscape.trap_ids[[found.trap[leg], found.next_trap[leg]]]
        raise InputError(
            f"an animal went from trap {start} to trap {end}, and no triangles of the mesh join them"
        )
    return Histories(names, legs, is_open)


def _days(sheet: Sheet, options: ReadOptions) -> tuple[Ints, bool]:
    """And whether they were written as dates, which count as they stand, in no time zone."""
    if options.time_format is None and sheet.text("day").str.fullmatch(r"-?\d{1,6}([.,]\d+)?").all():
        days = sheet.numbers("day")
        sheet.refuse(days % 1, "day", "is no whole day")
        return days.astype(np.int64), False
    as_written = ReadOptions(timezone="UTC", time_format=options.time_format)
    times_us = sheet.times_us("day", as_written)
    sheet.refuse(times_us == END_US, "day", "is empty")
    return times_us // DAY_US, True
