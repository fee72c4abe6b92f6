"""What the service takes from a herd's stored results when it goes live."""

import pandas as pd
from loop.test_file_alerts import down, grazers, process

from herdstream.records.identity import Resolver
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.alerts.feeds import TRACK
from herdstream.streams.log.handover import taken_over


def test_a_herd_that_goes_live_has_its_past_and_its_open_alerts(tmp_path):
    end = pd.Timestamp("2024-05-13T00:00Z")
    process(grazers(end, days=3, still_days=(2, 9)), tmp_path)
    soon, late = (
        taken_over(Snapshot(Store(tmp_path)), "cattle", Resolver(), (end + pd.Timedelta(after)).value // 1000)
        for after in ("1h", "30D")
    )
    assert len(soon.watch.history.ledger(TRACK)) > 6 * 140 and not len(late.watch.history.ledger(TRACK))
    for watch in (soon.watch, late.watch):
        [alert] = watch.book.open_alerts()
        assert [alert.alert_id] == down(tmp_path)["alert_id"].tolist()
        assert watch.history.animals[alert.subject] == "a"
