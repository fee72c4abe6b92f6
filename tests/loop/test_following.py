import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from herdstream.models.units import END_US, SECOND_US
from herdstream.records import arrays
from herdstream.records.observations import TIME
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.streams.live.following import Following, Scored
from herdstream.streams.live.loading import Loaded, Published
from herdstream.streams.log.latest import Latest, News


class CountsFixes:
    """Scores each fix by how many of the herd's came before it."""

    def follow(self, memory, fixes):
        seen_us = memory["seen_us"] = np.sort(np.concatenate([memory.get("seen_us", []), fixes.time_us]))
        return Scored(fixes.animal, fixes.time_us, {"surprise": np.searchsorted(seen_us, fixes.time_us)})


def fixes_table(rows):
    """From (animal, seconds, flag)."""
    names, seconds, flags = zip(*rows, strict=True)
    return pa.table(
        {
            "animal_id": arrays.texts(np.array(["abc".index(name) for name in names]), list("abc")),
            "time": pa.array(np.array(seconds) * SECOND_US, TIME),
            "flag": pa.array(flags).dictionary_encode(),
            **dict.fromkeys(("lon", "lat"), np.array(seconds) / 1000),
            **dict.fromkeys(("x", "y"), pa.nulls(len(rows), pa.float64())),
        }
    )


ROWS = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 900), st.sampled_from(["", "", "jump"])),
    min_size=1,
    unique_by=lambda row: row[:2],
)


@given(ROWS, st.integers(1, 400), st.booleans())
def test_a_follower_gets_each_good_fix_once_and_in_the_herds_time_order(rows, tick_s, restarts):
    published, following, found = Published({"steps": Loaded("steps-1", CountsFixes())}), Following(), {}
    # Collar c is 100 s behind the others, and the watermark allows for that.
    for now_s in range(tick_s, 1001 + 2 * tick_s, tick_s):
        new = [row for row in rows if now_s - tick_s <= row[1] + 100 * (row[0] == "c") < now_s]
        until_us = END_US if now_s > 1000 else (now_s - 100) * SECOND_US
        if scored := following.advance("herd", fixes_table(new) if new else None, until_us, published).get(
            "steps"
        ):
            keys = zip(scored["animal_id"].to_pylist(), arrays.times_us(scored) // SECOND_US, strict=True)
            found |= zip(keys, scored["surprise"].to_pylist(), strict=True)
        following = load_state(dump_state(following), Following) if restarts else following
    good = [row[:2] for row in rows if not row[2]]
    assert found == {row: sum(other[1] < row[1] for other in good) for row in good}


def test_a_model_of_simulated_animals_follows_no_real_herd():
    published = Published({"steps": Loaded("steps-1", CountsFixes(), simulated=True)})
    rows = fixes_table([("a", 1, "")])
    assert Following().advance("cows", rows, END_US, published) == {}
    assert "steps" in Following().advance("simulated-cows", rows, END_US, published)


@given(ROWS, st.integers(1, 5))
def test_the_web_process_hears_each_animals_newest_good_fix(rows, batch):
    news, latest = News(), Latest()
    for start in range(0, len(rows), batch):
        news.add("herd", False, {"fixes": fixes_table(rows[start : start + batch])})
        for each in news.take(start / 4):
            latest.hear(each)
    for each in news.take(1e9):
        latest.hear(each)
    expected = {
        name: seconds / 1000 for name, seconds, flag in sorted(rows, key=lambda row: row[1]) if not flag
    }
    assert {name: fix.lon for name, fix in latest.herds()["herd"].fixes.items()} == expected
