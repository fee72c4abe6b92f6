"""A study's events from Movebank's REST API.

Events can be asked for by their own time only, and not by when Movebank got them. So requests overlap, the
whole study is asked for now and then, and the ledger tells new events from those already taken.
"""

import csv
import hashlib
import logging
import os
import threading
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import httpx

from herdstream.records.roster import device_key
from herdstream.records.site.sources import MovebankSource, duration_s
from herdstream.records.wording import counted
from herdstream.streams.fetching.download import VendorCursor, download
from herdstream.streams.fetching.job import Job, Tasks
from herdstream.streams.fetching.ledger import IsNew, Ledger
from herdstream.streams.remote import RemoteFailure, secret_of

log = logging.getLogger(__name__)

SENSOR_TYPE_IDS = {
    "gps": 653,
    "acceleration": 2365683,
    "argos-doppler-shift": 82798,
    "radio-transmitter": 673,
}
_CAUSES = {
    401: "Movebank refuses the user name or password",
    403: "Movebank refuses the user name or password, or this user may not download the study",
    429: "Movebank allows one request at a time from an address, and 20 from everyone",
}
_NOT_ACCEPTED = "Movebank did not take the acceptance of its terms; accept them on movebank.org"
_ONE_REQUEST_AT_A_TIME = threading.Lock()
# A long burst of acceleration is one cell.
csv.field_size_limit(max(csv.field_size_limit(), 2**24))


def tasks(source: MovebankSource, job: Job) -> Tasks:
    def fetch(sensor: str) -> None:
        with job.ledger(f"movebank-{source.study_id}-{sensor}") as ledger:
            _fetch_events(source, sensor, ledger, job)

    return {each: partial(fetch, each) for each in source.sensors}


def _fetch_events(source: MovebankSource, sensor: str, ledger: Ledger, job: Job) -> None:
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
    _download_events(source, query, ledger.download, job.stopping)
    roster = job.ingest.options.site.roster
    own_tags = {device_key(each.device) for each in roster.deployments} if roster else set()

    def write_new(path: Path, is_new: IsNew) -> tuple[bool, str]:
        new, deployed, undeployed = _write_new(ledger.download, path, is_new, own_tags)
        if undeployed and not deployed and not cursor.position:
            raise RemoteFailure(
                "no event is of an animal: define deployments in Movebank or in the site file"
            )
        if undeployed and not cursor.position:
            log.info("Study %d: left out %s of no deployment.", source.study_id, counted(undeployed, "event"))
        return new > 0, cursor.stored_at(int(now_s))

    ledger.take(f"movebank-{source.study_id}-{sensor}.csv", write_new, cursor_name)


def _download_events(
    source: MovebankSource, query: dict[str, str | int], path: Path, stopping: threading.Event
) -> None:
    # Read as a secret, the name would be blanked wherever it appears.
    username = os.environ.get(source.username_env) or secret_of(source.username_env, "username_env")
    auth = (username, secret_of(source.password_env, "password_env"))
    # The client keeps the cookie that ties an acceptance to the terms that were shown.
    with _ONE_REQUEST_AT_A_TIME, httpx.Client(auth=auth) as client:
        ask = partial(download, client, source.url, path=path, stopping=stopping, causes=_CAUSES)
        if not _shows_terms(ask(query), path):
            return
        if not source.accept_license:
            raise RemoteFailure(
                f"study {source.study_id} has license terms. Read them on movebank.org, "
                "and accept them there or with accept_license = true"
            )
        digest = hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()
        # The login has just been taken, so a refusal is of the digest.
        if _shows_terms(ask(query | {"license-md5": digest}, causes=_CAUSES | {403: _NOT_ACCEPTED}), path):
            raise RemoteFailure(_NOT_ACCEPTED)


def _shows_terms(headers: httpx.Headers, path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(2**16)
    is_events = b"event_id" in start.partition(b"\n")[0]
    return not is_events and (headers.get("accept-license") == "true" or b"License Terms:" in start)


def _write_new(reply: Path, path: Path, is_new: IsNew, own_tags: set[str]) -> tuple[int, int, int]:
    """The counts of new events, of all that are of an animal, and of the others.

    Movebank also gives what a tag recorded in the office or after it came off. Such an event is not counted as
    taken, so it comes later if its deployment is only late to be entered.
    """
    new = deployed = undeployed = 0
    with (
        reply.open(encoding="utf-8-sig", errors="replace", newline="") as text,
        path.open("w", encoding="utf-8", newline="") as out,
    ):
        rows, writer = filter(None, csv.reader(text, strict=True)), csv.writer(out)
        try:
            if (names := next(rows, None)) is None:
                return 0, 0, 0
            if "No data available" in names[0]:
                raise RemoteFailure("Movebank gives this user no data; ask the study's owner for permission")
            if "event_id" not in names:
                raise RemoteFailure("the reply is not a table of events; Movebank may be busy, or url wrong")
            writer.writerow(names)
            for row in rows:
                if len(row) != len(names):
                    raise csv.Error
                event = dict(zip(names, row, strict=True))
                tag = event.get("tag_local_identifier", "")
                if event.get("deployment_id") == "" and device_key(tag) not in own_tags:
                    undeployed += 1
                    continue
                deployed += 1
                if is_new(event["event_id"].encode()):
                    writer.writerow(row)
                    new += 1
        except csv.Error:
            raise RemoteFailure("the table of events breaks off") from None
    return new, deployed, undeployed
