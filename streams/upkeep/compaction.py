"""Compaction: joins small files, drops replaced and expired rows, and sums up the commits so far.

A summary is just another form of the commits that it stands for, so writers go on meanwhile. Files and
commits that it replaces are deleted only hours later, when no reader can still be using them.
"""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from herdstream.models.units import SECOND_US
from herdstream.records import arrays
from herdstream.records.results import result
from herdstream.records.site.settings import Retention
from herdstream.records.storage.commits import FORMAT, Commit, DataFile, Manifest, Summary
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.files import unique_name
from herdstream.records.storage.merging import Parts, pieces_of, standing_rows
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot, Span
from herdstream.records.storage.store import Store, commit_path, roster_path, summary_path
from herdstream.streams.history.backlog import Backlog
from herdstream.streams.progress import OnProgress, RowProgress
from herdstream.streams.upkeep.retention import plan_expiry

# Files of fewer values than the first are joined into files of up to the second.
SMALL_VALUES, JOINED_VALUES = 4_000_000, 12_000_000
# A larger file than this waits until as much again has come, or each compaction would write all its rows anew.
ALWAYS_JOINED_VALUES = 100_000
MANIFEST_GROUPS = 20_000
GRACE_S = 6 * 3600
# A file that nothing lists after this long was left by a writer that died.
ORPHAN_AGE_S = 7 * 86_400


class Compacted(NamedTuple):
    files_replaced: int
    files_written: int
    files_deleted: int


def compact(
    store: Store, retention: Retention, on_progress: OnProgress, now_s: float | None = None
) -> Compacted:
    now_s = time.time() if now_s is None else now_s
    expiry = plan_expiry(store, retention, int(now_s * SECOND_US))
    number = store.append(Commit(FORMAT, barrier=True, archive_from_us=expiry.archive_from_us), 0)
    work = _Compaction(Snapshot(store, number), expiry.kept_from_us, on_progress)
    try:
        summary = work.summarise(now_s)
        # Garbage is dropped from the summary only once it is gone.
        deleted = _collect(store, summary, now_s)
        if max(store.summary_numbers(), default=0) != work.snapshot.summary.number:
            raise FileExistsError
    except BaseException as error:
        with contextlib.suppress(OSError):
            for path in work.written:
                store.blobs.delete(path)
        if isinstance(error, FileExistsError):
            # Another machine has done the same meanwhile.
            return Compacted(0, 0, 0)
        raise
    store.blobs.create(summary_path(number), msgspec.json.encode(summary))
    return Compacted(work.files_replaced, work.files_written, deleted)


