"""An animal is outside the paddock in which its herd has settled. The fence moves when the herd does."""

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.models.ledger import run_starts
from herdstream.models.units import HOUR_US
from herdstream.records.roster import Roster
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.dwell import lasted, verdicts
from herdstream.streams.alerts.feeds import SLOT_US, TRACK, Feed
from herdstream.streams.alerts.places import place, positions
from herdstream.streams.alerts.rule import Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.slots import SlotRule, instants_us, is_milking, slots_of, whereabouts
from herdstream.streams.alerts.story import Story, distance

HERD_SHARE = 0.75
# After a milking or a move, the last animals take this long to come in.
SETTLING_SLOTS = 3
DWELL_US, FIXES = HOUR_US, 3


def _settled_in(scene: Scene, group: int, first_slot: int, last_slot: int) -> Ints:
    """For each slot, the paddock that most of the herd has been in for a while, or -1."""
    rows = scene.shared(whereabouts, group, first_slot - SETTLING_SLOTS, last_slot).rows
    known, lon_lat = rows >= 0, positions(scene, rows[rows >= 0], TRACK)
    slot, count = np.nonzero(known)[1], known.sum(axis=0)
    paddock = np.full(rows.shape[1], -1)
    for number, name in enumerate(scene.roster.paddocks):
        inside = np.bincount(slot[place(scene, name).contains(lon_lat)], minlength=len(count))
        paddock[(inside >= HERD_SHARE * count) & (inside >= 2) & (paddock < 0)] = number
    since = run_starts(paddock, paddock >= 0)
    return np.where(np.arange(len(paddock)) - since >= SETTLING_SLOTS, paddock, -1)[SETTLING_SLOTS:]


def _outside_m(scene: Scene, rows: Ints, paddock: Ints) -> Floats:
    found_m, names = np.full(len(rows), np.nan), list(scene.roster.paddocks)
    for number in np.unique(paddock[paddock >= 0]):
        own = paddock == number
        found_m[own] = place(scene, names[number]).outside_m(positions(scene, rows[own], TRACK))
    return found_m


class LeftPaddock(SlotRule):
    problem, explained_by = "fence", ("down",)

    def applies(self, group: Group, roster: Roster) -> bool:
        follows = bool(group.limits.follow_paddock and roster.paddocks)
        return follows and group.grazes and not group.solitary and len(group.animals) >= 3

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        looks = scene.with_earlier(TRACK, rows, DWELL_US // SLOT_US + FIXES)
        animal, slot = scene[TRACK].subject(looks), slots_of(scene, looks)
        time_us, first, paddock = instants_us(slot), int(slot.min()), np.full(len(looks), -1)
        for number, _, own in self.groups_among(scene, animal):
            paddock[own] = _settled_in(scene, number, first, int(slot.max()))[slot[own] - first]
        outside_m, margin_m = _outside_m(scene, looks, paddock), scene.cast.limit("fence_margin_m")[animal]
        bad = (outside_m > margin_m) & ~is_milking(scene, time_us)
        wrong = lasted(animal, time_us, bad, DWELL_US, FIXES)
        fine = lasted(animal, time_us, outside_m == 0, 0, 2)

        def tell(at: int, _: int) -> Story:
            shown = scene[TRACK].between(animal[at], time_us[at] - 12 * HOUR_US, time_us[at])
            name = paddock[at]
            return Story(
                f"{scene.names[animal[at]]} is {distance(outside_m[at])} outside "
                f"{list(scene.roster.paddocks)[name]}, where the herd is.",
                "Distance outside the herd's paddock",
                "m",
                {
                    "Distance": (
                        scene[TRACK].time_us(shown),
                        _outside_m(scene, shown, np.full(len(shown), name)),
                    )
                },
                margin_m[at],
            )

        return verdicts(animal, time_us, np.isin(looks, rows), bad, wrong, fine, tell)
