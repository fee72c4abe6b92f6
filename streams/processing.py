"""Running the engine over files, and again over the archive."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd

from herdstream.models.units import BEGINNING_US, END_US, HOUR_US, ceil_to, floor_to
from herdstream.records.errors import InputError
from herdstream.records.reading import ReadOptions
from herdstream.records.results import archived, result
from herdstream.records.snapshot import Snapshot, Span
from herdstream.records.store import Stale, Store
from herdstream.streams.importing import Source, import_sources
from herdstream.streams.output import Output
from herdstream.streams.progress import OnProgress, RowProgress
from herdstream.streams.recompute import affected_spans, merge_spans, recompute


def process_sources(
    store: Store, sources: Sequence[Source], options: ReadOptions, on_progress: OnProgress
) -> pd.DataFrame:
    """Archive the sources, then recompute what they touch. Their own hours get the active model."""
    marks = import_sources(store, sources, options, on_progress).spans
    snapshot = Snapshot(store)
    return _recompute_all(snapshot, affected_spans(snapshot, marks), merge_spans(marks, 0), on_progress)


def recompute_archive(
    store: Store, herd_id: str | None, span: Span, reclassify: bool, on_progress: OnProgress
) -> pd.DataFrame:
    snapshot = Snapshot(store)
    herds = snapshot.archived_herds()
    if herd_id is not None and herd_id not in herds:
        raise InputError(f"{store.root} has no herd {herd_id!r}. It has: {', '.join(herds) or 'none'}")
    start_us = floor_to(max(span.start_us, BEGINNING_US), HOUR_US)
    end_us = ceil_to(min(span.end_us, END_US + 1), HOUR_US)
    spans = [Stale(herd, start_us, end_us) for herd in herds if herd_id in (None, herd)]
    return _recompute_all(snapshot, spans, spans if reclassify else [], on_progress)


def _recompute_all(
    snapshot: Snapshot, spans: list[Stale], reclassify: list[Stale], on_progress: OnProgress
) -> pd.DataFrame:
    """Returns, by herd, the rows written to each table and the flags by reason."""
    rows = sum(
        piece.group.rows
        for span in spans
        for kind in ("fixes", "samples")
        for piece in snapshot.pieces(archived(kind), span.herd_id, Span(span.start_us, span.end_us))
    )
    progress = RowProgress(on_progress, "Processing", rows)
    written: defaultdict[str, Counter[str]] = defaultdict(Counter)
    flagged: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def count(output: Output) -> None:
        progress.add(sum(map(len, output.observations.values())))
        flagged[output.herd_id].update(output.flag_counts)

    for span in spans:
        if span.herd_id in written:
            # The herd's estimates rest on all its hours, so this span must see the last one's.
            snapshot = Snapshot(snapshot.store)
        anew = [Span(each.start_us, each.end_us) for each in reclassify if each.herd_id == span.herd_id]
        tally = written[span.herd_id]
        for file in snapshot.store.commit_at(recompute(snapshot, span, anew, count)).files:
            tally[file.table.removeprefix(result(""))] += sum(group.rows for group in file.groups)
    on_progress("Processing", 1.0)
    counts = [
        (herd_id, what, name, rows)
        for herd_id in written
        for what, tally in (("results", written[herd_id]), ("flagged", flagged[herd_id]))
        for name, rows in sorted(tally.items())
    ]
    return pd.DataFrame(counts, columns=["herd_id", "what", "name", "rows"])
