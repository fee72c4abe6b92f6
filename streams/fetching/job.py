"""What the tasks of one source are given."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

from herdstream.records.reading.options import ReadOptions
from herdstream.streams.fetching.ledger import Ledger, open_ledger
from herdstream.streams.intake.ingest import Ingest

# By a label for the log. Each has its own schedule, so that one bad key stops no other collar.
Tasks = dict[str, Callable[[], None]]


@dataclass
class Job:
    """It lasts until the source's section changes."""

    ingest: Ingest
    site_folder: Path
    herd: str | None
    clock_s: Callable[[], float]
    stopping: threading.Event = field(default_factory=threading.Event)

    def ledger(self, name: str, *, is_users_own: bool = False) -> AbstractContextManager[Ledger]:
        options = self.ingest.options
        if not is_users_own:
            # The service's options describe the user's own tables. Vendors' times are in UTC.
            options = ReadOptions(options.site, timezone="UTC", herd=options.herd, species=options.species)
        options = replace(options, herd=self.herd or options.herd)
        return open_ledger(self.ingest.store, name, options, self.stopping)
