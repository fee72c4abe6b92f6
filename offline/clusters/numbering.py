"""The numbers that users know groups by, which a refit keeps."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from herdstream.models.clusters.labels import LEAST_LIKENESS, carried_numbers, contingency
from herdstream.models.kernel import Floats, Ints
from herdstream.offline.clusters.study import Study
from herdstream.records.habitat.layers import as_json
from herdstream.records.storage.registry import Arrays, Damaged, Registry, Version
from herdstream.records.storage.store import Store


def to_arrays(study: Study, group: Ints, rates: Floats, numbers: Ints, first_unused: int) -> Arrays:
    """What the next fit needs in order to keep the numbers."""
    return {
        "animal_ids": as_json(list(study.animals)),
        "animal_group": group.astype(np.uint8),
        "site_names": as_json(_lasting_names(study)),
        "rates": rates.astype(np.float32),
        "numbers": numbers,
        "first_unused": np.array(first_unused),
    }


def _lasting_names(study: Study) -> list[str]:
    """The names of a grid's cells mean other places in another fit."""
    return [] if study.map is not None and study.map.cell_m else study.sites


def earlier_version(data: Path | str, simulated: bool) -> Version | None:
    """The active one, or else the newest."""
    registry = Registry(Store(data))
    for name in [registry.active().get("clusters"), *registry.versions("clusters")[-1:]]:
        try:
            if name and registry.describe(name)["simulated"] == simulated:
                return registry.load(name)
        except Damaged:
            continue
    return None


def numbers_for(study: Study, group: Ints, rates: Floats, earlier: Version | None) -> tuple[Ints, int]:
    """From 1 by size, unless an earlier fit had like groups. Also the first number that has never been used."""
    fresh = np.arange(1, len(rates) + 1)
    if earlier is None or (likeness := _likeness(study, group, rates, earlier.arrays)) is None:
        return fresh, len(rates) + 1
    first_unused = int(earlier.arrays["first_unused"])
    numbers = carried_numbers(likeness, earlier.arrays["numbers"], first_unused)
    if (numbers < first_unused)[group].mean() < LEAST_LIKENESS:
        return fresh, len(rates) + 1
    if (numbers != fresh).any():
        study.notes.append(f"Groups keep the numbers that they had in {earlier.name} (--renumber).")
    return numbers, max(first_unused, int(numbers.max()) + 1)


def _likeness(study: Study, group: Ints, rates: Floats, earlier: Arrays) -> Floats | None:
    """Of each group to each earlier one: by the animals that both fits have, or failing those by their sites."""
    animals, sites = (
        pd.Index(msgspec.json.decode(earlier[key].tobytes())) for key in ("animal_ids", "site_names")
    )
    there = animals.get_indexer(study.animals)
    shape = len(rates), len(earlier["numbers"])
    shared = contingency(group[there >= 0], earlier["animal_group"][there[there >= 0]], shape)
    own, theirs = shared.sum(axis=1, keepdims=True), shared.sum(axis=0)
    by_animals = shared / np.sqrt(np.maximum(own * theirs, 1))
    if not (len(sites) and _lasting_names(study)):
        return np.asarray(by_animals)
    place = sites.get_indexer(pd.Index(study.sites))
    if not (place >= 0).any():
        return None
    common = earlier["rates"][:, place[place >= 0]]
    by_sites = np.array([np.minimum(each[place >= 0], common).sum(axis=1) for each in rates])
    return np.where((own > 0) & (theirs > 0), by_animals, by_sites)
