"""The species of a fit with their traits and kinship, and those without data that it is to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from herdstream.models.jsmm.hierarchy import Hierarchy
from herdstream.models.kernel import Floats
from herdstream.offline.jobs.inputs import Source
from herdstream.offline.jsmm.settings import Settings
from herdstream.offline.jsmm.traits import Design, design_of
from herdstream.records.errors import InputError
from herdstream.records.sheets.phylogeny import RANKS, Phylogeny, of_taxonomy, read_phylogeny, with_row_names
from herdstream.records.sheets.side_tables import read_side_table
from herdstream.records.sheets.species_names import SPECIES_COLUMNS, NameIndex, species_of
from herdstream.records.wording import some

MOST_SPECIES = 2000
LEAST_SPARE_SPECIES = 5
# A table with more spare species than this is a database, of which `predict` picks some.
MOST_PREDICTED_UNASKED = 200


@dataclass(frozen=True)
class Assemblage:
    species: list[str]
    design: Design
    values: Floats  # [species, trait]
    hierarchy: Hierarchy
    untracked: list[str]
    untracked_values: Floats
    kinship: Floats  # [untracked, species]
    phylogeny: str | None
    notes: list[str]
    sources: list[Source]


def assemble(species: Sequence[str], settings: Settings) -> Assemblage:
    if len(species) > MOST_SPECIES:
        raise InputError(f"there are {len(species):,} species, and the limit is {MOST_SPECIES:,}")
    table, design = None, Design()
    notes: list[str] = []
    untracked = [name for name in settings.predict if NameIndex(species, "the data").find(name) is None]
    rows, untracked_rows = list(range(len(species))), list(range(len(untracked)))
    if settings.traits is not None:
        table = read_side_table(with_row_names(settings.traits), (*SPECIES_COLUMNS, *RANKS))
        index = NameIndex(species_of(table)[1], table.attrs["name"])
        rows, notes = index.find_all(species)
        design, more = design_of(table, rows, settings)
        untracked, untracked_rows, why_not = _to_predict(index, design, rows, untracked)
        notes += more + why_not
    elif settings.use_traits or settings.log_traits:
        raise InputError("--trait and --log-trait name columns of --traits, and there is none")

    tables = [settings.traits]
    if settings.phylogeny is None:
        phylogeny = None if table is None else of_taxonomy(table)
    elif isinstance(settings.phylogeny, pd.DataFrame) or Path(settings.phylogeny).name.lower() != "none":
        phylogeny = read_phylogeny(settings.phylogeny)
        tables.append(settings.phylogeny)
    else:
        phylogeny = None
    correlation, kinship = None, np.zeros((len(untracked), len(species)))
    if phylogeny:
        correlation = _relate(phylogeny, species, untracked, kinship, notes)
    if len(species) < len(design.terms) + LEAST_SPARE_SPECIES:
        notes.append(
            f"With {len(species)} species, trait effects, Σ, ρ and predictions for other species rest largely on "
            "their priors."
        )
    values = design.values(rows)
    return Assemblage(
        list(species),
        design,
        values,
        Hierarchy(design.matrix(values), correlation),
        untracked,
        design.values(untracked_rows),
        kinship,
        phylogeny.described if phylogeny else None,
        list(dict.fromkeys(notes)),
        [Source.of(each) for each in tables if each is not None],
    )


def _to_predict(
    index: NameIndex, design: Design, fitted: list[int], asked: list[str]
) -> tuple[list[str], list[int], list[str]]:
    rows, notes = index.find_all(asked) if asked else (sorted(set(range(len(index.names))) - set(fitted)), [])
    if not asked and len(rows) > MOST_PREDICTED_UNASKED:
        return (
            [],
            [],
            [f"{index.source} has {len(rows):,} other species. Name those to predict with --predict."],
        )
    names = asked or [index.names[row] for row in rows]
    known = np.isfinite(design.values(rows).sum(axis=1))
    if not known.all():
        lacking = some([name for name, is_known in zip(names, known, strict=True) if not is_known])
        notes.append(
            f"Not predicted, as a trait is empty or of a class that no fitted species has: {lacking}."
        )
    kept = np.flatnonzero(known)
    return [names[each] for each in kept], [rows[each] for each in kept], notes


def _relate(
    phylogeny: Phylogeny, species: Sequence[str], untracked: list[str], kinship: Floats, notes: list[str]
) -> Floats:
    """The correlation of the fitted species. It fills in `kinship`, and adds to `notes`."""
    rows, loose = phylogeny.index.find_all(species)
    notes += loose
    found = [phylogeny.index.find(name) for name in untracked]
    if strangers := [name for name, row in zip(untracked, found, strict=True) if row is None]:
        notes.append(
            f"Predicted without relatives, as {phylogeny.index.source} lacks them: {some(strangers)}."
        )
    matrix = phylogeny.correlation([*rows, *(row for row in found if row is not None)])
    kinship[np.array([row is not None for row in found], bool)] = matrix[len(rows) :, : len(rows)]
    return matrix[: len(rows), : len(rows)]
