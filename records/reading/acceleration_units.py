"""The units that acceleration comes in, and the one that a sensor's values suggest."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from herdstream.records.errors import InputError

G_M_S2 = 9.80665


@dataclass(frozen=True)
class Scale:
    """A value in `unit` is `(value - zero) * factor` in ours."""

    unit: str
    factor: float = 1.0
    zero: float = 0.0


M_S2, G, MILLI_G = Scale("m/s²"), Scale("g", G_M_S2), Scale("mg", G_M_S2 / 1000)
_NAMED = {"m/s2": M_S2, "m/s²": M_S2, "m/s^2": M_S2, "g": G, "mg": MILLI_G}


def choose_scale(
    acc_unit: str | None, counts_per_g: float | None, zero_count: float | None, spell: Callable[[str], str]
) -> Scale | None:
    """What three settings declare, if anything. `spell` gives a setting's name as the user writes it."""
    unit = None if acc_unit is None else acc_unit.lower()
    if unit not in (None, "counts", *_NAMED):
        raise InputError(f"{spell('acc_unit')}: {acc_unit!r} is no known unit; use m/s2, g, mg or counts")
    if counts_per_g is None and zero_count is None and unit != "counts":
        return _NAMED.get(unit or "")
    if unit in _NAMED:
        raise InputError(f"{spell('acc_unit')}: {acc_unit!r} goes with no counts; use counts or leave it out")
    if counts_per_g is None or not 0 < counts_per_g < math.inf:
        raise InputError(f"{spell('counts_per_g')}: counts need it, as a positive number such as 1024")
    if not math.isfinite(zero_count or 0):
        raise InputError(f"{spell('zero_count')}: {zero_count} is no count; use a number such as 2048")
    unit = f"counts, {counts_per_g:g} per g" + (f" from {zero_count:g}" if zero_count else "")
    return Scale(unit, G_M_S2 / counts_per_g, zero_count or 0.0)


def doubt_scale(scale: Scale, median_norm_m_s2: float, two_axes: bool) -> str | None:
    """A note where the usual size of acceleration is far from gravity's, with the likely remedy."""
    in_g = median_norm_m_s2 / G_M_S2
    # Gravity may lie along the axis that is absent.
    if (0 if two_axes else 0.5) <= in_g <= 2 or not math.isfinite(in_g):
        return None
    per_g = median_norm_m_s2 / scale.factor
    if per_g < 0.5:
        remedy = "Gravity seems to have been taken out; give the sensor's own values."
    elif per_g <= 2:
        remedy = "It looks like g; if so, give --acc-unit g."
    elif per_g <= 2 * G_M_S2:
        remedy = "It looks like m/s²; if so, give --acc-unit m/s2."
    else:
        counts = 2 ** round(math.log2(per_g))
        remedy = (
            f"It looks like counts; if so, give --acc-unit counts --counts-per-g {counts}, or the sensor's "
            "own figure, with --zero-count if 0 g is not 0"
        ) + (". For milli-g, give --acc-unit mg." if counts == 1024 else ".")
    return (
        f"Acceleration read as {scale.unit} has a usual size of {in_g:.3g} g, where 1 g is expected. {remedy}"
    )
