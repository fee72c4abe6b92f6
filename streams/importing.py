"""Files and data frames into the archive: all of them in one commit, or none."""

import hashlib
import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from herdstream.models.units import END_US
from herdstream.records import arrays
from herdstream.records.draft import Draft
from herdstream.records.errors import InputError
from herdstream.records.observations import NO_HERD
from herdstream.records.reading import Reader, ReadOptions
from herdstream.records.results import archived
from herdstream.records.snapshot import Snapshot
from herdstream.records.store import FORMAT, Commit, Stale, Store
from herdstream.streams.log import now_us
from herdstream.streams.progress import OnProgress
from herdstream.streams.recompute import merge_spans

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

Source: TypeAlias = "Path | pd.DataFrame"


class Imported(NamedTuple):
    spans: list[Stale]
    formats: list[str]
    notes: list[str]


def import_sources(
    store: Store, sources: Sequence[Source], options: ReadOptions, on_progress: OnProgress
) -> Imported:
    """A source that the archive already holds is not archived again."""
    if not sources:
        raise InputError("no files were given")
    before = Snapshot(store)
    draft = Draft(store, sort_by_time=True)
    new: dict[str, list[Stale]] = {}
    imported = Imported([], [], [])
    noted: defaultdict[str, list[str]] = defaultdict(list)
    try:
        for place, source in enumerate(sources):
            reader = Reader(source, options)
            fingerprint = _fingerprint(source)
            known = before.sources.get(fingerprint, new.get(fingerprint))
            spans = []
            for observations in reader:
                for herd_id, tables in arrays.by_herd(arrays.stamp(observations, now_us())).items():
                    for kind, table in tables.items():
                        spans += (
                            [Stale(herd_id)]
                            if kind == "measurements"
                            else _spans(herd_id, arrays.times_us(table))
                        )
                        if known is None:
                            draft.add(archived(kind), herd_id, table)
                draft.spill()
                on_progress("Reading", (place + reader.fraction_read) / len(sources))
            spans = _outline(spans)
            if known is None:
                new[fingerprint] = spans
            elif known != spans:
                raise InputError(
                    f"{reader.name} is already in {store.root}, read with another time zone or herd. "
                    "Its rows would count twice: use a new data directory"
                )
            notes = [
                *reader.notes,
                *["It is already in the archive, and was not added again."] * (known is not None),
            ]
            if Stale(NO_HERD) in spans:
                notes.append(
                    "Measurements with a paddock and no herd are kept but teach no model; give --herd."
                )
            for note in notes:
                noted[note].append(reader.name)
            imported.spans.extend(spans)
            imported.formats.append(reader.format)
        if new:
            commit = Commit(FORMAT, draft.write(), sources=new)
            store.append(commit, before.number, lambda other: not new.keys().isdisjoint(other.sources))
    except Exception:
        draft.discard()
        raise
    for note, names in noted.items():
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        imported.notes.append(f"{names[0]}{others}: {note}")
        log.info("%s", imported.notes[-1])
    return imported


@contextmanager
def staged(
    sources: Sequence[Source], options: ReadOptions, on_progress: OnProgress
) -> Iterator[tuple[Snapshot, Imported]]:
    """Sources in a temporary archive, from which they can be read in time order however large they are."""
    with tempfile.TemporaryDirectory(prefix="herdstream-") as folder:
        store = Store(folder)
        imported = import_sources(store, sources, options, on_progress)
        yield Snapshot(store), imported


def _spans(herd_id: str, time_us: arrays.Times) -> list[Stale]:
    timed = time_us < END_US
    return [
        Stale(herd_id, int(part.min()), int(part.max()) + 1)
        for part in (time_us[timed], time_us[~timed])
        if len(part)
    ]


def _outline(spans: list[Stale]) -> list[Stale]:
    """Per herd: its timed rows, its rows with no time, and its measurements. It does not depend on chunk sizes."""
    merged = merge_spans(spans, END_US // 2)
    return merged + [Stale(herd_id) for herd_id in sorted({span.herd_id for span in spans if span.is_empty})]


def _fingerprint(source: Source) -> str:
    if isinstance(source, Path):
        with source.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        # The name counts, since it can be the animal's id.
        digest.update(source.name.encode(errors="replace"))
        return digest.hexdigest()
    from pandas.util import hash_pandas_object

    rows = hash_pandas_object(source, index=False).to_numpy()
    return hashlib.sha256(rows.tobytes() + repr(list(source.columns)).encode()).hexdigest()
