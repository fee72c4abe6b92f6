"""Made release-0.2.0.zip, which holds what format-1.zip lacks. Never remake it.

It runs on that release's code, with its tests/ on the path: python make_release_sample.py OUT.zip

All data are simulated. `data/` has a published version of each kind of model, a label, the caches that files
leave, and a live herd whose checkpoint, alert and incident are of a cow that lies still. `next/` has what came
afterwards, `before/` the tables as stored, and `after/` the rows that the release added on being given `next/`.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import herdstream
from herdstream.offline.jobs.publishing import job_of
from herdstream.records import messages
from herdstream.records.labels import add_label
from herdstream.records.registry import Registry
from herdstream.records.snapshot import Snapshot
from herdstream.records.store import Store
from support.incidents import SECRET, Farm, Receiver, webhook
from support.mock_http import mock_server
from support.partitions import consume, frames
from support.tables import START_US, at, shaking

LIVE, FILED = "simulated-live", "simulated-files"
SITE = "[alerts]\nimmobile_hours = 2\n"
TABLES = ("alerts", "activity", "environment", "steps", "clusters", "jsmm")
HOUR_S = 3600


def biomass(hour):
    return 3000 - 1500 * (hour % 24) / 24


def grazing(herd_id, animals, first_hour, hours, seed):
    """A fix every 20 minutes about one of two centres, with longer steps as the grass runs out."""
    hour = first_hour + np.arange(3 * hours) / 3
    noise = np.random.default_rng(seed).normal(size=(animals, len(hour), 2)) * 2e5 / biomass(hour)[:, None]
    xy_m = lfilter([1], [1, -0.5], noise, axis=1) + np.outer(np.arange(animals) % 2, [600, 0])[:, None]
    return pd.DataFrame(
        {
            "animal_id": np.repeat([f"{herd_id[10:]}-{each}" for each in range(animals)], len(hour)),
            "herd_id": herd_id,
            "species": "Bos taurus",
            "time": np.tile(at(hour * HOUR_S), animals),
            "lon": (36 + xy_m[..., 0].ravel() / 111_320).round(6),
            "lat": (xy_m[..., 1].ravel() / 110_574).round(6),
        }
    )


def measured(herd_id, hours):
    value = biomass(hours) + np.random.default_rng(len(hours)).normal(0, 50, len(hours)).round()
    return pd.DataFrame(
        {"herd_id": herd_id, "time": at(hours * HOUR_S + 1800), "variable": "biomass", "value": value}
    )


def bursts(animal_id, first_s):
    seconds = np.arange(0, 60, 0.1)
    return shaking(animal_id, first_s + seconds, np.where(seconds < 30, 2, 0.02)).assign(
        activity=np.where(seconds < 30, "grazing", "resting"), herd_id=LIVE
    )


def publish_models(data):
    fixes = grazing("simulated-study", 4, -2000, 72, 1)
    # format-1.zip has the default classifier, which alone is half a megabyte.
    herdstream.fit_activity([bursts(name, 0) for name in "ab"], data, model="forest", publish=True)
    readings = measured("simulated-study", np.arange(-2000, -1928, 3))
    herdstream.fit_environment([fixes, readings], data, publish=True)
    few = fixes[fixes["time"] < at([-1984 * HOUR_S])[0]]
    herdstream.fit_steps(few, data, alternatives=5, jobs=1, publish=True)
    for grid_m in (500, 300):
        fit = herdstream.fit_clusters(fixes, data, grid=grid_m, chains=2, sweeps=40)
        herdstream.publish_model(fit["version"], data, even_if_worse=True)
    herdstream.fit_jsmm(few, data, chains=2, max_rhat=1.1, min_ess=50, publish=True)


def mean_losses(registry):
    """Of each version on its own held-out cases, as the gate on publishing would work them out."""
    return {
        name: np.nanmean(job_of(kind).held_out_loss(registry.load(name), registry.held_out(name))).item()
        for kind in registry.active()
        for name in registry.versions(kind)
    }


def live_log(data, fixes, hours):
    """Each hour's frames and its tick."""
    store, log = Store(data), []
    models, roster = Registry(store).active(), Snapshot(store).census.roster_number
    for hour in hours:
        clock_us = START_US + (hour + 1) * HOUR_S * 10**6
        start, end = at([hour * HOUR_S, (hour + 1) * HOUR_S])
        log += frames(fixes[(fixes["time"] >= start) & (fixes["time"] < end)], clock_us, LIVE)
        if hour % 8 == 1:
            log += frames(bursts("live-1", hour * HOUR_S).drop(columns="activity"), clock_us, LIVE)
            log += frames(measured(LIVE, np.array([hour])), clock_us, LIVE)
        log.append(messages.encode(messages.Tick(clock_us=clock_us, models=models, roster_number=roster)))
    return log


def export(data, folder, but=None):
    folder.mkdir()
    tables = {name: herdstream.export(name, data) for name in TABLES}
    for name, table in tables.items():
        old = set(but[name].to_csv(index=False).splitlines()[1:]) if but else ()
        lines = [line for line in table.to_csv(index=False).splitlines() if line not in old]
        (folder / f"{name}.csv").write_text("\n".join(lines))
    return tables


def make(sample):
    data = Path("data")
    publish_models(data)
    (sample / "losses.json").write_text(json.dumps(mean_losses(Registry(Store(data)))))
    Path("site.toml").write_text(SITE)
    add_label(Store(data), "live-1", START_US + HOUR_S * 10**6, START_US + 3630 * 10**6, "grazing")
    # Three weeks apart, so that the estimates' state is worth keeping.
    filed = [grazing(FILED, 2, -700, 4, 2), grazing(FILED, 2, -100, 8, 3)]
    herdstream.process([*filed, measured(FILED, np.array([-699, -698, -99]))], data, site="site.toml")
    (sample / "next").mkdir()
    grazing(FILED, 2, -92, 3, 4).to_csv(sample / "next" / "fixes.csv", index=False)

    fixes = grazing(LIVE, 4, 0, 14, 5)
    still = (fixes["animal_id"] == "live-0") & fixes["time"].between(*at([3 * HOUR_S, 9 * HOUR_S]))
    fixes.loc[still, ["lon", "lat"]] = 36, 0
    log, later = live_log(data, fixes, range(8)), live_log(data, fixes, range(8, 14))
    for offset, message in enumerate(later, len(log)):
        (sample / "next" / f"{offset}.message").write_bytes(message)

    os.environ["HOOK_SECRET"] = SECRET
    with mock_server(Receiver()) as url:
        farm = Farm(Path(), SITE + webhook(url, more="simulated = true"), START_US)
        consume(data, log)
        farm.wait(8 * 60)
        (incident,) = (each["id"] for each in farm.incidents() if each["problem"] == "down")
        farm.ledger.handle(incident, "acknowledged", "sam", "On my way")
        farm.work()
    details = [farm.read(lambda inbox, each=each: inbox.details(each["id"])) for each in farm.incidents()]
    (sample / "incidents.json").write_text(json.dumps(details))
    before = export(data, sample / "before")
    shutil.copytree(data, sample / "data", ignore=shutil.ignore_patterns("*.lock"))

    consume(data, log + later)
    herdstream.process(sample / "next" / "fixes.csv", data)
    export(data, sample / "after", before)


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        Path("sample").mkdir()
        make(Path("sample"))
        shutil.make_archive(str(out.with_suffix("")), "zip", "sample")
