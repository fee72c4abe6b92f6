"""Importing a file that the service has received or fetched, and so holds in a folder of its own."""

import errno
import os
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from herdstream.models.units import END_US
from herdstream.records.errors import InputError
from herdstream.records.messages import DEAD_LETTER_BYTES
from herdstream.records.reading.options import ReadOptions
from herdstream.records.storage.store import Store
from herdstream.records.wording import iso_time
from herdstream.streams.history.importing import Imported, import_sources
from herdstream.streams.intake.confinement import Herds
from herdstream.streams.intake.ingest import Ingest

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.EMFILE)


class Stopped(Exception):
    """The work is no longer wanted."""


def check_running(stopping: threading.Event) -> None:
    if stopping.is_set():
        raise Stopped


def import_file(
    store: Store, path: Path, options: ReadOptions, stopping: threading.Event, allowed: Herds = None
) -> Imported:
    """Notes and errors name the file alone, with none of the server's paths."""

    def without_paths(text: str) -> str:
        return text.replace(f"{path.parent}{os.sep}", "")

    # The site may have been reloaded while the file arrived, and its older roster must not be stored again.
    options = replace(options, site=msgspec.structs.replace(options.site, roster=None))
    try:
        return import_sources(
            store, [path], options, lambda *_: check_running(stopping), allowed, reword=without_paths
        )
    except InputError as error:
        _raise_disk_fault_behind(error)
        raise InputError(without_paths(str(error))) from None


def _raise_disk_fault_behind(error: BaseException | None) -> None:
    """A reader that unpacks to a full disk blames the file, which its sender would then not send again."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
            raise OSError(error.errno, error.strerror) from None
        error = error.__context__


def describe_import(imported: Imported) -> dict[str, Any]:
    timed = [span for span in imported.spans if not span.is_empty and span.start_us < END_US]
    return {
        "format": imported.formats[0],
        "herds": sorted({span.herd_id for span in imported.spans}),
        "first_time": iso_time(min(span.start_us for span in timed)) if timed else None,
        "last_time": iso_time(max(span.end_us for span in timed) - 1) if timed else None,
        "notes": imported.notes,
    }


def report_bad_file(ingest: Ingest, reason: str, path: Path) -> None:
    with path.open("rb") as file:
        ingest.dead_letter(reason, file.read(DEAD_LETTER_BYTES))
