"""An animal that had settled in one space-use group has settled in another, or is unlike any."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.kernel import Floats, Ints
from herdstream.models.ledger import run_starts
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.feeds import Feed, numbers
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

# There is a look every twelve hours: two days to settle, and a week for the new group to be the usual one.
SETTLING_LOOKS, USUAL_LOOKS, MOST_LOOKS_BETWEEN = 5, 15, 80
LEAST_PROBABILITY, LEAST_VISITS = 0.95, 3
LEAST_HERD = 3
LONGEST_LOOK_US = 400 * DAY_US
GROUP, SURE, VERSION = range(3)
UNLIKE = 0


def _looks(rows: pa.Table) -> Floats:
    group, probability, visits = numbers(rows, "group", "probability", "visits").T
    names = (
        rows["model"].cast(pa.string()) if "model" in rows.column_names else pa.nulls(len(rows), pa.string())
    )
    digits = pc.struct_field(pc.extract_regex(names, r"-(?P<number>\d{1,9})$"), "number")
    version = digits.cast(pa.float64()).fill_null(0).to_numpy()
    sure = (probability >= LEAST_PROBABILITY) & (visits >= LEAST_VISITS)
    return np.where(np.isnan(group), np.nan, [group, sure, version]).T


GROUPS = Feed(
    "groups",
    "clusters",
    ("group", "probability", "visits", "model"),
    12 * HOUR_US,
    DAY_US,
    MOST_LOOKS_BETWEEN + SETTLING_LOOKS,
    derive=_looks,
)


class GroupSwitch(Rule):
    problem, severity = "unusual", "info"
    judges = (GROUPS,)
    explained_by = ("down", "collar")

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        ledger, looks = scene[GROUPS], scene.with_earlier(GROUPS, rows, GROUPS.keep_rows, LONGEST_LOOK_US)
        animal, time_us, values = ledger.subject(looks), ledger.time_us(looks), ledger.values[looks]
        group, look, new = values[:, GROUP], np.arange(len(looks)), np.isin(looks, rows)
        # A new model may draw its groups otherwise, which is no change in the animal.
        record = (np.diff(animal, prepend=-1) != 0) | (np.diff(values[:, VERSION], prepend=-1) != 0)
        spell = (record | (np.diff(group, prepend=-1) != 0)).cumsum()
        start = np.minimum(run_starts(spell, values[:, SURE] > 0), look)
        settled = look - start + 1 >= SETTLING_LOOKS
        before = np.append(0, np.maximum.accumulate(look * settled)[:-1])
        wrong = (
            new & settled & settled[before] & (group != group[before]) & (look - before <= MOST_LOOKS_BETWEEN)
        )
        wrong &= record.cumsum()[before] == record.cumsum()
        for at in np.flatnonzero(wrong):
            wrong[at] = not (group[at] == UNLIKE and self._herd_has_moved(scene, time_us[at]))

        def tell(at: int) -> Story:
            left, joined = int(group[before[at]]), int(group[at])
            now = f"the places of group {joined}" if joined != UNLIKE else "places unlike those of any group"
            earlier = f"those of group {left}" if left != UNLIKE else "places of its own"
            shown = slice(before[at] - SETTLING_LOOKS + 1, at + 1)
            return Story(
                f"{scene.names[animal[at]]} has kept to {now} since {scene.when(time_us[start[at]])}. "
                f"Before that it used {earlier}.",
                "Its group, where 0 is unlike any",
                "group",
                {"Group": (time_us[shown], group[shown].astype(float))},
            )

        return Verdicts(animal, time_us, wrong, new & (look - start + 1 >= USUAL_LOOKS), time_us[start], tell)

    @staticmethod
    def _herd_has_moved(scene: Scene, time_us: int) -> bool:
        """As to a fresh paddock, where it is the model that is out of date."""
        ledger = scene[GROUPS]
        rows = ledger.latest(np.arange(len(scene.names)), time_us)
        rows = rows[rows >= 0]
        groups = ledger.values[rows[ledger.time_us(rows) >= time_us - DAY_US], GROUP]
        return bool(len(groups) >= LEAST_HERD and (groups == UNLIKE).mean() > 0.5)
