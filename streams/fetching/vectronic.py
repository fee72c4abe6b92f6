"""A collar's positions from Vectronic's API, by record id, so that those which arrive late are found too."""

import csv
import mmap
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import msgspec
from defusedxml import ElementTree

from herdstream.records.site.sources import VectronicSource
from herdstream.streams.fetching.download import VendorCursor, download
from herdstream.streams.fetching.job import Job, Tasks
from herdstream.streams.fetching.ledger import IsNew, Ledger
from herdstream.streams.remote import RemoteFailure, secret_of

_CAUSES = {
    401: "Vectronic refuses the collar's key",
    403: "Vectronic refuses the collar's key",
    404: "Vectronic does not know the collar",
}
_decode_position = msgspec.json.Decoder(dict[str, Any]).decode


def tasks(source: VectronicSource, job: Job) -> Tasks:
    def fetch(collar_id: int, key: str) -> None:
        with job.ledger(f"vectronic-{collar_id}") as ledger:
            _fetch_positions(source, collar_id, key, ledger, job)

    def fetch_named(collar: str) -> None:
        fetch(int(collar), secret_of(source.key_env[collar], f"key_env.{collar}"))

    def fetch_filed(key_file: Path) -> None:
        fetch(*_read_key_file(key_file))

    key_files = _find_key_files(job.site_folder / source.key_files) if source.key_files else []
    named: Tasks = {f"collar {each}": partial(fetch_named, each) for each in source.key_env}
    return named | {str(each): partial(fetch_filed, each) for each in key_files}


def _find_key_files(path: Path) -> list[Path]:
    found = [path] if path.is_file() else [each for each in path.rglob("*") if each.suffix.lower() == ".keyx"]
    if not found:
        raise RemoteFailure(f"key_files: {path} holds no .keyx file")
    return sorted(found)


def _read_key_file(path: Path) -> tuple[int, str]:
    """The collar's id and its key."""
    try:
        root = ElementTree.parse(path).getroot()
        collar_id, key = int(next(root.iter("collar")).attrib["ID"]), next(root.iter("key")).text or ""
    except (ElementTree.ParseError, StopIteration, LookupError, ValueError):
        key = ""
    if not key.strip():
        raise RemoteFailure("it is not a Vectronic key file, with a collar's ID and its key")
    return collar_id, key.strip()


def _fetch_positions(source: VectronicSource, collar_id: int, key: str, ledger: Ledger, job: Job) -> None:
    cursor = VendorCursor.resumed(ledger.cursor(), source.recheck_every, time.time())
    query: dict[str, str | int] = {"collarkey": key}
    if cursor.position:
        query["gt-id"] = cursor.position
    with httpx.Client() as client:
        url = f"{source.url.rstrip('/')}/v2/collar/{collar_id}/gps"
        download(client, url, query, ledger.download, job.stopping, _CAUSES)

    def write_new(path: Path, is_new: IsNew) -> tuple[bool, str]:
        names = dict.fromkeys(name for position in _positions(ledger.download) for name in position)
        any_new, last_id = False, cursor.position
        with path.open("w", encoding="utf-8", newline="") as out:
            writer = csv.DictWriter(out, names)
            writer.writeheader()
            for position in _positions(ledger.download):
                last_id = max(last_id, position["idposition"])
                if is_new(b"%d" % position["idposition"]):
                    writer.writerow(position)
                    any_new = True
        return any_new, cursor.stored_at(last_id)

    ledger.take(f"vectronic-{collar_id}.csv", write_new)


def _positions(reply: Path) -> Iterator[dict[str, Any]]:
    """One at a time, since a collar's whole history comes as one list. Names are in lower case."""
    if not reply.stat().st_size:
        return
    with reply.open("rb") as file:
        # It is unmapped when the last record that points into it is dropped.
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        for text in msgspec.json.decode(mapped, type=list[msgspec.Raw] | None) or []:
            position = {name.lower(): value for name, value in _decode_position(text).items()}
            if not isinstance(position.get("idposition"), int):
                raise RemoteFailure("a position in the reply has no idPosition")
            yield position
    except (msgspec.DecodeError, RecursionError):
        raise RemoteFailure("the reply is not a whole JSON list of positions") from None
