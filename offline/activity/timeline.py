"""Labels that are given for stretches of time, laid over one another and then over windows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from herdstream.models.acceleration.resampling import WINDOW_US
from herdstream.models.activity.names import class_name, is_rumination
from herdstream.models.kernel import Ints
from herdstream.records.sheets.observation_sheet import Bout


def animal_key(animal_id: str) -> str:
    """People write Daisy for DAISY, and a spreadsheet makes 7 of 007."""
    return animal_id.lstrip("0") if animal_id.isdecimal() else animal_id.casefold()


class _Stretches(NamedTuple):
    """One animal's, in order and apart. The activity is None where the labels contradict each other."""

    start_us: Ints
    end_us: Ints
    activity: NDArray[Any]


class Timeline:
    def __init__(self, seen: Sequence[Bout] = (), corrections: Sequence[Bout] = ()) -> None:
        """Of `corrections`, each overrides all that come before it, and what was `seen`."""
        self.bouts = [*seen, *corrections]
        by_animal = defaultdict(list)
        for place, bout in enumerate(self.bouts):
            if bout.start_us < bout.end_us:
                by_animal[animal_key(bout.animal_id)].append((max(place - len(seen) + 1, 0), bout))
        self._stretches = {key: _flatten(ranked) for key, ranked in by_animal.items()}

    def lay_over(self, labels: NDArray[Any], animal_id: str, start_us: Ints) -> NDArray[Any]:
        """One animal's windows' labels. A window that lies only partly in a stretch has none."""
        stretches = self._stretches.get(animal_key(animal_id))
        if stretches is None:
            return labels
        place = np.minimum(np.searchsorted(stretches.end_us, start_us, "right"), len(stretches.end_us) - 1)
        from_us, until_us = stretches.start_us[place], stretches.end_us[place]
        inside = (from_us <= start_us) & (start_us + WINDOW_US <= until_us)
        apart = (start_us + WINDOW_US <= from_us) | (until_us <= start_us)
        return np.where(inside, stretches.activity[place], np.where(apart, labels, np.array(None)))


def _flatten(ranked: list[tuple[int, Bout]]) -> _Stretches:
    waiting = sorted(ranked, key=lambda each: -each[1].start_us)
    going: list[tuple[int, Bout]] = []
    found: list[tuple[int, int, str | None]] = []
    for start_us, end_us in pairwise(
        sorted({at for _, bout in ranked for at in (bout.start_us, bout.end_us)})
    ):
        while waiting and waiting[-1][1].start_us <= start_us:
            going.append(waiting.pop())
        if going := [each for each in going if each[1].end_us > start_us]:
            top = max(rank for rank, _ in going)
            activity = _together(bout.activity for rank, bout in going if rank == top)
            joins = found and found[-1][1:] == (start_us, activity)
            found.append((found.pop()[0] if joins else start_us, end_us, activity))
    starts_us, ends_us, activities = zip(*found, strict=True)
    return _Stretches(np.array(starts_us), np.array(ends_us), np.array(activities, object))


def _together(activities: Iterable[str]) -> str | None:
    """Observers note rumination on a row of its own, during a posture. Nothing else goes on at once."""
    names = sorted(set(map(class_name, activities)), key=is_rumination)
    if len(names) == 1:
        return names[0]
    if len(names) == 2 and not is_rumination(names[0]) and is_rumination(names[1]) and names[1].isalpha():
        return " ".join(names)
    return None
