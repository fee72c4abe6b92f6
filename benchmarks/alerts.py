"""What the alert rules cost, and how they score on simulated farms beside EarthRanger's immobility rule.

python benchmarks/alerts.py                  # the cost, and one small dairy and reserve
python benchmarks/alerts.py --full [NAME…]   # the trials of docs/alerts.md, about 5 minutes in all
"""

import argparse
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from earthranger import DOWN, score_earthranger

from herdstream.models.units import DAY_US, END_US, HOUR_US, SECOND_US
from herdstream.offline.problems import Simulation, Trial, score, write_site
from herdstream.records import arrays
from herdstream.records.identity import Resolver
from herdstream.records.observations import TIME
from herdstream.records.site.settings import load_site
from herdstream.records.storage.checkpoint import dump_state
from herdstream.streams.alerts.watch import Watch
from herdstream.streams.engine.activity_model import LABEL_FREE
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.live.loading import NO_MODELS


class Run(NamedTuple):
    trial: Trial
    seeds: int
    # With this, rows come as they are delivered, to a live engine. Without, they are played in time order.
    tick_s: int | None = None
    kinds: tuple[str, ...] = ("fixes", "readings", "measurements", "samples")


# A fall is found in time within six hours, or within these.
FOUR_FIXES_H = {"lions": 8, "rhinos": 12, "leopards": 16}
FULL = {
    "dairy": Run(Trial("dairy", cases=15), 2),
    "dairy-gps-alone": Run(Trial("dairy", days=21, cases=10, problems=DOWN), 1, kinds=("fixes",)),
    "reserve-gps-alone": Run(Trial("reserve", days=28, cases=4, problems=DOWN), 6, kinds=("fixes",)),
    "dairy-herd": Run(Trial("dairy", 30, days=16, baseline_days=5, problems="split,travel,low_pasture"), 6),
    "dairy-outage": Run(Trial("dairy", 30, days=3.5, baseline_days=2, problems="outage"), 6, 600),
    "dairy-stampede": Run(Trial("dairy", 30, 2, baseline_days=1, problems="stampede", fix_interval_s=5), 6),
    "dairy-acceleration": Run(
        Trial("dairy", 60, 9, baseline_days=3, cases=8, problems=DOWN, acceleration_hz=10), 2
    ),
    "reserve": Run(Trial("reserve", days=42, cases=3), 3, 7200),
    # Only `stampede` reads more than a fix a minute, so this stands for 1 Hz. It has more bad fixes.
    "dairy-fast": Run(Trial("dairy", days=18, baseline_days=8, cases=15, fix_interval_s=60), 1),
}
QUICK = {
    "dairy": Run(Trial("dairy", 60, days=18, baseline_days=8), 1),
    "reserve": Run(Trial("reserve", 30, days=32, baseline_days=8), 1, 14400),
}


def resolver_of(simulation):
    with tempfile.TemporaryDirectory() as folder:
        return Resolver(load_site(write_site(simulation, Path(folder))).roster)


def alerts_of(simulation, run):
    resolver, engines, found, held = resolver_of(simulation), {}, [], defaultdict(list)

    def tick(observations, clock_us):
        for herd_id, own in resolver.route(observations).items():
            engines.setdefault(herd_id, HerdEngine(herd_id)).observe(own, played=not run.tick_s)
        for engine in engines.values():
            for output in engine.ticks(clock_us, LABEL_FREE, resolver, published=NO_MODELS):
                found.append(output.tables().get("alerts"))

    for clock_us, observations in simulation.deliveries(run.tick_s or simulation.block_s):
        observations = {kind: rows for kind, rows in observations.items() if kind in run.kinds}
        if run.tick_s:
            tick(observations, clock_us)
        for kind, rows in {} if run.tick_s else observations.items():
            held[kind].append(rows)
    if held:
        tick({kind: arrays.join(parts) for kind, parts in held.items()}, END_US)
    return pa.concat_tables(filter(None, found)).to_pandas() if any(found) else pd.DataFrame()


def miss(case, alerts):
    """A missed case, with the alerts that were open on its animal or herd meanwhile and may have hidden it."""
    rules = []
    if len(alerts):
        alerts = alerts.drop_duplicates("alert_id", keep="last")
        own = (alerts["animal_id"] == case.animal_id) | alerts["animal_id"].isna()
        during = (alerts["raised"] <= case.until) & ~(alerts["closed"] < case.since)
        rules = sorted(set(alerts["rule"][own & during & (alerts["herd_id"] == case.herd_id)]))
    hours = (case.end - case.start) / pd.Timedelta(hours=1)
    return (
        f"Missed {case.problem}: {case.herd_id}, {hours:.0f} h from {case.since:%H:%M}, {case.size} {rules}"
    )


