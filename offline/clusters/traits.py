"""Whether the groups differ in what is known of their animals, which the fit never saw."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.stats import rankdata

from herdstream.models.clusters.labels import contingency
from herdstream.models.kernel import Ints
from herdstream.offline.clusters.count_columns import ID_NAMES, first_named
from herdstream.offline.clusters.study import Study, spelt_alike
from herdstream.records.errors import InputError
from herdstream.records.reading.cells import Faults, as_array, parse_numbers, tidy
from herdstream.records.sheets.side_tables import Table, read_side_table
from herdstream.records.wording import some

# Numbers with no more values than this are taken for classes.
MOST_CLASSES_OF_NUMBERS = 4
SHUFFLES, LEAST_SHUFFLES, MOST_SHUFFLED = 999, 99, 10_000_000
MOST_CLASSES = 500


class Association(NamedTuple):
    trait: str
    # Of the animals in main groups whose trait is known: numbers or text.
    values: pd.Series
    group: Ints
    measure: str
    strength: float
    p_value: float

    @property
    def is_number(self) -> bool:
        return self.measure == "eta squared"


def add_traits(study: Study, table: Table) -> None:
    frame = read_side_table(table, ID_NAMES)
    name, key = frame.attrs["name"], first_named(list(frame.columns), ID_NAMES) or frame.columns[0]
    frame = frame.loc[:, ~frame.columns.duplicated()].dropna(subset=[key]).drop_duplicates()
    if len(repeated := frame[key][frame[key].duplicated()]):
        raise InputError(f"{name}: {repeated.iloc[0]!r} has two rows that differ; give each animal one")
    frame = frame.set_index(frame[key].astype(str)).drop(columns=[key, ""], errors="ignore")
    # An accent is the same whether it was saved with its letter or after it.
    own_spelling = {unicodedata.normalize("NFC", each): each for each in study.animals}
    frame = frame.rename(index=lambda each: own_spelling.get(unicodedata.normalize("NFC", each), each))
    frame = frame[~frame.index.duplicated()]
    absent = list(study.animals[~study.animals.isin(frame.index)])
    if len(absent) == len(study.animals):
        raise InputError(f"{name}: its column {key} names none of the animals, which are {some(absent)}")
    if absent:
        study.notes.append(f"The table of traits lacks {some(absent)}.")
    own = study.traits.drop(columns=list(frame.columns), errors="ignore").reindex(study.animals)
    study.traits = pd.concat([frame.reindex(study.animals), own], axis=1)


def associations(study: Study, group: Ints, is_main: Any, rng: np.random.Generator) -> list[Association]:
    found = []
    for trait, column in study.traits.reindex(study.animals).items():
        text, faults = tidy(as_array(pa.array(column.astype("string"), pa.string()))), Faults()
        numbers = parse_numbers("", text, False, faults).to_numpy(zero_copy_only=False)
        known = text.is_valid().to_numpy(zero_copy_only=False) & is_main[group]
        values = text.filter(known).to_pandas()
        classes, own = values.nunique(), np.unique(group[known], return_inverse=True)[1]
        if classes < 2 or not own.any():
            continue
        if not faults and classes > MOST_CLASSES_OF_NUMBERS and len(np.unique(numbers[known])) > 1:
            values, measure, statistic = pd.Series(numbers[known]), "eta squared", _eta_squared
            coded = rankdata(values)
        elif classes <= MOST_CLASSES and classes < len(values):
            coded, measure, statistic = pd.factorize(values)[0], "Cramér's V", _cramers_v
            if faults and len(np.unique(numbers[np.isfinite(numbers)])) > MOST_CLASSES_OF_NUMBERS:
                study.notes.append(f"The trait {trait} is tested as classes{_first(faults, study)}.")
            if pair := spelt_alike(values.unique()):
                study.notes.append(f"{pair} are taken for two classes of {trait}.")
        else:
            study.notes.append(f"The trait {trait} has too many classes to test{_first(faults, study)}.")
            continue
        strength = statistic(own, coded)
        shuffles = int(np.clip(MOST_SHUFFLED // len(own), LEAST_SHUFFLES, SHUFFLES))
        beaten = sum(statistic(rng.permutation(own), coded) >= strength - 1e-12 for _ in range(shuffles))
        found.append(
            Association(str(trait), values, group[known], measure, strength, (beaten + 1) / (shuffles + 1))
        )
    return sorted(found, key=lambda each: (each.p_value, -each.strength))


def _first(faults: Faults, study: Study) -> str:
    """Why a trait does not count as numbers."""
    if not faults:
        return ""
    row = int(faults[0].rows[0])
    return f" (animal {study.animals[row]}: {faults[0].describe(row)})"


def _eta_squared(group: Ints, values: Any) -> float:
    centred = values - values.mean()
    return float((np.bincount(group, centred) ** 2 / np.bincount(group)).sum() / (centred @ centred))


def _cramers_v(group: Ints, values: Any) -> float:
    table = contingency(group, values, (group.max() + 1, values.max() + 1))
    phi_squared = (table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))).sum() - 1
    return float(np.sqrt(max(phi_squared, 0) / (min(table.shape) - 1)))


def by_group(association: Association, numbers: Ints) -> pd.DataFrame:
    grouped = association.values.groupby(numbers[association.group])
    if association.is_number:
        quartiles = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}
        table = pd.DataFrame(
            {"animals": grouped.size()} | {name: grouped.quantile(at) for name, at in quartiles.items()}
        )
        return table.rename_axis("group").reset_index()
    counts = grouped.value_counts().rename_axis(["group", "value"]).reset_index(name="animals")
    return counts.assign(share=counts["animals"] / counts.groupby("group")["animals"].transform("sum"))
