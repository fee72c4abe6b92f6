"""Spells of staying in one place, and of not being heard. Rows are in order of animal and time."""

from herdstream.models.kernel import Floats, Ints, kernel
from herdstream.models.units import DAY_US, HOUR_US

LONGEST_SPELL_US = 90 * HOUR_US
# Going back from the newest fix, one on the spot scores 1 and one off it this much less. A spell reaches back
# to the best score, so a stray fix does not end it, and a walk does.
STRAY_COST, GIVE_UP = 4, 10
EARLIER_SPELLS_US = 4 * DAY_US
EARLIER_GAPS_US, EARLIER_GAPS = 4 * DAY_US, 40


@kernel()
def _distance_m(points_m: Floats, a: int, b: int) -> float:
    x_m, y_m = points_m[a, 0] - points_m[b, 0], points_m[a, 1] - points_m[b, 1]
    return float((x_m**2 + y_m**2 + (points_m[a, 2] - points_m[b, 2]) ** 2) ** 0.5)


@kernel()
def still_spells(
    rows: Ints, first: Ints, time_us: Ints, points_m: Floats, intervals_us: Ints, radii_m: Floats, found: Ints
) -> None:
    """For each of some rows, the spell that ends there: its first row, its fixes and the time that they cover.

    The spot starts as the newest fix and moves to the mean of those found on it. A long gap ends a spell, and a
    shorter one counts only in part, since nobody knows where the animal was meanwhile.
    """
    for place in range(len(rows)):
        row, interval_us = rows[place], intervals_us[place]
        x_m, y_m, z_m = points_m[row, 0], points_m[row, 1], points_m[row, 2]
        fixes, score, best, covered_us, last_stray = 1, 0, 0, 0, -1
        found[place, 0], found[place, 1], found[place, 2] = row, 1, 0
        for other in range(row - 1, first[place] - 1, -1):
            gap_us = time_us[other + 1] - time_us[other]
            if gap_us > 4 * interval_us + 2 * HOUR_US or time_us[row] - time_us[other] > LONGEST_SPELL_US:
                break
            covered_us += min(gap_us, 3 * interval_us + HOUR_US // 2)
            dx_m, dy_m, dz_m = points_m[other, 0] - x_m, points_m[other, 1] - y_m, points_m[other, 2] - z_m
            # The spot is itself in error while it rests on few fixes.
            if dx_m**2 + dy_m**2 + dz_m**2 <= radii_m[place] ** 2 * (1 + 1 / fixes):
                fixes, score = fixes + 1, score + 1
                x_m, y_m, z_m = x_m + dx_m / fixes, y_m + dy_m / fixes, z_m + dz_m / fixes
                if score >= best:
                    best = score
                    found[place, 0], found[place, 1], found[place, 2] = other, fixes, covered_us
            else:
                score -= STRAY_COST
                # Two strays that agree are a visit, unless the collar only repeated itself.
                if last_stray == other + 1 and 0 < _distance_m(points_m, other, last_stray) < radii_m[place]:
                    break
                last_stray = other
                if score <= best - GIVE_UP:
                    break


@kernel()
def longest_like_spells(
    rows: Ints, first: Ints, time_us: Ints, points_m: Floats, spells: Ints, radii_m: Floats, found_us: Ints
) -> None:
    """The longest spell in the days before each row's own that was in the same place or at the same time of day."""
    for place in range(len(rows)):
        row = rows[place]
        start = spells[row, 0]
        found_us[place] = 0
        for other in range(start - 1, first[place] - 1, -1):
            if time_us[row] - time_us[other] > EARLIER_SPELLS_US:
                break
            same_hours = (time_us[other] - time_us[start]) % DAY_US <= spells[row, 2] + 3 * HOUR_US
            if same_hours or _distance_m(points_m, row, other) <= 2 * radii_m[place]:
                found_us[place] = max(found_us[place], spells[other, 2])


@kernel()
def earlier_gaps(rows: Ints, first: Ints, time_us: Ints, found: Ints) -> None:
    """Before each of some rows: the longest gap, the second longest, their number, and the time that they span."""
    for place in range(len(rows)):
        row, longest_us, second_us, count = rows[place], 0, 0, 0
        for other in range(row, first[place], -1):
            if count >= EARLIER_GAPS and time_us[row] - time_us[other] > EARLIER_GAPS_US:
                break
            gap_us = time_us[other] - time_us[other - 1]
            second_us, longest_us = max(second_us, min(gap_us, longest_us)), max(longest_us, gap_us)
            count += 1
        found[place, 0], found[place, 1], found[place, 2] = longest_us, second_us, count
        found[place, 3] = time_us[row] - time_us[row - count]
