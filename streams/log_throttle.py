"""Keeps a library that complains at every retry from filling the disk."""

import logging
import math

QUIET_S = 60.0


class _OnceInAWhile(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._shown_at_s: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.created - self._shown_at_s.get(place, -math.inf) < QUIET_S:
            return False
        self._shown_at_s[place] = record.created
        return True


def throttle_logs(package: str) -> None:
    """Each line of an imported package may log once a minute."""
    once_in_a_while = _OnceInAWhile()
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] == package:
            logging.getLogger(name).addFilter(once_in_a_while)
