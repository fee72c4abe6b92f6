"""The demo's screen."""

import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain

import numpy as np
from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from herdstream.cli.console import progress_bars
from herdstream.models.geodesy import around_centre_m
from herdstream.offline.demo import STEP_S, HerdState, Row, play_demo

MAP_COLUMNS, MAP_ROWS = 30, 16
SYMBOLS = {"resting": ("o", "blue"), "active": ("*", "green"), "travelling": (">", "yellow")}
MODELS = {"UU": "independent", "CU": "shared drift", "UC": "shared steps", "CC": "shared drift and steps"}


def show_demo(animals: int, speed: int, seconds: float | None, seed: int) -> None:
    with progress_bars(transient=True) as on_progress:
        states = play_demo(animals, seed, on_progress)
        first = next(states)
    started_s = time.monotonic()
    with suppress(KeyboardInterrupt), Live(auto_refresh=False) as live:
        for step, state in enumerate(chain([first], states), 1):
            live.update(_screen(state, speed), refresh=True)
            if not live.console.is_terminal:
                live.console.print(live.renderable)
            if seconds is not None and step * STEP_S / speed > seconds:
                break
            time.sleep(max(started_s + step * STEP_S / speed - time.monotonic(), 0))
        if not live.console.is_terminal:
            live.update("")


def _screen(state: HerdState, speed: int) -> RenderableType:
    clock = datetime.fromtimestamp(state.clock_us / 1e6, UTC)
    columns = Table.grid(padding=(0, 1))
    columns.add_row(_map(state), _figures(state))
    title = Text(f"Simulated farm, {clock:%d %b %H:%M} UTC, at {speed}× real time. Ctrl-C ends it.", "bold")
    return Group(title, columns)


def _map(state: HerdState) -> Panel:
    fixes, activity = state.latest["fixes"], state.latest["activity"]
    positions = np.array([(row["lon"], row["lat"]) for row in fixes.values()])
    xy_m = around_centre_m(positions, planar=False)
    width_m = 50 * np.ceil(2.1 * np.abs(xy_m).max() / 50)
    cells = [[Text(" ")] * MAP_COLUMNS for _ in range(MAP_ROWS)]
    for animal_id, (east, north) in zip(fixes, xy_m / width_m, strict=True):
        symbol = Text(*SYMBOLS[activity[animal_id]["activity"]])
        cells[int((0.5 - north) * MAP_ROWS)][int((0.5 + east) * MAP_COLUMNS)] = symbol
    drawing = Text("\n").join(Text().join(row) for row in cells)
    return Panel(drawing, title=state.herd_id, subtitle=f"{width_m:.0f} m across", padding=0, expand=False)


def _figures(state: HerdState) -> Table:
    table = Table.grid(padding=(0, 1))
    counts = Counter(row["activity"] for row in state.latest["activity"].values())
    for name, (symbol, colour) in SYMBOLS.items():
        table.add_row(Text(f"{symbol} {name}", colour), f"{counts[name]} animals")
    herd = state.latest["herd"][""]
    table.add_row(Text("Herd", "bold"))
    table.add_row("speed, spread", f"{_number(herd['speed_m_s'])} m/s, {herd['spread_m']:.0f} m")
    for name in ("polarisation", "elongation", "tilt", "directedness"):
        table.add_row(name, _number(herd[name]))
    correlation = state.latest["correlation"][""]
    table.add_row(Text("Correlation", "bold"), MODELS[correlation["model"]])
    table.add_row("step", f"{correlation['step_s']} s")
    for name in ("drift", "diffusion", "total"):
        table.add_row(name, _interval(correlation, name, f"{name}_"))
    table.add_row(Text("This hour", "bold"), "estimate (95% interval)")
    for variable, row in state.latest["environment"].items():
        estimate = (
            f"{_interval(row, 'estimate', '')} {row['model']}" if row["estimate"] is not None else row["note"]
        )
        table.add_row(variable, estimate)
    return table


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:.{0 if abs(value) >= 100 else 2}f}"


def _interval(row: Row, name: str, prefix: str) -> str:
    return f"{_number(row[name])} ({_number(row[prefix + 'low'])} to {_number(row[prefix + 'high'])})"
