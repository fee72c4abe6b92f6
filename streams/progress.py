"""How long jobs tell their callers how far they are."""

from collections.abc import Callable

# Takes the name of a stage and the share of it that is done.
OnProgress = Callable[[str, float], None]


def no_progress(stage: str, share: float) -> None:
    pass


class RowProgress:
    """Turns counts of rows into shares of a stage."""

    def __init__(self, on_progress: OnProgress, stage: str, rows: int) -> None:
        self._on_progress, self._stage, self._rows = on_progress, stage, max(rows, 1)
        self._done = 0
        on_progress(stage, 0.0)

    def add(self, rows: int) -> None:
        self._done += rows
        self._on_progress(self._stage, min(self._done / self._rows, 1.0))
