"""The online environment learner on simulated farms, from collar data to `export environment`.

Each farm's biomass is measured on several schedules, under a name each, beside variables of pure noise.
No estimate has seen a measurement of its own hour.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import herdstream
from herdstream.offline.simulator import Scenario, write_simulation

SCHEDULES_H = (6, 24, 72, 168)
NOISE_VARIABLES = 10
SLOW_NOISE_MEMORY_H = 48


def variables(measurements, pasture, seed):
    """The kind of each variable, with its hourly measurements."""
    measured = measurements.pivot(index="time", columns="variable", values="value")
    yield "biomass", measured.biomass_kg_ha
    yield "noise", measured.wind_m_s
    rng = np.random.default_rng(seed)
    for _ in range(NOISE_VARIABLES - 1):
        yield "noise", pd.Series(rng.normal(size=len(pasture)), pasture.index)
    for _ in range(2):
        slow = lfilter([1], [1, -np.exp(-1 / SLOW_NOISE_MEMORY_H)], rng.normal(size=len(pasture)))
        yield "slow noise", pd.Series(slow, pasture.index)


def run_farm(scenario, folder):
    """One row of scores for each variable and schedule."""
    fixes, acceleration, measurements = write_simulation(scenario, folder / "farm")
    pasture = pd.read_parquet(folder / "farm" / "truth" / "pasture.parquet").set_index("time")
    cases = {
        f"{kind} {number} every {every_h} h": (kind, every_h, hourly)
        for number, (kind, hourly) in enumerate(
            variables(pd.read_parquet(measurements), pasture, scenario.seed)
        )
        for every_h in SCHEDULES_H
    }
    taken = pd.concat(
        hourly[::every_h].rename("value").reset_index().assign(variable=name, herd_id=pasture.herd_id.iloc[0])
        for name, (_, every_h, hourly) in cases.items()
    )
    herdstream.process([fixes, acceleration, taken], data=folder / "data")
    estimates = herdstream.export("environment", data=folder / "data").dropna(subset="estimate")

    for name, hours in estimates.set_index("time").groupby("variable", observed=True):
        kind, every_h, hourly = cases[name]
        value = hourly[hours.index]
        running_mean = hourly[::every_h].expanding().mean().reindex(hourly.index).ffill().shift()[hours.index]
        online = hours.model == "online"
        yield {
            "kind": kind,
            "every_h": every_h,
            "skill": 1 - ((value - hours.estimate) ** 2).sum() / ((value - running_mean) ** 2).sum(),
            "ever_online": online.any(),
            "hours_online": online.mean(),
            "first_online": hours.measurements[online].min(),
            "coverage": value.between(hours.low, hours.high).mean(),
            "coverage_online": value.between(hours.low, hours.high)[online].mean(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--farms", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--weeks", type=int, default=16)
    parser.add_argument("--behaviour-noise", type=float, default=Scenario.behaviour_noise)
    options = parser.parse_args()

    rows = []
    for seed in range(options.first_seed, options.first_seed + options.farms):
        scenario = Scenario(
            animals=10,
            hours=options.weeks * 168,
            seed=seed,
            fix_interval_s=300,
            acceleration_hz=16,
            burst_interval_s=900,
            measurement_interval_s=3600,
            behaviour_noise=options.behaviour_noise,
        )
        with tempfile.TemporaryDirectory() as folder:
            rows += run_farm(scenario, Path(folder))
    scores = pd.DataFrame(rows).groupby(["kind", "every_h"])
    summary = scores.agg(
        runs=("skill", "size"),
        ever_online=("ever_online", "sum"),
        hours_online=("hours_online", "mean"),
        first_online=("first_online", "median"),
        skill=("skill", "mean"),
        worst_skill=("skill", "min"),
        coverage=("coverage", "mean"),
        coverage_online=("coverage_online", "mean"),
    )
    print(summary.round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
