"""From a table of traits to the matrix T."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from herdstream.models.kernel import Floats
from herdstream.offline.jsmm.settings import Settings
from herdstream.records.errors import InputError
from herdstream.records.reading.cells import MISSING
from herdstream.records.reading.columns import plain
from herdstream.records.sheets.phylogeny import rank_columns
from herdstream.records.sheets.side_tables import row_fault, side_numbers
from herdstream.records.sheets.species_names import name_key, species_of
from herdstream.records.wording import some

MOST_TERMS = 40
_SIZE = re.compile("mass|weight|wingspan")
_LOGGED = re.compile(r"(?i)(^|[\W_])(log|ln($|[\W_]))")
_ROW_NUMBERS = re.compile(r"|id|no|nr|index|row|speciesid|(unnamed|column)\d*")
_NUMBER, _UNIT = r"[-+−]?[\d.,' ]+(?:[eE][-+]?\d+)?", "[mk]?g|[mck]?m|ha|%|h|d|days?|y|years?"
_YES_NO = {"yes": 1.0, "true": 1.0, "y": 1.0, "no": 0.0, "false": 0.0, "n": 0.0}


@dataclass(frozen=True)
class Trait:
    name: str
    # For every row of the table, NaN where unknown: a number, after any logarithm, or a place in `levels`.
    values: Floats
    levels: tuple[str, ...] = ()
    is_log: bool = False
    is_yes_no: bool = False
    centre: float = 0.0
    scale: float = 1.0

    @property
    def label(self) -> str:
        return f"ln {self.name}" if self.is_log else self.name


@dataclass(frozen=True)
class Design:
    """The first trait with classes has a column for each, as in the paper. With none there is an intercept."""

    traits: list[Trait] = field(default_factory=list)

    @property
    def _first_classes(self) -> Trait | None:
        return next((trait for trait in self.traits if trait.levels), None)

    @property
    def terms(self) -> list[tuple[Trait | None, int | None]]:
        """For each column of T its trait, and the class if it has classes."""
        terms: list[tuple[Trait | None, int | None]] = [] if self._first_classes else [(None, None)]
        for trait in self.traits:
            first = 0 if trait is self._first_classes else 1
            terms += [(trait, level) for level in range(first, len(trait.levels))] or [(trait, None)]
        return terms

    @property
    def names(self) -> list[str]:
        return [
            "intercept"
            if trait is None
            else trait.label + ("" if level is None else f"={trait.levels[level]}")
            for trait, level in self.terms
        ]

    @property
    def scales(self) -> Floats:
        """Z over these is in the traits' own units."""
        return np.array([trait.scale if trait else 1.0 for trait, _ in self.terms])

    def values(self, rows: Sequence[int]) -> Floats:
        """[species, trait]."""
        columns = [trait.values[list(rows)] for trait in self.traits]
        return np.array(columns).reshape(len(columns), len(rows)).T

    def matrix(self, values: Floats) -> Floats:
        by_name = {trait.name: column for trait, column in zip(self.traits, values.T, strict=True)}
        columns = []
        for trait, level in self.terms:
            if trait is None:
                columns.append(np.ones(len(values)))
            elif level is None:
                columns.append((by_name[trait.name] - trait.centre) / trait.scale)
            else:
                columns.append(1.0 * (by_name[trait.name] == level))
        return np.column_stack(columns)


