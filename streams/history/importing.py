"""Files and data frames into the archive: all of them in one commit, or none."""

import contextlib
import logging
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import msgspec
import numpy as np

from herdstream.models.units import DAY_US, END_US
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.identity import collars_by_herd
from herdstream.records.observations import NO_HERD, Observations
from herdstream.records.reading.files import Reader, ReadOptions
from herdstream.records.results import archived
from herdstream.records.roster import Deployment, Roster, by_device
from herdstream.records.site.roster import checked_reference
from herdstream.records.storage.bulk_draft import BulkDraft
from herdstream.records.storage.collars import Census
from herdstream.records.storage.commits import FORMAT, Collar, Commit, Import, Stale, merge_spans
from herdstream.records.storage.fingerprints import ValuesChecksum, content_hash
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store, Superseded
from herdstream.records.wording import some
from herdstream.streams.bulk import keep_freed_memory, usable_cores
from herdstream.streams.intake.confinement import Herds, confined
from herdstream.streams.log.interface import now_us
from herdstream.streams.progress import OnProgress
from herdstream.streams.web.grants import Forbidden

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

Source: TypeAlias = "Path | pd.DataFrame"
UNKNOWN_COLLARS_NAMED = 10


class Imported(NamedTuple):
    spans: list[Stale]
    readers: list[Reader]
    notes: list[str]

    @property
    def formats(self) -> list[str]:
        return [reader.format for reader in self.readers]


def update_roster(store: Store, site: Roster | None, imported: Sequence[Deployment] = ()) -> None:
    """Store a site's roster, or deployments from reference data, if that changes anything."""
    while site is not None or imported:
        census = Census(store).refreshed()
        head, stored = census.number, census.resolver.roster
        kept = by_device(stored.imported_deployments) | by_device(imported)
        roster = msgspec.structs.replace(site or stored, imported_deployments=tuple(chain(*kept.values())))
        with contextlib.suppress(Superseded):
            if roster != stored:
                store.append(Commit(FORMAT, roster=roster), head, lambda other: other.roster is not None)
            return