class _Compaction:
    def __init__(self, snapshot: Snapshot, kept_from_us: dict[str, int], on_progress: OnProgress) -> None:
        self.snapshot = snapshot
        self._kept_from_us = kept_from_us
        self._progress = RowProgress(on_progress, "Compacting", len(snapshot.recent_files))
        self.written: list[str] = []
        self._replaced: list[str] = []
        self.files_replaced = self.files_written = 0

    def summarise(self, now_s: float) -> Summary:
        snapshot, before, census = self.snapshot, self.snapshot.summary, self.snapshot.census
        store = snapshot.store
        recent = defaultdict(list)
        for file in snapshot.recent_files:
            recent[file.table].append(file)
        newest = {manifest.table: manifest for manifest in before.manifests}
        manifests = []
        for manifest in before.manifests:
            has_room = manifest is newest[manifest.table] and manifest.groups < MANIFEST_GROUPS
            added = recent.pop(manifest.table, []) if has_room else []
            if added or self._may_change(manifest):
                manifests += self._list(manifest.table, snapshot.listed_files(manifest) + added)
                self._replaced.append(manifest.path)
            else:
                manifests.append(manifest)
        for table, files in recent.items():
            manifests += self._list(table, files)
        for number, commit in store.commits(before.number, snapshot.number):
            if commit.roster is not None:
                store.blobs.replace(roster_path(number), msgspec.json.encode(commit.roster))
        backlog = Backlog(store, snapshot.number)
        backlog.refresh(snapshot.number)
        # The barrier stays, since readers find the newest commit by counting on from it.
        old = [*map(commit_path, range(max(before.number, 1), snapshot.number)), summary_path(before.number)]
        garbage = {at_s: list(paths) for at_s, paths in before.garbage.items()}
        garbage.setdefault(int(now_s), []).extend([*old, *self._replaced])
        return Summary(
            number=snapshot.number,
            manifests=manifests,
            herds=snapshot.herds(),
            positions=census.positions,
            sources=snapshot.sources,
            collars={herd_id: list(collars) for herd_id, collars in census.collars.items()},
            roster_number=census.roster_number,
            archive_from_us=census.archive_from_us,
            waiting=backlog.waiting,
            garbage=garbage,
        )

    def _kept(self, table: str) -> Span:
        return Span(self._kept_from_us.get(table, ALL_TIME.start_us))

    def _may_change(self, manifest: Manifest) -> bool:
        revised = (
            Span(span.start_us, span.end_us)
            for spans in self.snapshot.revisions.values()
            for _, span in spans
        )
        is_revised = manifest.table.startswith(result("")) and any(
            span.meets(manifest.first_us, manifest.last_us) for span in revised
        )
        return is_revised or manifest.first_us < self._kept(manifest.table).start_us

    def _loses_rows(self, file: DataFile) -> bool:
        kept_from_us = self._kept(file.table).start_us
        return any(
            piece.group.first_us < kept_from_us or self.snapshot.hidden_spans(piece)
            for piece in pieces_of(file)
        )

    def _list(self, table: str, files: list[DataFile]) -> list[Manifest]:
        """Compact a table's files, and write a manifest of what results, if anything does."""
        kept = []
        for run in self._runs(sorted(files, key=lambda file: file.rank)):
            kept += self._join(run) if len(run) > 1 or self._loses_rows(run[0]) else run
            self._progress.add(sum(file.rank[0] > self.snapshot.summary.number for file in run))
        groups = [group for file in kept for group in file.groups]
        if not groups:
            return []
        path = f"manifests/{unique_name()}.json"
        self.written.append(path)
        self.snapshot.store.blobs.replace(path, msgspec.json.encode(kept))
        return [
            Manifest(
                table,
                path,
                min(each.first_us for each in groups),
                max(each.last_us for each in groups),
                len(groups),
            )
        ]

    def _runs(self, files: list[DataFile]) -> Iterator[list[DataFile]]:
        """Files to join. No file that is left out lies between two of a herd's, so its rows keep their order."""
        run: list[DataFile] = []
        run_herds: set[str] = set()
        run_values = 0
        for file in files:
            herds = {group.herd_id for group in file.groups}
            values = _values(file)
            is_small = values < SMALL_VALUES
            if run and (run_values + values > JOINED_VALUES if is_small else not herds.isdisjoint(run_herds)):
                yield from _without_large_head(run)
                run, run_herds, run_values = [], set(), 0
            if is_small:
                run.append(file)
                run_herds |= herds
                run_values += values
            else:
                yield [file]
        if run:
            yield from _without_large_head(run)

    def _join(self, run: list[DataFile]) -> list[DataFile]:
        table = run[0].table
        by_herd: defaultdict[str, Parts] = defaultdict(list)
        for file in run:
            for piece in pieces_of(file):
                if rows := self.snapshot.load(piece, self._kept(table)):
                    by_herd[piece.group.herd_id].append((piece, rows))
        draft = Draft(self.snapshot.store, sort_by_time=True)
        for herd_id, parts in by_herd.items():
            if table.startswith(result("")):
                draft.add(table, herd_id, standing_rows(table.removeprefix(result("")), parts))
            else:
                draft.add(table, herd_id, arrays.join([rows for _, rows in parts]))
        joined = [msgspec.structs.replace(file, rank=run[-1].rank) for file in draft.write()]
        self.written += [file.path for file in joined]
        self._replaced += [file.path for file in run]
        self.files_replaced += len(run)
        self.files_written += len(joined)
        return joined


def _values(file: DataFile) -> int:
    return file.columns * sum(group.rows for group in file.groups)


def _without_large_head(run: list[DataFile]) -> Iterator[list[DataFile]]:
    """Each leading file that outweighs all after it on its own, and then the rest together."""
    later_values = sum(map(_values, run))
    for place, file in enumerate(run):
        later_values -= _values(file)
        if _values(file) <= max(later_values, ALWAYS_JOINED_VALUES):
            yield run[place:]
            return
        yield [file]


def _collect(store: Store, summary: Summary, now_s: float) -> int:
    deleted = 0
    for at_s in sorted(at_s for at_s in summary.garbage if at_s <= now_s - GRACE_S):
        for path in summary.garbage.pop(at_s):
            store.blobs.delete(path)
            deleted += 1
    return deleted


def delete_orphans(store: Store, now_s: float | None = None) -> int:
    """Delete old files that no commit or summary lists. This reads every manifest, so the service does it daily."""
    before_s = (time.time() if now_s is None else now_s) - ORPHAN_AGE_S
    folders = ("archive", "results", "checkpoints", "manifests")
    old = {
        path for folder in folders for path, at_s in store.blobs.modified_s(folder).items() if at_s < before_s
    }
    snapshot = Snapshot(store)
    old.difference_update(snapshot.paths(), *snapshot.summary.garbage.values())
    for path in old:
        store.blobs.delete(path)
    return len(old)
