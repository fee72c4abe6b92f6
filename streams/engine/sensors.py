"""Keeps the samples of two accelerometers on one animal from being taken for one signal."""

from dataclasses import dataclass, field

import numpy as np

from herdstream.models.acceleration.resampling import WINDOW_US
from herdstream.models.flag_reasons import Flag
from herdstream.models.flags import Flags
from herdstream.models.kernel import Ints
from herdstream.models.units import BEGINNING_US
from herdstream.streams.engine.output import Rows


@dataclass
class Sensors:
    # By animal, the devices that have sent samples. Where there are several, with the time of each one's last.
    last_us: dict[int, dict[str, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._unshared: list[tuple[int, str]] | None = None

    def flag_second(self, rows: Rows, time_us: Ints, flags: Flags) -> None:
        """While an animal's devices record together, the one whose id sorts first is used."""
        if rows.sources is self._unshared:
            return
        shared = set()
        for animal, device in rows.sources:
            devices = self.last_us.setdefault(animal, {})
            devices.setdefault(device, BEGINNING_US)
            if len(devices) > 1:
                shared.add(animal)
        self._unshared = None if shared else rows.sources
        for animal in shared - {-1}:
            preferred_us = np.array([BEGINNING_US])
            for device, last_us in sorted(self.last_us[animal].items()):
                places = [place for place, source in enumerate(rows.sources) if source == (animal, device)]
                own = np.flatnonzero(np.isin(rows.source_of_row, places) & (flags == 0))
                before_us = preferred_us[np.searchsorted(preferred_us, time_us[own], "right") - 1]
                flags[own[time_us[own] - before_us < WINDOW_US]] = Flag.SECOND_SENSOR
                self.last_us[animal][device] = int(time_us[own].max(initial=last_us))
                preferred_us = np.sort(np.concatenate([preferred_us, [last_us], time_us[own]]))