def report(name, run, first_seed):
    started_s = time.process_time()
    farms = [Simulation(replace(run.trial, seed=first_seed + each)) for each in range(run.seeds)]
    scores, misses = [], []
    for farm in farms:
        alerts = alerts_of(farm, run)
        scores.append(score(alerts, farm.truth, farm.animal_weeks))
        misses += [miss(case, alerts) for case in scores[-1].cases.itertuples() if not case.found]
    ours = reduce(add, scores)
    print(f"\n== Simulated {name}, seeds {first_seed} to {first_seed + run.seeds - 1} ==\n{ours}")
    print("False incidents by rule:", ours.false_incidents["rules"].value_counts().to_dict())
    print(*sorted(misses), sep="\n")
    if len(down := ours.cases[ours.cases["problem"].isin(DOWN)]):
        herd = down["herd_id"].str.removeprefix("simulated-").str.rstrip("-12")
        print(down.assign(in_time=down["delay_h"] <= herd.map(FOUR_FIXES_H).fillna(6)).groupby(herd).agg(
            cases=("found", "size"), found=("found", "sum"), in_time=("in_time", "sum"),
            median_delay_h=("delay_h", "median"), max_delay_h=("delay_h", "max"),
        ).round(1))  # fmt: skip
        late = down[~(down["delay_h"] <= herd.map(FOUR_FIXES_H).fillna(6))]
        print(
            "Hours at which the late ones began:", late["since"].dt.hour.groupby(herd).agg(sorted).to_dict()
        )
        if run.trial.acceleration_hz:
            print(down.groupby(["problem", "rules"]).size().to_string())
        print(f"\nEarthRanger's rule on the same fixes\n{reduce(add, map(score_earthranger, farms))}")
    print(f"({time.process_time() - started_s:.0f} s of CPU)", flush=True)


def cost(cows, days=9, hours=1):
    """A live watch with its history full, at 1 Hz and two ticks a second. The fixes between minutes are repeats."""
    farm = Simulation(Trial("dairy", cows, days=days + 1, problems="none", seed=1000))
    resolver, engine, watch = resolver_of(farm), HerdEngine("simulated-dairy"), Watch()
    for _, observations in farm.deliveries(days * DAY_US // SECOND_US):
        engine.observe(resolver.route(observations)[engine.herd_id], played=True)
        break
    results = [output.tables() for output in engine.ticks(END_US, LABEL_FREE, resolver)]
    fixes = arrays.join([tables["fixes"] for tables in results if "fixes" in tables])
    clock_us = int(arrays.times_us(fixes).max()) + 1
    warm = Watch()
    warm.observe(results[0])
    warm.advance(engine.herd_id, END_US, resolver, live=False)
    started_s = time.process_time()
    for tables in results:
        watch.observe(tables)
    watch.advance(engine.herd_id, clock_us, resolver, live=False)
    history_s = time.process_time() - started_s

    newest = arrays.in_time_order(fixes).to_pandas().groupby("animal_id", observed=True).tail(1)
    second, spent_s = pa.Table.from_pandas(newest, fixes.schema, preserve_index=False), 0.0
    for at_us in range(clock_us, clock_us + hours * HOUR_US, SECOND_US):
        rows = second.set_column(
            second.column_names.index("time"), "time", pa.array(np.full(cows, at_us), TIME)
        )
        started_s = time.process_time()
        watch.observe({"fixes": rows})
        watch.advance(engine.herd_id, at_us + SECOND_US // 2, resolver, live=True)
        watch.advance(engine.herd_id, at_us + SECOND_US, resolver, live=True)
        spent_s += time.process_time() - started_s
    watch.advance(engine.herd_id, at_us + SECOND_US, resolver, live=True, at_once=True)
    print(
        f"{cows} cows: {spent_s / (hours * 3600 * cows) * 1e6:.2f} µs a collar-second live at 1 Hz;"
        f" {len(dump_state(watch)) / cows / 1000:.1f} kB of state a collar;"
        f" {history_s / (cows * days) * 1000:.2f} ms a cow-day of stored 10-minute fixes"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--full", nargs="*", choices=FULL)
    parser.add_argument(
        "--first-seed", type=int, default=3000, help="The rules were tuned on seeds under 100."
    )
    parser.add_argument("--seeds", type=int)
    options = parser.parse_args()
    if options.full is None:
        for cows in (30, 300):
            cost(cows)
    for name, run in (
        QUICK.items() if options.full is None else ((each, FULL[each]) for each in options.full or FULL)
    ):
        report(name, run._replace(seeds=options.seeds or run.seeds), options.first_seed)


if __name__ == "__main__":
    main()
