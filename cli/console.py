"""Standard error: logs and progress bars."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from herdstream.streams.progress import OnProgress


class _CurrentStderr(logging.Handler):
    """A progress bar replaces sys.stderr while it runs, so that lines appear above it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def start_logging(*, with_times: bool = False) -> None:
    layout = "%(asctime)s %(levelname)s %(message)s" if with_times else "%(message)s"
    logging.basicConfig(level=logging.WARNING, format=layout, handlers=[_CurrentStderr()], force=True)
    logging.getLogger("herdstream").setLevel(logging.INFO)
    # Its errors come back to us as exceptions, and it would repeat them for every retry.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    # Faust warns of every timer that a long batch delays.
    for name in ("faust", "mode", "aiokafka"):
        logging.getLogger(name).setLevel(logging.ERROR)


@contextmanager
def progress_bars(*, transient: bool = False) -> Iterator[OnProgress]:
    """A bar for each stage. Away from a terminal, they are printed once, at the end."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    with Progress(console=Console(stderr=True), redirect_stdout=False, transient=transient) as bars:
        tasks: dict[str, TaskID] = {}

        def on_progress(stage: str, share: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1.0)
            bars.update(tasks[stage], completed=share)

        yield on_progress
