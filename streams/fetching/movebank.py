"""A study's events from Movebank's REST API.

Events can be asked for by their own time only, and not by when Movebank got them. So requests overlap, the
whole study is asked for now and then, and the ledger tells new events from those already taken.
"""

import csv
import hashlib
import threading
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import httpx

from herdstream.records.site.sources import MovebankSource, duration_s
from herdstream.streams.fetching.download import FetchFailed, VendorCursor, download, secret
from herdstream.streams.fetching.ledger import IsNew, Ledger

SENSOR_TYPE_IDS = {
    "gps": 653,
    "acceleration": 2365683,
    "argos-doppler-shift": 82798,
    "radio-transmitter": 673,
}
_CAUSES = {
    401: "Movebank refuses the user name or password",
    403: "Movebank refuses the user name or password, or this user may not download the study",
    429: "Movebank allows one request at a time from an address",
}
_ONE_REQUEST_AT_A_TIME = threading.Lock()
# A long burst of acceleration is one cell.
csv.field_size_limit(max(csv.field_size_limit(), 2**24))


def fetch_events(source: MovebankSource, sensor: str, ledger: Ledger, stopping: threading.Event) -> None:
    now_s = time.time()
    # Another start begins afresh.
    cursor_name = str(source.start)
    cursor = VendorCursor.resumed(ledger.cursor(cursor_name), source.recheck_every, now_s)
    query: dict[str, str | int] = {
        "entity_type": "event",
        "study_id": source.study_id,
        "sensor_type_id": SENSOR_TYPE_IDS[sensor],
        "attributes": "all",
    }
    starts = [f"{source.start:%Y%m%d}000000000"] if source.start else []
    if (recent_s := cursor.position - duration_s(source.look_back)) > 0:
        starts.append(f"{datetime.fromtimestamp(recent_s, UTC):%Y%m%d%H%M%S}000")
    if starts:
        query["timestamp_start"] = max(starts)
    _download_events(source, query, ledger.download, stopping)
    ledger.take(
        f"movebank-{source.study_id}-{sensor}.csv",
        lambda path, is_new: (_write_new(ledger.download, path, is_new), cursor.stored_at(int(now_s))),
        cursor_name,
    )


def _download_events(
    source: MovebankSource, query: dict[str, str | int], path: Path, stopping: threading.Event
) -> None:
    auth = (secret(source.username_env, "username_env"), secret(source.password_env, "password_env"))
    # The client keeps the cookie that ties an acceptance to the terms that were shown.
    with _ONE_REQUEST_AT_A_TIME, httpx.Client(auth=auth) as client:
        ask = partial(download, client, source.url, path=path, stopping=stopping, causes=_CAUSES)
        if not _shows_terms(ask(query), path):
            return
        if not source.accept_license:
            raise FetchFailed(
                f"study {source.study_id} has license terms. Read them on movebank.org, "
                "and accept them there or with accept_license = true"
            )
        digest = hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()
        if _shows_terms(ask(query | {"license-md5": digest}), path):
            raise FetchFailed(
                "Movebank did not take the acceptance of its terms; accept them on movebank.org"
            )


def _shows_terms(headers: httpx.Headers, path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(2**16)
    is_events = b"event_id" in start.partition(b"\n")[0]
    return not is_events and (headers.get("accept-license") == "true" or b"License Terms:" in start)


def _write_new(reply: Path, path: Path, is_new: IsNew) -> bool:
    any_new = False
    with (
        reply.open(encoding="utf-8-sig", errors="replace", newline="") as text,
        path.open("w", encoding="utf-8", newline="") as out,
    ):
        rows, writer = filter(None, csv.reader(text, strict=True)), csv.writer(out)
        try:
            if (names := next(rows, None)) is None:
                return False
            if "No data available" in names[0]:
                raise FetchFailed("Movebank gives this user no data; ask the study's owner for permission")
            if "event_id" not in names:
                raise FetchFailed("the reply is not a table of events; check url")
            writer.writerow(names)
            id_at = names.index("event_id")
            for row in rows:
                if len(row) != len(names):
                    raise csv.Error
                if is_new(row[id_at].encode()):
                    writer.writerow(row)
                    any_new = True
        except csv.Error:
            raise FetchFailed("the table of events breaks off") from None
    return any_new
