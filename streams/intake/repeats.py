"""Recognises a frame that is sent again because the answer to it was lost."""

import hashlib
from dataclasses import dataclass, field

from herdstream.models.units import HOUR_US
from herdstream.records.messages import Frame

# A frame is known again until this many others have followed it or this long has passed, and up to twice that.
REMEMBERED_FRAMES = 25_000
REMEMBERED_US = HOUR_US
FINGERPRINT_BYTES = 16


def fingerprint(frame: Frame) -> bytes:
    """Stands for all of a frame but its time of arrival."""
    sizes = [(kind, len(data)) for kind, data in frame.tables.items()]
    heading = (frame.herd_id, frame.played_until_us, frame.last, frame.copy, sizes)
    digest = hashlib.sha256(ascii(heading).encode())
    for data in frame.tables.values():
        digest.update(data)
    return digest.digest()[:FINGERPRINT_BYTES]


@dataclass
class RecentFrames:
    """Fingerprints, forgotten by the log's clock, so that reading the log again drops the same frames."""

    newer: set[bytes] = field(default_factory=set)
    older: set[bytes] = field(default_factory=set)
    newer_since_us: int = 0

    def __contains__(self, fingerprint: bytes) -> bool:
        return fingerprint in self.newer or fingerprint in self.older

    def add(self, fingerprint: bytes, clock_us: int) -> None:
        if len(self.newer) >= REMEMBERED_FRAMES or clock_us - self.newer_since_us >= REMEMBERED_US:
            self.newer, self.older, self.newer_since_us = set(), self.newer, clock_us
        self.newer.add(fingerprint)
