"""A pass of the engine over a whole archive, for jobs that want more than the stored results."""

from collections.abc import Iterator

from herdstream.records.storage.snapshot import Snapshot
from herdstream.streams.engine.output import Output
from herdstream.streams.history.replay import replay
from herdstream.streams.progress import OnProgress, RowProgress


def replay_archive(
    snapshot: Snapshot, on_progress: OnProgress, stage: str, herd_id: str | None = None
) -> Iterator[Output]:
    """Every herd's outputs with their features, one herd after another."""
    pieces = snapshot.archive_pieces(herd_id, ("fixes", "samples", "readings"))
    progress = RowProgress(on_progress, stage, sum(piece.group.rows for piece in pieces))
    for herd in snapshot.herds() if herd_id is None else [herd_id]:
        for output in replay(snapshot, herd, with_features=True):
            progress.add(sum(map(len, output.observations.values())))
            yield output
