"""The command that shows a simulated farm."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from herdstream.cli.console import progress_bars, start_logging
from herdstream.cli.options import Seed


def command(
    animals: Annotated[int, Option(min=3, max=500, help="The size of the herd.")] = 24,
    speed: Annotated[int, Option(min=1, max=3600, help="A multiple of real time.")] = 60,
    seconds: Annotated[float | None, Option(min=0, help="Stop after this long, not at Ctrl-C.")] = None,
    seed: Seed = 0,
    port: Annotated[int, Option(min=0, max=65535, help="The default is any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the dashboard, when run from a terminal.")] = True,
) -> None:
    """Watch a simulated farm in the dashboard, live."""
    from herdstream.offline.demo import LIVE_FROM, play_history, play_on, serving_demo

    start_logging()
    with suppress(KeyboardInterrupt), serving_demo(animals, seed, port) as demo:
        print(f"Sign in: {demo.sign_in_link}", flush=True)
        if browser:
            _open(demo.sign_in_link)
        with progress_bars(transient=True) as on_progress:
            deliveries = play_history(demo, on_progress)
        print(
            f"Simulated farm, from {LIVE_FROM:%d %b %H:%M} UTC, at {speed}× real time. Ctrl-C ends it.",
            flush=True,
        )
        for title in play_on(demo, deliveries, speed, seconds):
            print(f"Incident: {title}", flush=True)


def _open(link: str) -> None:
    import os
    import sys
    import threading
    import webbrowser

    # With no display, Linux would start a text browser in this terminal.
    has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    if has_display and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
