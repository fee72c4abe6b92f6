"""Labelled windows, and a sample of them whose size is bounded and does not depend on their order."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from herdstream.models.activity.names import class_name
from herdstream.models.kernel import Floats, Floats32, Ints
from herdstream.models.units import BEGINNING_US, END_US
from herdstream.offline.jobs.publishing import case_ids
from herdstream.records.errors import InputError

MAX_CLASSES = 50
# Shared equally among the classes. A window takes 0.8 kB.
MAX_WINDOWS = 60_000


class LabelledWindows(NamedTuple):
    inputs: Floats32
    labels: NDArray[Any]
    animals: NDArray[Any]
    time_us: Ints
    rate_hz: Floats32
    # How many labelled windows each stands for.
    weights: Floats

    def at(self, rows: NDArray[Any]) -> "LabelledWindows":
        return LabelledWindows._make(column[rows] for column in self)


def class_keys(labels: NDArray[Any]) -> tuple[Ints, list[str]]:
    """Labels that differ in letter case or spacing alone are one class."""
    codes, spellings = pd.factorize(labels)
    keys, of_spelling = np.unique([class_name(each).casefold() for each in spellings], return_inverse=True)
    return of_spelling[codes], keys.tolist()


@dataclass
class Sample:
    """Of each class, the windows with the lowest hashes. So samples of parts join to the sample of the whole."""

    counts: Counter[str] = field(default_factory=Counter)
    herds: set[str] = field(default_factory=set)
    animals: set[str] = field(default_factory=set)
    # Of all windows, also those with no label.
    animals_met: set[str] = field(default_factory=set)
    first_us: int = END_US
    last_us: int = BEGINNING_US
    _parts: list[LabelledWindows] = field(default_factory=list)
    _held: int = 0

    def add(self, herd_id: str, windows: LabelledWindows) -> None:
        if len(windows.labels):
            counts, animals = Counter(windows.labels), set(windows.animals)
            first_us, last_us = int(windows.time_us.min()), int(windows.time_us.max())
            self.join(
                Sample(counts, {herd_id}, animals, animals, first_us, last_us, [windows], counts.total())
            )

    def join(self, other: "Sample") -> None:
        is_new = not other.counts.keys() <= self.counts.keys()
        self.counts.update(other.counts)
        self.herds |= other.herds
        self.animals |= other.animals
        self.animals_met |= other.animals_met
        self.first_us, self.last_us = min(self.first_us, other.first_us), max(self.last_us, other.last_us)
        if is_new and len(keys := class_keys(np.array(list(self.counts), object))[1]) > MAX_CLASSES:
            raise InputError(
                f"the labels name {len(keys)} activities or more ({', '.join(keys[:3])}, ...): "
                f"training takes at most {MAX_CLASSES}"
            )
        self._parts += other._parts
        self._held += other._held
        if self._held > MAX_WINDOWS * 5 // 4:
            self._thin()

    def _thin(self) -> None:
        labels, animals, time_us = (
            np.concatenate([getattr(part, name) for part in self._parts])
            for name in ("labels", "animals", "time_us")
        )
        codes, keys = class_keys(labels)
        order = np.argsort(case_ids(animals, time_us), kind="stable")
        kept = np.zeros(len(codes), bool)
        for code in range(len(keys)):
            kept[order[codes[order] == code][: MAX_WINDOWS // len(keys)]] = True
        for place, rows in enumerate(
            np.split(kept, np.cumsum([len(part.labels) for part in self._parts[:-1]], dtype=int))
        ):
            self._parts[place] = self._parts[place].at(rows)
        self._parts = [part for part in self._parts if len(part.labels)]
        self._held = int(kept.sum())

    def windows(self) -> LabelledWindows:
        """By animal and time, with their labels as the names of classes."""
        self._thin()
        self._parts = [LabelledWindows._make(map(np.concatenate, zip(*self._parts, strict=True)))]
        found = self._parts[0]
        found = self._parts[0] = found.at(
            np.lexsort([found.time_us, pd.factorize(found.animals, sort=True)[0]])
        )
        spellings = np.array(list(self.counts), object)
        of_spelling, keys = class_keys(spellings)
        names = []
        for code, key in enumerate(keys):
            written = set(map(class_name, spellings[of_spelling == code]))
            names.append(written.pop() if len(written) == 1 else key)
        codes = class_keys(found.labels)[0]
        weights = np.bincount(of_spelling, list(self.counts.values())) / np.bincount(codes)
        return found._replace(labels=np.array(names, object)[codes], weights=weights[codes])