class _Import:
    """The rows of several sources on their way to one commit."""

    def __init__(self, store: Store, allowed: Herds, replace: bool) -> None:
        self.allowed, self.replace = allowed, replace
        self.before = Snapshot(store)
        self.draft = BulkDraft(store, usable_cores())
        self.sources: dict[str, list[Import]] = {}
        self.collars: defaultdict[str, set[Collar]] = defaultdict(set)
        self.spans: list[Stale] = []

    def add(self, source: Source, reader: Reader, on_share: Callable[[float], None]) -> list[str]:
        """Returns notes on the source."""
        chunks = iter(reader)
        first = next(chunks, {})
        content = content_hash(source)
        imports = self.sources.get(content) or self._earlier_imports(content)
        animal = min(
            (table["animal_id"][0].as_py() for kind, table in first.items() if kind != "measurements"),
            default="",
        )
        known = next((each for each in imports if each.first_animal == animal and not each.withdrawn), None)
        resolver, received_us = self.before.census.resolver, now_us()
        checksum = ValuesChecksum()
        spans: list[Stale] = []
        for chunk in chain([first], chunks):
            checksum.add(chunk)
            herds = resolver.route(arrays.stamp(confined(chunk, self.allowed, resolver), received_us))
            for herd_id, collars in self.before.census.admit(collars_by_herd(herds)).items():
                self.collars[herd_id] |= collars
            for herd_id, tables in herds.items():
                spans += _spans(herd_id, tables)
                for kind, table in tables.items() if known is None else ():
                    self.draft.add(archived(kind), herd_id, table)
            self.draft.spill()
            on_share(reader.fraction_read)
        if reader.deployments and self.allowed is not None:
            raise Forbidden(
                "reference data can give any collar to any animal, so they need a token of every herd"
            )
        self.spans += spans
        notes = list(reader.notes)
        if Stale(NO_HERD) in spans and not resolver.roster.paddocks:
            notes.append(
                "Measurements with a paddock and no herd give no hourly estimate until the site has paddocks."
            )
        if any(self.before.census.retained(span) != span for span in spans):
            notes.append("Rows from before what retention has deleted get no results.")
        if known is None:
            outline = merge_spans(spans, END_US // 2) + list({span for span in spans if span.is_empty})
            self.sources[content] = [*imports, Import(animal, checksum.value(), received_us, outline)]
        elif known.checksum == checksum.value():
            notes.append("It is already in the archive, and was not added again.")
        else:
            raise InputError(
                f"{reader.name} is already archived with other options, and its rows would count twice. "
                "To put this reading in place of that one, give --replace to process"
            )
        return notes

    def _earlier_imports(self, content: str) -> list[Import]:
        imports = self.before.sources.get(content, [])
        if not self.replace:
            return imports
        filed_under = self.before.census.filed_under()
        for span in (span for each in imports if not each.withdrawn for span in each.spans):
            herds = (herd_id for herd_id, filed in filed_under.items() if span.herd_id in filed)
            self.spans += [Stale(herd_id, span.start_us, span.end_us) for herd_id in herds]
        return [msgspec.structs.replace(each, withdrawn=True) for each in imports]

    def commit(self) -> None:
        marks = [msgspec.structs.replace(span, reclassify=True) for span in merge_spans(self.spans, 0)]
        commit = Commit(
            FORMAT,
            stale=marks + list({span for span in self.spans if span.is_empty}),
            sources=self.sources,
            collars={herd_id: list(collars) for herd_id, collars in self.collars.items() if collars},
            roster_number=self.before.census.roster_number,
        )
        self.draft.commit(
            commit, self.before.number, lambda other: not self.sources.keys().isdisjoint(other.sources)
        )

    def unknown_collars(self) -> list[str]:
        timelines = (self.before.census.resolver.timeline(collar) for collar in chain(*self.collars.values()))
        return sorted(
            {each.wearers[0].animal_id for each in timelines if each.wearers[0].standing == "unknown"}
        )


def import_sources(
    store: Store,
    sources: Sequence[Source],
    options: ReadOptions,
    on_progress: OnProgress,
    allowed: Herds = None,
    *,
    replace: bool = False,
    reword: Callable[[str], str] = str,
) -> Imported:
    """Archive sources and mark their spans for recomputation. One that the archive holds is not added again.

    If any row is not of the allowed herds, nothing is stored. With `replace`, the rows that the
    same files gave before are withdrawn. Notes pass through `reword` before they are logged.
    """
    if not sources:
        raise InputError("no files were given")
    keep_freed_memory()
    update_roster(store, options.site.roster)
    work = _Import(store, allowed, replace)
    readers: list[Reader] = []
    deployments: list[Deployment] = []
    noted: defaultdict[str, list[str]] = defaultdict(list)
    try:
        for source in sources:
            reader = Reader(source, options)
            for note in work.add(
                source, reader, lambda share: on_progress("Reading", (len(readers) + share) / len(sources))
            ):
                noted[note].append(reader.name)
            deployments += checked_reference(reader.deployments, reader.name)
            readers.append(reader)
        deployments = checked_reference(deployments, "the reference files")
        work.commit()
    except Superseded:
        # The same file came by another way meanwhile.
        work.draft.discard()
        return import_sources(store, sources, options, on_progress, allowed, replace=replace, reword=reword)
    except BaseException:
        work.draft.discard()
        raise
    update_roster(store, None, deployments)
    notes = [
        f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {note}"
        for note, names in noted.items()
    ]
    if not deployments and (unknown := work.unknown_collars()):
        named = some(map(repr, unknown), UNKNOWN_COLLARS_NAMED)
        notes.append(f"Not in the site file, and kept under their own ids: {named}.")
    notes = list(map(reword, notes))
    for note in notes:
        log.info("%s", note)
    return Imported(work.spans, readers, notes)


@contextlib.contextmanager
def staged(
    sources: Sequence[Source], options: ReadOptions, on_progress: OnProgress
) -> Iterator[tuple[Snapshot, Imported]]:
    """Sources in a temporary archive, from which they can be read in time order however large they are."""
    with tempfile.TemporaryDirectory(prefix="herdstream-") as folder:
        store = Store(folder)
        imported = import_sources(store, sources, options, on_progress)
        yield Snapshot(store), imported


def _spans(herd_id: str, observations: Observations) -> Iterator[Stale]:
    """Rows from the future or with no time get spans of their own, so that they stretch no other."""
    for kind, table in observations.items():
        if kind == "measurements":
            yield Stale(herd_id)
            continue
        time_us = arrays.times_us(table)
        parts = [time_us]
        if time_us.max() > (soon_us := now_us() + DAY_US):
            era = np.searchsorted([soon_us, END_US], time_us, "right")
            parts = [time_us[era == each] for each in np.unique(era)]
        yield from (Stale(herd_id, int(part.min()), int(part.max()) + 1) for part in parts)
