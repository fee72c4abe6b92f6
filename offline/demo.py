"""The demo: a simulated dairy farm, played into the real service."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx

from herdstream.models.units import SECOND_US
from herdstream.offline.problems import Delivery, Placed, Simulation, Trial, write_site
from herdstream.records import arrays, messages
from herdstream.records.errors import HerdstreamError
from herdstream.records.reading.options import read_options
from herdstream.records.storage.store import Store
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.log.interface import now_us
from herdstream.streams.progress import OnProgress
from herdstream.streams.service import running_service
from herdstream.streams.web.grants import Grant
from herdstream.streams.web.tokens import Tokens

# The herd gets up to graze soon after this, and is fetched for milking three hours later.
LIVE_FROM = datetime(2024, 6, 10, 11, 40, tzinfo=UTC)
DAYS = 365
# The past is played at once. A large herd gets less of it, so that the wait stays the same.
HISTORY_ANIMAL_DAYS, HISTORY_DAYS = 110, (0.25, 4.5)
STEP_S = 60
HISTORY_STEPS_AT_ONCE = 12 * 60
SHORTEST_PAUSE_S = 0.5
# Every row arrives within this, so a played clock that is so far behind has none still to come.
LONGEST_JOURNEY_US = 30 * SECOND_US
# The pages' charts and the inbox read the store, which a steady feed would reach only once a minute.
STORE_EVERY_S = 5.0
# By the hours after the live start at which they begin. The rules are not told of them.
PROBLEMS = (
    (-15, "separated"),
    (0.1, "outside"),
    (8, "forbidden"),
    (22, "fallen"),
    (34, "silent"),
    (46, "split"),
)


class Demo(NamedTuple):
    sign_in_link: str
    client: httpx.Client
    ingest: Ingest
    simulation: Simulation


def demo_farm(animals: int, seed: int) -> Simulation:
    history_h = round(24 * min(max(HISTORY_ANIMAL_DAYS / animals, HISTORY_DAYS[0]), HISTORY_DAYS[1]))
    placed = [
        Placed(problem, LIVE_FROM + timedelta(hours=hours))
        for hours, problem in PROBLEMS[:animals]
        if hours > -history_h
    ]
    trial = Trial(
        animals=animals,
        days=DAYS,
        seed=seed,
        start=LIVE_FROM - timedelta(hours=history_h),
        problems="none",
        placed=placed,
        fix_interval_s=STEP_S,
        acceleration_hz=16,
        burst_interval_s=300,
        measurement_interval_s=3 * 3600,
    )
    return Simulation(trial)


@contextmanager
def serving_demo(animals: int, seed: int, port: int) -> Iterator[Demo]:
    """The service on loopback, with a folder that goes when it stops. Its site names nobody to notify."""
    simulation = demo_farm(animals, seed)
    with ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory(prefix="herdstream-demo-")))
        site = write_site(simulation, folder)
        site.write_text(f'{site.read_text()}\n[dashboard]\nname = "Simulated farm"\n')
        store = Store(folder / "data")
        token = Tokens(store).create(Grant("demo", "admin"))
        # Kernels compile as the first data need them, while the page is already up.
        service = running.enter_context(
            running_service(store, read_options({"site": site}), "127.0.0.1", port, None, 0, warm=False)
        )
        web = threading.Thread(target=service.server.run, args=[[service.listener]], name="web")
        web.start()
        running.callback(web.join)
        running.callback(setattr, service.server, "should_exit", True)
        headers = {"Authorization": f"Bearer {token}"}
        client = running.enter_context(
            httpx.Client(base_url=service.url, headers=headers, timeout=60, trust_env=False)
        )
        yield Demo(f"{service.url}/signin?token={token}", client, service.ingest, simulation)


def play_history(demo: Demo, on_progress: OnProgress) -> Iterator[Delivery]:
    """Returns what is still to come."""
    deliveries = demo.simulation.deliveries(STEP_S)
    steps = (LIVE_FROM - demo.simulation.trial.start) // timedelta(seconds=STEP_S)
    for done in range(0, steps, HISTORY_STEPS_AT_ONCE):
        on_progress("Playing the farm's past", done / steps)
        _send(demo.ingest, list(islice(deliveries, min(HISTORY_STEPS_AT_ONCE, steps - done))))
        _store(demo.ingest)
    return deliveries


def play_on(demo: Demo, deliveries: Iterator[Delivery], speed: int, seconds: float | None) -> Iterator[str]:
    """Play at a multiple of real time, or as fast as the engine can. Gives each new incident's title."""
    steps_at_once = max(1, round(speed * SHORTEST_PAUSE_S / STEP_S))
    stored_s = due_s = time.monotonic()
    told = set()
    end_s = float("inf") if seconds is None else due_s + seconds
    while time.monotonic() < end_s and (arrived := list(islice(deliveries, steps_at_once))):
        _send(demo.ingest, arrived)
        if time.monotonic() - stored_s >= STORE_EVERY_S:
            _store(demo.ingest)
            stored_s = time.monotonic()
        if time.monotonic() - stored_s < 2:
            for incident in demo.client.get("/v1/incidents?state=open").json()["incidents"]:
                if incident["id"] not in told:
                    told.add(incident["id"])
                    yield incident["title"]
        due_s = max(due_s + steps_at_once * STEP_S / speed, time.monotonic() - 1)
        time.sleep(max(min(due_s, end_s) - time.monotonic(), 0))


def _send(ingest: Ingest, arrived: Sequence[Delivery]) -> None:
    """As a played herd, which brings its own clock and notifies nobody."""
    observations = {
        kind: arrays.join(
            [each.observations[kind] for each in arrived if kind in each.observations]
        ).drop_columns("received_at")
        for kind in {kind for each in arrived for kind in each.observations}
    }
    for herd_id, tables in arrays.by_herd(observations).items():
        for frame in messages.pack(herd_id, tables, now_us(), arrived[-1].clock_us - LONGEST_JOURNEY_US):
            ingest.frame(frame)


def _store(ingest: Ingest) -> None:
    while not (reply := ingest.flush(timeout_s=5.0))["stored"]:
        if reply["problem"]:
            raise HerdstreamError(reply["problem"])
