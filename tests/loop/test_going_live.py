"""A herd whose history came in files, and whose collars then report live."""

import pandas as pd
from loop.test_file_alerts import down, grazers, process

import herdstream
from herdstream.records import messages
from herdstream.records.messages import Tick
from support.partitions import consume, frames

END = pd.Timestamp("2024-05-13T00:00Z")


def go_live(fixes, data, cut_day):
    fixes = fixes.assign(herd_id="cattle")
    process(fixes[fixes.index < cut_day], data)
    before, clock_us = down(data), END.value // 1000
    log = frames(fixes[fixes.index >= cut_day].reset_index(drop=True), clock_us, "cattle")
    consume(data, log + [messages.encode(Tick(clock_us=clock_us + s * 10**6)) for s in (1, 5, 700)])
    assert set(herdstream.export("alerts", data)["problem"]) == {"down"}
    return before, down(data)


def test_live_fixes_close_the_alert_that_a_file_left_open(tmp_path):
    before, after = go_live(grazers(END, days=4, still_days=(3, 3.8)), tmp_path, 3.7)
    assert before["closed"].isna().tolist() == [True] and after["closed"].notna().tolist() == [True]
    assert after["alert_id"].tolist() == before["alert_id"].tolist()


def test_a_fall_counts_from_before_the_first_live_fix(tmp_path):
    before, after = go_live(grazers(END, days=4, still_days=(3.74, 9)), tmp_path, 3.88)
    assert before.empty and after[["animal_id", "notify"]].to_numpy().tolist() == [["a", True]]
