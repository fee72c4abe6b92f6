"""Plays an archive into a running service or a broker, merged by time and with its own clock."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import httpx
import numpy as np

from herdstream.models.flags import CLOCK_TOLERANCE_US
from herdstream.models.units import BEGINNING_US, END_US, HOUR_US, SECOND_US
from herdstream.records import arrays, messages
from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.observations import SCHEMAS, Observations
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot
from herdstream.streams.bulk import read_ahead
from herdstream.streams.log.interface import now_us

# Rows differ in size, and a frame that overflows has to be packed again.
FRAME_BYTES = messages.MAX_FRAME_BYTES * 9 // 10
PACE_S = 0.25
# A silence of over an hour in the data takes no longer than this to play.
LONGEST_SILENCE_S = 10.0
RETRIES = 6


class Target(Protocol):
    def append(self, messages: Iterable[tuple[str, bytes]]) -> None: ...

    def close(self) -> None: ...


class HttpTarget:
    def __init__(self, url: str, token: str | None) -> None:
        if not token or not token.isascii():
            raise InputError("the service needs its token: set HERDSTREAM_TOKEN or give --token")
        self._url = url.rstrip("/").removesuffix("/v1/observations")
        self._client = httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=60)

    def append(self, messages: Iterable[tuple[str, bytes]]) -> None:
        for _, message in messages:
            self._post("/v1/frames", message)

    def wait_until_stored(self) -> None:
        while not (reply := self._post("/v1/flush", b""))["stored"]:
            if reply["problem"]:
                raise HerdstreamError(
                    f"the service has the data but is not working on them: {reply['problem']}"
                )

    def _post(self, path: str, body: bytes) -> Any:
        for retries_left in range(RETRIES, -1, -1):
            try:
                response = self._client.post(self._url + path, content=body)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise HerdstreamError(f"cannot reach {self._url}: {error}") from None
            if response.is_success:
                with contextlib.suppress(ValueError):
                    return response.json()
                raise HerdstreamError(
                    f"{self._url} is no herdstream service: it answered {response.text[:100]!r}"
                )
            if response.status_code not in (429, 503) or not retries_left:
                break
            time.sleep(5)
        raise HerdstreamError(f"{self._url}{path} answered {response.status_code}: {response.text[:300]}")

    def close(self) -> None:
        self._client.close()


def connect(address: str, token: str | None) -> Target:
    if address.startswith(("http://", "https://")):
        return HttpTarget(address, token)
    if "://" in address.removeprefix("kafka://"):
        raise InputError(f"--to must be http://HOST:PORT or kafka://HOST:PORT, not {address!r}")
    from herdstream.streams.log.kafka_log import KafkaSender

    return KafkaSender(address.removeprefix("kafka://"))


def play(snapshot: Snapshot, target: Target, speed: float | None, on_rows: Callable[[int], None]) -> None:
    """Send every archived row, as fast as the target takes them or at a multiple of real time."""
    played_us: int | None = None
    herds: set[str] = set()
    due_s = time.monotonic()
    for slice_until_us, whole in read_ahead(snapshot.observations(dict.fromkeys(SCHEMAS, ALL_TIME), None)):
        whole = {kind: arrays.in_time_order(table) for kind, table in whole.items()}
        for first_us, until_us, part in _cut(
            whole, slice_until_us, span_us=speed and max(speed * PACE_S * SECOND_US, 1)
        ):
            if speed and first_us < now_us() + HOUR_US:
                waited_us = 0 if played_us is None else first_us - played_us
                due_s += min(
                    waited_us / SECOND_US / speed, LONGEST_SILENCE_S if waited_us > HOUR_US else np.inf
                )
                played_us = first_us
                time.sleep(max(due_s - time.monotonic(), 0))
            frames = list(_frames(part, until_us))
            herds.update(herd_id for herd_id, _ in frames)
            target.append(frames)
            on_rows(sum(map(len, part.values())))
    target.append((herd_id, messages.ending(herd_id, now_us())) for herd_id in sorted(herds))


def _frames(observations: Observations, until_us: int) -> Iterator[tuple[str, bytes]]:
    """Only a herd's last frame brings a clock. Its engine runs then, and costs less a row the more it has."""
    for herd_id, tables in arrays.by_herd(observations).items():
        size_bytes = sum(table.drop_columns(["herd_id", "received_at"]).nbytes for table in tables.values())
        rows = max(sum(map(len, tables.values())) * FRAME_BYTES // size_bytes, 1)
        *earlier, (_, clock_us, last) = _cut(tables, until_us, rows=rows)
        # Rows from the future will be flagged, and must not take the clock with them.
        clock_us = max(min(clock_us, now_us() + CLOCK_TOLERANCE_US), messages.STILL_PLAYING_US)
        for part, at_us in (*((part, messages.STILL_PLAYING_US) for _, _, part in earlier), (last, clock_us)):
            yield from ((herd_id, frame) for frame in messages.pack(herd_id, part, now_us(), at_us))


def _cut(
    tables: Observations, until_us: int, *, rows: int | None = None, span_us: float | None = None
) -> Iterator[tuple[int, int, Observations]]:
    """Parts of sorted tables, by size or by duration, each with its first time and that of the next part."""
    merged_us = np.sort(np.concatenate([arrays.times_us(table) for table in tables.values()]), kind="stable")
    if span_us:
        starts_us = merged_us[
            np.flatnonzero(np.diff(merged_us // int(span_us), prepend=BEGINNING_US))
        ].tolist()
    else:
        starts_us = np.unique(merged_us[:: rows or len(merged_us)]).tolist()
    ends_us = [*starts_us[1:], until_us if until_us < END_US else int(merged_us[-1]) + 1]
    return zip(starts_us, ends_us, arrays.cut_in_time(tables, starts_us[1:]), strict=True)
