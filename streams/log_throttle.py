"""Keeps a library that complains at every retry from filling the disk."""

import logging
import math
from collections.abc import Callable

QUIET_S = 60.0


class OnceInAWhile(logging.Filter):
    """Each line of code may log once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_at_s: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.created - self._shown_at_s.get(place, -math.inf) < QUIET_S:
            return False
        self._shown_at_s[place] = record.created
        return True


def filter_logs(package: str, shows: logging.Filter | Callable[[logging.LogRecord], bool]) -> None:
    """For every logger of an imported package: a filter on its root alone would not see their records."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] == package:
            logging.getLogger(name).addFilter(shows)
