"""How long each page of the dashboard takes to load in Chromium, with 5,000 animals and a month of results.

The engine processes one simulated day of 50 cows: a fix and a burst every 10 minutes, and hourly readings.
Its results are then copied to more animals and days, with noise in every column that pages read. Each page
is loaded twice by a browser with nothing cached: from a service that has been running, and from one just started.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

import herdstream
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.offline.problems import Simulation, Trial, write_trial
from herdstream.records import arrays
from herdstream.records.observations import TIME
from herdstream.records.results import result
from herdstream.records.storage.commits import FORMAT, Collar, Commit
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.records.storage.store import Store
from herdstream.streams.dashboard.routes import READ_AHEAD_AFTER_S
from herdstream.streams.dashboard.stored import COLUMNS, SHARE
from herdstream.streams.web.gate import COOKIE

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.browser import chromium, visit
from support.service import COMMAND
from support.web import serving

COWS = 50
TABLES = ("fixes", "readings", "hourly", "herd", "herd_hourly", "correlation", "environment")
ANIMAL = "herd=simulated-0&animal=simulated-cow-7"
PAGES = ("map", "herd", "herd?days=30", "animals", f"animal?{ANIMAL}", f"animal?{ANIMAL}&days=30", "health")


def one_day(folder):
    trial = Trial(animals=COWS, days=1, problems="none", acceleration_hz=8, measurement_interval_s=3600)
    herdstream.process(
        write_trial(Simulation(trial), folder / "cows"), folder / "seed", site=folder / "cows/site.toml"
    )
    snapshot, start_us = Snapshot(Store(folder / "seed")), trial.origin_s * 10**6
    day = {
        name: arrays.join(list(snapshot.results(name, span=Span(start_us, start_us + DAY_US))))
        for name in TABLES
    }
    return day, start_us, snapshot.census.resolver.roster


def copied(name, rows, herd_id, first, copies, random):
    """A day's rows for another herd, in which each cow stands for several animals."""
    columns = {}
    if "animal_id" in rows.column_names:
        rows = rows.take(np.repeat(np.arange(len(rows)), copies))
        cow = arrays.single(rows["animal_id"]).indices.to_numpy()
        names = [f"simulated-cow-{first + number}" for number in range(COWS * copies)]
        columns["animal_id"] = arrays.texts(cow * copies + np.arange(len(rows)) % copies, names)
    for field in rows.schema:
        if pa.types.is_floating(field.type) and (field.name in COLUMNS[name] or field.name.startswith(SHARE)):
            values, noise = rows[field.name].to_numpy(), random.normal(0, 1, len(rows))
            noisy = (
                values + 3e-4 * noise + first * 1e-5
                if field.name in ("lon", "lat")
                else values * (1 + 0.02 * noise)
            )
            columns[field.name] = pa.array(noisy, from_pandas=True).cast(field.type)
    columns["herd_id"] = arrays.same_text(herd_id, len(rows))
    return pa.table({column: columns.get(column, rows[column]) for column in rows.column_names})


def build(folder, animals, herds, days):
    """Files of four hours, about as compaction leaves those of `hourly`, and of one hour on the last day."""
    day, start_us, roster = one_day(folder)
    store, random, size = Store(folder / "data"), np.random.default_rng(0), animals // herds
    tables = {
        (name, f"simulated-{herd}"): copied(
            name, rows, f"simulated-{herd}", herd * size, size // COWS, random
        )
        for herd in range(herds)
        for name, rows in day.items()
    }
    collars = {
        f"simulated-{herd}": [
            Collar(f"simulated-{herd}", f"simulated-cow-{herd * size + each}", None, "cattle")
            for each in range(size)
        ]
        for herd in range(herds)
    }
    store.append(Commit(FORMAT, roster=roster, collars=collars), 0)
    for number in range(days):
        step_us = HOUR_US if number == days - 1 else 4 * HOUR_US
        for from_us in range(start_us, start_us + DAY_US, step_us):
            draft = Draft(store)
            for (name, herd_id), rows in tables.items():
                first, end = np.searchsorted(time_us := arrays.times_us(rows), [from_us, from_us + step_us])
                shifted = pa.array(time_us[first:end] + number * DAY_US, TIME)
                if len(shifted):
                    draft.add(
                        result(name),
                        herd_id,
                        rows[first:end].set_column(rows.column_names.index("time"), "time", shifted),
                    )
            draft.commit(Commit(FORMAT), 0)


def load(browser, web, name):
    """From asking for the page to the painting of all its data."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.add_cookies([{"name": COOKIE, "value": web.admin, "url": web.url}])
        page = context.new_page()
        tools = context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        started_s, cpu_s = time.perf_counter(), time.process_time()
        visit(page, f"{web.url}/#/{name}")
        page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
        found = {"s": time.perf_counter() - started_s, "service_s": time.process_time() - cpu_s}
        metrics = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
        assert not page.get_by_text("cannot be shown").count(), page.inner_text("main")
        size = page.evaluate(
            "performance.getEntries().reduce((sum, each) => sum + (each.transferSize ?? 0), 0)"
        )
    return found | {"page_s": metrics["TaskDuration"], "kb": size / 1000}


def wait_for_reading_ahead():
    time.sleep(READ_AHEAD_AFTER_S)
    cpu_s = -1
    while time.process_time() - cpu_s > 0.05:
        cpu_s = time.process_time()
        time.sleep(1)


def measure(data):
    print("| Page | Load, s | CPU s: service | CPU s: page | kB | Load after a start, s | CPU s: service |")
    print("|---|---|---|---|---|---|---|")
    with chromium() as browser:
        with serving(data) as web:
            load(browser, web, "models")
            wait_for_reading_ahead()
            loads = {name: load(browser, web, name) for name in PAGES}
        for name, usual in loads.items():
            with serving(data) as web:
                cold = load(browser, web, name)
            cells = [f"{usual[key]:.2f}" for key in ("s", "service_s", "page_s")]
            cells += [f"{usual['kb']:.0f}", f"{cold['s']:.2f}", f"{cold['service_s']:.2f}"]
            print("|", " | ".join([name.replace(f"{ANIMAL}&", "").replace(f"?{ANIMAL}", ""), *cells]), "|")


def time_demo(folder):
    """As after `make install`, which compiles the engine's kernels but not the simulator's or all the rules'."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    compiling = "from herdstream.streams.engine.warm_up import warm_up; warm_up()"
    subprocess.run([sys.executable, "-c", compiling], env=environment, check=True)
    started_s = time.perf_counter()
    with subprocess.Popen([*COMMAND, "demo"], env=environment, stdout=subprocess.PIPE, text=True) as demo:
        for line in demo.stdout:
            cpu_s = sum(psutil.Process(demo.pid).cpu_times()[:2])
            print(
                f"{time.perf_counter() - started_s:5.1f} s, {cpu_s:5.1f} of CPU: {line.split('?')[0].strip()}"
            )
            if "outside" in line:
                demo.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--animals", type=int, default=5000)
    parser.add_argument("--herds", type=int, default=1, help=f"Each has a multiple of {COWS} animals.")
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument(
        "--keep", type=Path, help="Build the data in this folder, or use those that are there."
    )
    parser.add_argument("--demo", action="store_true", help="Time the start of the demo instead.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        if options.demo:
            time_demo(folder)
        else:
            if not (folder / "data").exists():
                build(folder, options.animals, options.herds, options.days)
            measure(folder / "data")
