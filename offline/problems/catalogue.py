"""The problems that can be injected: how long and how strong each is, and which alerts it justifies."""

from dataclasses import dataclass, field
from typing import Literal

Range = tuple[float, float]

LOW_BATTERY_PERCENT = 20
LOW_PASTURE_KG_HA = 1300
NEAR_ANIMAL_M = 100
OESTRUS_MEAN_HOURS, OESTRUS_SD_HOURS = 14.3, 4.1


@dataclass(frozen=True)
class Problem:
    """Durations and sizes are drawn evenly from their ranges. Families are those of the `alerts` table."""

    of: Literal["animal", "pair", "herd", "site"]
    # An alert of one of these families finds the problem.
    found_by: tuple[str, ...]
    # Alerts of these families tell of its real consequences, so they neither find it nor count as false.
    causes: tuple[str, ...]
    hours: dict[str, Range]
    # Factors on the animal's usual `pace`, `grazing` and `rumination`, and whatever else the problem needs.
    sizes: dict[str, Range] = field(default_factory=dict)


def _hours(dairy: Range, reserve: Range) -> dict[str, Range]:
    return {"dairy": dairy, "reserve": reserve}


_LEFT_BEHIND = ("apart", "health", "fence", "unusual")
# A long walk really is a rise in activity, and takes time from grazing.
_AWAY = ("apart", "fence", "proximity", "health", "oestrus", "unusual")
_HERD_ASTRAY = ("apart", "fence", "split", "travel", "disturbance", "unusual")

PROBLEMS: dict[str, Problem] = {
    "fallen": Problem("animal", ("down",), _LEFT_BEHIND, _hours((10, 24), (48, 96))),
    # These hours are only the least that is left of the trial: the dead stay dead.
    "dead": Problem("animal", ("down",), _LEFT_BEHIND, _hours((24, 24), (96, 96)), {"dying_h": (0.5, 3)}),
    "dropped_collar": Problem("animal", ("down", "collar"), _LEFT_BEHIND, _hours((24, 48), (96, 144))),
    "slow": Problem(
        "animal",
        ("health",),
        ("apart", "unusual"),
        _hours((48, 96), (96, 168)),
        {"pace": (0.3, 0.6), "grazing": (0.75, 0.9)},
    ),
    "outside": Problem("animal", ("fence",), _AWAY, _hours((2, 8), (12, 36))),
    "forbidden": Problem("animal", ("fence",), _AWAY, _hours((1, 4), (8, 16))),
    "near_feature": Problem("animal", ("proximity",), _AWAY, _hours((1, 4), (8, 16))),
    "near_animal": Problem("pair", ("proximity",), _AWAY, _hours((2, 6), (12, 36))),
    "separated": Problem("animal", ("apart",), _AWAY, _hours((4, 10), (36, 72))),
    # It idles more, but has no more cud to chew.
    "less_grazing": Problem(
        "animal",
        ("health",),
        ("unusual",),
        _hours((48, 96), (72, 120)),
        {"grazing": (0.4, 0.7), "rumination": (0.7, 0.8)},
    ),
    "less_rumination": Problem(
        "animal", ("health",), ("unusual",), _hours((48, 96), (72, 120)), {"rumination": (0.4, 0.7)}
    ),
    # Its hours are normal, and cut to this range.
    "oestrus": Problem(
        "animal",
        ("oestrus",),
        ("health", "unusual"),
        _hours((4, 28), (4, 28)),
        {"restless": (0.25, 0.55), "grazing": (0.8, 0.95), "rumination": (0.7, 0.9)},
    ),
    "silent": Problem("animal", ("collar",), (), _hours((12, 48), (72, 144))),
    "battery_low": Problem("animal", ("battery",), (), _hours((48, 96), (72, 144)), {"percent": (2, 8)}),
    "outage": Problem("site", ("outage",), (), _hours((2, 8), (24, 48)), {"kept": (0, 1)}),
    "split": Problem(
        "herd", ("split",), _HERD_ASTRAY, _hours((2, 4), (24, 48)), {"share": (0.3, 0.5)}
    ),
    "stampede": Problem(
        "herd",
        ("disturbance",),
        ("travel", "unusual"),
        _hours((2 / 60, 6 / 60), (10 / 60, 25 / 60)),
        {"speed_m_s": (2.5, 4.5)},
    ),
    "travel": Problem(
        "herd", ("travel",), _HERD_ASTRAY, _hours((2, 3), (10, 16)), {"speed_m_s": (0.45, 0.8)}
    ),
    "low_pasture": Problem(
        "herd", ("pasture",), (), _hours((72, 96), (192, 240)), {"biomass_kg_ha": (700, 1050)}
    ),
}  # fmt: skip
