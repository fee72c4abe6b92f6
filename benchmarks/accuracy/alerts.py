"""Alerts."""

from collections import defaultdict
from dataclasses import replace
from functools import reduce
from operator import add
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from benchmarks.earthranger import DOWN, score_earthranger
from benchmarks.harness import SEED, cell, frame_table, note, row, sized, table
from herdstream.models.units import END_US
from herdstream.offline.problems import Simulation, Trial, score, write_site
from herdstream.records import arrays
from herdstream.records.identity import Resolver
from herdstream.records.site.settings import load_site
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
TRIALS = {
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
SMOKE_TRIALS = {"dairy": Run(Trial("dairy", 20, days=4, baseline_days=2, problems=DOWN), 1)}
# The rules were tuned on seeds under 100.
FIRST_SEED = 3000 + SEED


def resolver_of(simulation, folder):
    return Resolver(load_site(write_site(simulation, folder)).roster)


def alerts_of(simulation, run, folder):
    resolver, engines, found, held = resolver_of(simulation, folder), {}, [], defaultdict(list)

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
    return case.problem, case.herd_id, f"{case.since:%H:%M}", hours, case.size, ", ".join(rules)


def show_score(name, scored):
    count, weeks = len(scored.false_incidents), scored.animal_weeks
    by_rule = ", ".join(
        f"{rules} {each}" for rules, each in scored.false_incidents["rules"].value_counts().items()
    )
    note(
        f"{name}: {count} false incidents in {weeks:,.0f} animal-weeks, "
        f"or {cell(100 * count / weeks)} per 100 ({by_rule})."
    )
    frame_table(scored.by_problem)


def show_falls(down):
    herd = down["herd_id"].str.removeprefix("simulated-").str.rstrip("-12")
    in_time = down["delay_h"] <= herd.map(FOUR_FIXES_H).fillna(6)
    by_herd = down.assign(in_time=in_time, late_from=down["since"].dt.hour.where(~in_time)).groupby(herd)
    frame_table(
        by_herd.agg(
            falls=("found", "size"),
            found=("found", "sum"),
            in_time=("in_time", "sum"),
            median_delay_h=("delay_h", "median"),
            max_delay_h=("delay_h", "max"),
            late_ones_began_at=("late_from", lambda hours: " ".join(map(cell, sorted(hours.dropna())))),
        )
    )


def report(name, run, folder):
    farms = [Simulation(replace(run.trial, seed=FIRST_SEED + each)) for each in range(run.seeds)]
    scores, misses = [], []
    for farm in farms:
        alerts = alerts_of(farm, run, folder)
        scores.append(score(alerts, farm.truth, farm.animal_weeks))
        misses += [miss(case, alerts) for case in scores[-1].cases.itertuples() if not case.found]
    ours = reduce(add, scores)
    show_score(f"**{name}**, on {run.seeds} seeds from {FIRST_SEED}", ours)
    if misses:
        table("Missed", "Herd", "From", "Hours", "Size", "Open meanwhile")
        for each in sorted(misses, key=str):
            row(*each)
    if len(down := ours.cases[ours.cases["problem"].isin(DOWN)]):
        show_falls(down)
        if run.trial.acceleration_hz:
            frame_table(down.groupby(["problem", "rules"]).size().rename("cases").to_frame())
        show_score("EarthRanger's rule on the same fixes", reduce(add, map(score_earthranger, farms)))


def trials(setting, folder):
    for name, run in sized(TRIALS, smoke=SMOKE_TRIALS).items():
        if run.trial.setting == setting:
            report(name, run, folder)


def dairy(folder):
    """The rules on simulated dairy farms, beside EarthRanger's immobility rule."""
    trials("dairy", folder)


def reserve(folder):
    """The same on simulated reserves."""
    trials("reserve", folder)


def earthranger(folder):
    """EarthRanger's rule alone, on four weeks of each setting with 21 falls."""
    for setting in sized(("dairy", "reserve"), smoke=("reserve",)):
        seeds = range(1000 + SEED, 1000 + SEED + sized(3, smoke=1))
        farms = [Simulation(Trial(setting, seed=seed, problems=DOWN, cases=7)) for seed in seeds]
        show_score(f"The {setting}", reduce(add, map(score_earthranger, farms)))


PARTS = (dairy, reserve, earthranger)
