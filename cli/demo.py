"""The command that shows a simulated farm."""

from typing import Annotated

from typer import Option

from herdstream.cli.options import Seed


def command(
    animals: Annotated[int, Option(min=3, max=500)] = 24,
    speed: Annotated[int, Option(min=1, max=3600, help="A multiple of real time.")] = 60,
    seconds: Annotated[float | None, Option(min=0, help="Stop after this long, not at Ctrl-C.")] = None,
    seed: Seed = 0,
) -> None:
    """Watch a simulated farm, live."""
    from herdstream.cli.demo_view import show_demo

    show_demo(animals, speed, seconds, seed)
