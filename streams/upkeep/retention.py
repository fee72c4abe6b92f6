"""What the site's retention lets a compaction delete."""

from typing import NamedTuple

from herdstream.models.units import DAY_US, MINUTE_US, floor_to
from herdstream.records.results import RESULTS, archived, result
from herdstream.records.site.settings import Retention
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.records.storage.store import Store
from herdstream.streams.engine.marks import look_back_us
from herdstream.streams.history.replay import SAMPLES_MARGIN_US, longest_step_us


class Expiry(NamedTuple):
    # By table, the time of the earliest row to keep.
    kept_from_us: dict[str, int]
    # By herd that loses observations, the time before which its results become final.
    archive_from_us: dict[str, int]


def plan_expiry(store: Store, retention: Retention, now_us: int) -> Expiry:
    """Measurements and the herds' hourly means never expire: they are tiny, and the environment model's history."""
    expiry = Expiry({}, {})
    if retention.results_days:
        cutoff_us = floor_to(now_us - retention.results_days * DAY_US, DAY_US)
        expiry.kept_from_us.update({result(table): cutoff_us for table in RESULTS if table != "herd_hourly"})
    if retention.archive_days:
        cutoff_us = floor_to(now_us - retention.archive_days * DAY_US, DAY_US)
        snapshot = Snapshot(store)
        for herd_id in snapshot.herds():
            if snapshot.archive_pieces(herd_id, ("fixes", "samples", "readings"), Span(end_us=cutoff_us)):
                expiry.archive_from_us[herd_id] = max(
                    cutoff_us, snapshot.census.archive_from_us.get(herd_id, cutoff_us)
                )
        if expiry.archive_from_us:
            # Enough from before the cutoff stays for the hours after it to be recomputed exactly.
            steps_us = (
                longest_step_us(snapshot, herd_id, Span(cutoff_us, cutoff_us))
                for herd_id in expiry.archive_from_us
            )
            margins_us = {
                "fixes": look_back_us(max(*steps_us, MINUTE_US)),
                "samples": SAMPLES_MARGIN_US,
                "readings": 0,
            }
            expiry.kept_from_us.update(
                {archived(kind): cutoff_us - margin_us for kind, margin_us in margins_us.items()}
            )
    return expiry
