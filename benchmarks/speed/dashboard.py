"""The dashboard.

The engine processes one simulated day of 50 cows. Its results are then copied to more animals and days, with
noise in every column that pages read.
"""

import time

import numpy as np
import pyarrow as pa

import herdstream
from benchmarks.harness import note, peak_mb, row, sized, table, wall_s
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
from support.browser import chromium, visit
from support.web import serving

COWS = 50
TABLES = ("fixes", "readings", "hourly", "herd", "herd_hourly", "correlation", "environment")
ANIMAL = "herd=simulated-0&animal=simulated-cow-7"
PAGES = {
    "Models, which reads no results": "models",
    "Map": "map",
    "Herd, 2 days": "herd",
    "Herd, a month": "herd?days=30",
    "Animals": "animals",
    "An animal, 2 days": f"animal?{ANIMAL}",
    "An animal, a month": f"animal?{ANIMAL}&days=30",
    "Incidents": "incidents",
    "Data health": "health",
}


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


def build(data, seed, animals, herds, days):
    """Files of four hours, about as compaction leaves those of `hourly`, and of one hour on the last day."""
    day, start_us, roster = seed
    store, random, size = Store(data), np.random.default_rng(0), animals // herds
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
    """From asking for the page to the painting of all its data: seconds, those of the service's CPU, and kB."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.add_cookies([{"name": COOKIE, "value": web.admin, "url": web.url}])
        page = context.new_page()
        started_s, started_cpu_s = time.perf_counter(), time.process_time()
        visit(page, f"{web.url}/#/{name}")
        page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
        spent_s = time.perf_counter() - started_s, time.process_time() - started_cpu_s
        assert not page.get_by_text("cannot be shown").count(), page.inner_text("main")
        size = page.evaluate(
            "performance.getEntries().reduce((sum, each) => sum + (each.transferSize ?? 0), 0)"
        )
    return *spent_s, size / 1000


def wait_for_reading_ahead():
    time.sleep(READ_AHEAD_AFTER_S)
    cpu_s = -1
    while time.process_time() - cpu_s > 0.05:
        cpu_s = time.process_time()
        time.sleep(1)


def time_pages(folder, sizes, herds):
    seed = one_day(folder)
    table(
        "Animals",
        "Page",
        "Seconds",
        "The service's CPU s",
        "kB sent",
        "Seconds, just after the service's start",
    )
    with chromium() as browser:
        for animals in sizes:
            build(data := folder / f"data{animals}", seed, animals, herds, sized(30, smoke=1))
            with serving(data) as web:
                load(browser, web, "models")
                wait_for_reading_ahead()
                loads = {title: load(browser, web, name) for title, name in PAGES.items()}
                route = "/v1/export/fixes?animal=simulated-cow-7"
                export_s = wall_s(lambda: web.ask("GET", route, web.admin).raise_for_status())
            for title, name in PAGES.items():
                cold_s = None
                if animals == sizes[-1]:
                    with serving(data) as web:
                        cold_s = load(browser, web, name)[0]
                row(animals, title, *loads[title], cold_s)
            row(animals, "`GET /v1/export/fixes`, for one animal", export_s, None, None, None)
    note(f"The process that built these data and served them peaked at {peak_mb():,.0f} MB.")


def pages(folder):
    """Single loads in Chromium with nothing cached, for one simulated herd with 30 days of results and a fix
    every 10 minutes. The Models page is the baseline.
    """
    time_pages(folder, sized((500, 5000), smoke=(50,)), herds=1)


def many_herds(folder):
    """The same, with the animals in herds of 100."""
    animals = sized(5000, smoke=200)
    time_pages(folder, [animals], herds=animals // 100)


PARTS = (pages,)
LONG_PARTS = (many_herds,)