def design_of(table: pd.DataFrame, fitted: list[int], settings: Settings) -> tuple[Design, list[str]]:
    """Classes, centres and scales come from the `fitted` rows. Notes say what was made of the columns."""
    source, (species_column, species) = table.attrs["name"], species_of(table)
    chosen = _columns(table, settings.use_traits, "--trait")
    logged = None if settings.log_traits is None else _columns(table, settings.log_traits, "--log-trait")
    others = [each for each in table.columns if each not in (species_column, *rank_columns(table))]
    traits, unused = [], []
    for column in chosen or others:
        trait = _trait(table, column, fitted, logged, settings.raw_traits)
        if reason := _uselessness(trait, fitted, is_chosen=bool(chosen)):
            unused.append(f"{column} ({reason})")
        elif absent := [species[row] for row in fitted if np.isnan(trait.values[row])]:
            raise InputError(
                f"{source}: {column} is empty for {some(absent)}. Fill it in, or choose the traits with --trait"
            )
        else:
            traits.append(trait)
    design = Design(traits)
    if (terms := len(design.terms)) > MOST_TERMS:
        raise InputError(
            f"{source} makes {terms} terms, and the limit is {MOST_TERMS}: choose some with --trait"
        )
    notes = [f"Not used as traits: {some(unused)}."] * bool(unused)
    if np.linalg.matrix_rank(design.matrix(design.values(fitted))) < terms:
        notes.append(
            f"These species cannot tell all {terms} trait effects apart, so some rest on their priors."
        )
    return design, notes


def _columns(table: pd.DataFrame, names: Sequence[str], flag: str) -> list[str]:
    columns = {plain(column): column for column in table.columns}
    for name in names:
        if plain(name) not in columns and name != "none":
            raise InputError(
                f"{flag}: {table.attrs['name']} has no {name!r}. It has {some(list(table.columns))}"
            )
    return list(dict.fromkeys(columns[plain(name)] for name in names if plain(name) in columns))


def _uselessness(trait: Trait, fitted: list[int], *, is_chosen: bool) -> str | None:
    known = trait.values[fitted][~np.isnan(trait.values[fitted])]
    if len(set(known)) < 2:
        return "it does not vary"
    if is_chosen:
        return None
    if _ROW_NUMBERS.fullmatch(plain(trait.name)):
        return "it numbers the rows"
    return "no two species share a value" if len(trait.levels) == len(known) else None


def _trait(table: pd.DataFrame, column: str, fitted: list[int], logged: list[str] | None, raw: bool) -> Trait:
    cells = table[column].mask(table[column].isin(MISSING))
    keys = [None if pd.isna(cell) else name_key(cell) for cell in cells]
    own = cells.iloc[fitted].dropna()
    if set(keys) <= {*_YES_NO, None}:
        values = np.array([_YES_NO.get(key or "", np.nan) for key in keys])
    elif 2 * own.str.fullmatch(f"{_NUMBER}(?:{_UNIT})?").sum() > len(own):
        # The first cell's unit comes off, and a cell in another is then no number.
        unit = re.sub(_NUMBER, "", own.iloc[0]) if re.fullmatch(f"{_NUMBER}(?:{_UNIT})", own.iloc[0]) else ""
        values = side_numbers(
            table.assign(**{column: cells.str.removesuffix(unit) if unit else cells}), column
        )
        for row in np.flatnonzero(np.isinf(values)):
            raise row_fault(table, int(row), f"{column} is infinite")
    else:
        levels: dict[str | None, str] = {}
        for cell in own:
            levels.setdefault(name_key(cell), cell)
        order = sorted(levels, key=str)
        values = np.array([order.index(key) if key in levels else np.nan for key in keys], float)
        return Trait(column, values, tuple(levels[key] for key in order))
    known = values[fitted][~np.isnan(values[fitted])]
    if set(known) <= {0, 1}:
        return Trait(column, values, is_yes_no=True, centre=0.0 if raw or not len(known) else known.mean())
    is_size = _SIZE.search(plain(column)) and not _LOGGED.search(column) and known.min() > 0
    if is_log := bool(is_size) if logged is None else column in logged:
        if known.min() <= 0:
            raise InputError(f"--log-trait: {column} holds {known.min():g}, which has no logarithm")
        values, known = np.log(np.where(values > 0, values, np.nan)), np.log(known)
    centre, scale = (0.0, 1.0) if raw else (known.mean(), known.std() or 1.0)
    return Trait(column, values, is_log=is_log, centre=centre, scale=scale)
