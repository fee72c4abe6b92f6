"""What a partition's engines have given since its last commit."""

from collections import defaultdict

import pyarrow as pa

from herdstream.records.results import archived, result
from herdstream.records.storage.commits import FORMAT, Collar, Commit, Stale, merge_spans
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.store import Store
from herdstream.streams.engine.output import Output


class Uncommitted:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.draft = Draft(store)
        # By herd, the collars met since this owner took over, and those that the next commit must name.
        self.collars: defaultdict[str, set[Collar]] = defaultdict(set)
        self._to_name: defaultdict[str, list[Collar]] = defaultdict(list)
        self._stale: list[Stale] = []
        # The web process learns of alerts from commits, so these do not wait.
        self.has_alerts = False

    def add(self, output: Output, results: dict[str, pa.Table]) -> None:
        for kind, table in output.observations.items():
            self.draft.add(archived(kind), output.herd_id, table)
        for name, table in results.items():
            self.draft.add(result(name), output.herd_id, table)
        if output.collars and (new := set(output.collars) - self.collars[output.herd_id]):
            self.collars[output.herd_id] |= new
            self._to_name[output.herd_id] += new
        self._stale += output.stale
        self.has_alerts |= "alerts" in results

    def take(self, roster_number: int) -> tuple[Draft, Commit]:
        """The rows so far and the commit that goes with them. Later rows go to a new draft."""
        stale = merge_spans(self._stale, 0) + list({each for each in self._stale if each.is_empty})
        commit = Commit(FORMAT, stale=stale, collars=dict(self._to_name), roster_number=roster_number)
        draft, self.draft, self._stale = self.draft, Draft(self._store), []
        self._to_name.clear()
        self.has_alerts = False
        return draft, commit
