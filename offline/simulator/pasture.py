"""Simulated paddocks: grass grows, herds eat it and move on, and someone measures it."""

import numpy as np

from herdstream.models.kernel import Bools, Floats
from herdstream.offline.simulator.scenario import Scenario

# Each herd has a ring of square paddocks, so the next one is always over the fence. Columns and rows.
_RING = np.array([(0, 0), (1, 0), (2, 0), (3, 0), (3, 1), (2, 1), (1, 1), (0, 1)])
PADDOCKS = len(_RING)
_AREA_PER_ANIMAL_M2 = 600
_LEAST_SIDE_M = 60

# Dry matter.
_FRESH_KG_HA = 3000
_GRAZED_OUT_KG_HA = 1500
_CEILING_KG_HA = 3400
_GROWTH_PER_HOUR = 0.06 / 24
_INTAKE_KG_PER_GRAZING_HOUR = 1.7


class Pasture:
    """The paddocks of every herd. Biomass changes on the hour."""

    def __init__(self, scenario: Scenario) -> None:
        self._herds = np.arange(scenario.herds)
        animals = np.bincount(scenario.herd_of_animals())
        self.side_m: Floats = np.maximum(np.sqrt(animals * _AREA_PER_ANIMAL_M2), _LEAST_SIDE_M)
        self.paddock = np.zeros(scenario.herds, np.int64)
        row, column = np.divmod(self._herds, np.ceil(np.sqrt(scenario.herds)))
        self._ring_corner = np.column_stack([column, row]) * (_RING.max(axis=0) + 1) * self.side_m.max()

        # The paddocks that come later in the ring were grazed more recently.
        regrown_kg_ha = np.linspace(_FRESH_KG_HA, _GRAZED_OUT_KG_HA, PADDOCKS)
        shape = (scenario.herds, PADDOCKS)
        self._biomass_kg_ha = regrown_kg_ha * scenario.generator("pasture").uniform(0.9, 1.1, shape)
        self._error_kg_ha = scenario.measurement_error_kg_ha
        self._rng = scenario.generator("measurements")

    @property
    def biomass_kg_ha(self) -> Floats:
        """In the paddock that each herd is in."""
        return self._biomass_kg_ha[self._herds, self.paddock]

    @property
    def scarcity(self) -> Floats:
        """Biomass on a scale from −1 for a fresh paddock to 1 for one that is grazed out."""
        return 1 - 2 * (self.biomass_kg_ha - _GRAZED_OUT_KG_HA) / (_FRESH_KG_HA - _GRAZED_OUT_KG_HA)

    @property
    def corner(self) -> Floats:
        """The south-west corner of the paddock that each herd is in, in metres."""
        corner: Floats = self._ring_corner + _RING[self.paddock] * self.side_m[:, None]
        return corner

    def pass_hour(self, grazing_hours: Floats) -> Bools:
        """Apply each herd's grazing, in animal-hours, and an hour's growth. Returns the herds moved on."""
        eaten_kg_ha = grazing_hours * _INTAKE_KG_PER_GRAZING_HOUR / (self.side_m**2 / 10_000)
        self._biomass_kg_ha[self._herds, self.paddock] -= eaten_kg_ha
        self._biomass_kg_ha *= 1 + _GROWTH_PER_HOUR * (1 - self._biomass_kg_ha / _CEILING_KG_HA)
        moved = self.biomass_kg_ha < _GRAZED_OUT_KG_HA
        self.paddock = (self.paddock + moved) % PADDOCKS
        return moved

    def measure(self) -> dict[str, Floats]:
        """One field measurement of each variable for each herd. The wind has no bearing on anything."""
        return {
            "biomass_kg_ha": np.maximum(self._rng.normal(self.biomass_kg_ha, self._error_kg_ha), 0),
            "wind_m_s": 4.5 * self._rng.weibull(2, len(self._herds)),
        }
