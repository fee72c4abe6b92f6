"""Estimates for stored hours that have none yet."""

from collections.abc import Iterable

import pyarrow as pa

from herdstream.records import arrays
from herdstream.records.observations import NO_HERD
from herdstream.records.results import archived
from herdstream.records.snapshot import ALL_TIME, Snapshot
from herdstream.streams.environment import Environment
from herdstream.streams.output import Output


def new_estimates(snapshot: Snapshot, herd_id: str, new_hours: list[pa.Table]) -> pa.Table | None:
    """Teach a fresh learner the herd's history, from its hourly conditions. Returns the rows that are news."""
    measured = [each for each in (herd_id, NO_HERD) if snapshot.pieces(archived("measurements"), each)]
    if not measured:
        return None
    hours: dict[int, dict[str, float]] = {}
    for table in (*snapshot.results("herd_hourly", herd_id), *new_hours):
        hours |= zip(arrays.times_us(table).tolist(), table.drop_columns("time").to_pylist(), strict=True)
    environment, output = Environment(), Output(herd_id, [])
    for each in measured:
        for _, observations in snapshot.observations({"measurements": ALL_TIME}, each):
            environment.admit(observations["measurements"], output)
    for start_us in sorted(hours):
        environment.close_hour(start_us, hours[start_us], snapshot.census.resolver, output)
    estimates = output.tables().get("environment")
    if estimates is None:
        return None
    given = {
        key
        for table in snapshot.results("environment", herd_id)
        for key in _keys(table.filter(table["estimate"].is_valid()))
    }
    return estimates.filter([key not in given for key in _keys(estimates)])


def _keys(estimates: pa.Table) -> Iterable[tuple[int, str]]:
    return zip(arrays.times_us(estimates).tolist(), estimates["variable"].to_pylist(), strict=True)
