"""Stretches of time in which somebody saw what an animal was doing, kept in the data directory for training."""

import contextlib
import re
import time

import msgspec

from herdstream.models.units import DAY_US, SECOND_US
from herdstream.records.checks import check_id
from herdstream.records.errors import InputError
from herdstream.records.storage.commits import FORMAT
from herdstream.records.storage.files import unique_name
from herdstream.records.storage.store import Store

FOLDER = "labels"
MAX_ACTIVITY_CHARACTERS = 60
MIN_LABEL_US = 3 * SECOND_US
MAX_LABEL_US = DAY_US
_YEAR_2200_US = 7_258_118_400 * SECOND_US
_ID = re.compile("[0-9a-f]{32}")


class Label(msgspec.Struct, frozen=True):
    id: str
    animal_id: str
    start_us: int
    end_us: int  # Not included.
    activity: str
    created_us: int
    format: int = FORMAT


def add_label(store: Store, animal_id: str, start_us: int, end_us: int, activity: str) -> str:
    """Keep a label and return its id. Where it overlaps an earlier one, training takes it for a correction."""
    check_id(animal_id, "animal_id")
    activity = " ".join(activity.split())
    if not 0 < len(activity) <= MAX_ACTIVITY_CHARACTERS or not activity.isprintable():
        raise InputError(f"activity: give a name of 1 to {MAX_ACTIVITY_CHARACTERS} printable characters")
    if not (0 <= start_us < _YEAR_2200_US and 0 <= end_us < _YEAR_2200_US):
        raise InputError("a label's start and end must lie between 1970 and 2200")
    if not MIN_LABEL_US <= end_us - start_us <= MAX_LABEL_US:
        raise InputError("a label must end from 3 s to 24 hours after its start")
    label = Label(unique_name(), animal_id, int(start_us), int(end_us), activity, time.time_ns() // 1000)
    store.blobs.create(_path(label.id), msgspec.json.encode(label))
    return label.id


def read_labels(store: Store) -> list[Label]:
    """Every label, in the order in which they were added."""
    labels = []
    for path in store.blobs.modified_s(FOLDER):
        if path.endswith(".json"):
            with contextlib.suppress(FileNotFoundError):  # Removed since it was listed.
                labels.append(store.read(path, Label))
    return sorted(labels, key=lambda label: (label.created_us, label.id))


def remove_label(store: Store, label_id: str) -> bool:
    """Returns whether there was such a label."""
    if not _ID.fullmatch(label_id) or not store.blobs.exists(_path(label_id)):
        return False
    store.blobs.delete(_path(label_id))
    return True


def _path(label_id: str) -> str:
    return f"{FOLDER}/{label_id}.json"
