"""`fit environment` on simulated paddocks, from collar files to held-out scores and the published estimate.

Each farm's biomass is read on two schedules, under a name each, beside winds that bear on nothing.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import herdstream
from herdstream.offline.simulator import Scenario, write_simulation

WEEK_H = 168
FITTED_WEEKS, LATER_WEEKS, SENSOR_WEEKS = 16, 4, 8
SCHEDULES_H = {"6-hourly": 6, "weekly": WEEK_H}
COLLARS = {
    "animals": 6,
    "acceleration_hz": 16,
    "burst_s": 4,
    "burst_interval_s": 900,
    "measurement_interval_s": 3600,
}


def root_mean_square(errors):
    return np.sqrt((errors**2).mean())


def simulate(folder, weeks, seed, **settings):
    """The collars' files, and by hour a reading of each variable and the true biomass."""
    scenario = Scenario(hours=weeks * WEEK_H, seed=seed, **COLLARS | settings)
    *collars, measurements = write_simulation(scenario, folder / "farm")
    truth = pd.read_parquet(folder / "farm" / "truth" / "pasture.parquet").set_index("time").biomass_kg_ha
    return collars, pd.read_parquet(measurements).astype({"variable": str}), truth


def on_schedules(hourly, schedules):
    return pd.concat(
        rows[4 :: SCHEDULES_H[schedule]].assign(variable=f"{variable.partition('_')[0]}, {schedule}")
        for variable, rows in hourly.groupby("variable")
        for schedule in schedules
    )


def held_out_scores(fit):
    for name, found in fit["variables"].items():
        scores = {key: found[key] for key in ("r2", "rmse", "rmse_mean", "rmse_last_reading", "coverage")}
        yield {"variable": name, "accepted": not found["refusal"]} | scores | found["partition"]


def run_farm(folder, seed):
    """Fit to the first weeks and publish, then process the later ones and compare each hour with the truth."""
    collars, hourly, truth = simulate(folder, FITTED_WEEKS + LATER_WEEKS, seed, fix_interval_s=600)
    cut, readings, data = (
        truth.index[FITTED_WEEKS * WEEK_H],
        on_schedules(hourly, SCHEDULES_H),
        folder / "data",
    )
    fit = herdstream.fit_environment([*collars, readings], data, end=cut, publish=True)
    later = [pd.read_parquet(path, filters=[("time", ">=", cut)]) for path in collars]
    herdstream.process([*later, readings], data)
    estimates = herdstream.export("environment", data).set_index("time")
    biomass = hourly[hourly.variable == "biomass_kg_ha"].set_index("time").value
    published = []
    for name in set(fit["estimates"]) & {f"biomass, {schedule}" for schedule in SCHEDULES_H}:
        own, read = (
            estimates[estimates.variable == name],
            readings[readings.variable == name].set_index("time").value,
        )
        said = {"estimate": own.estimate, "last_reading": read.reindex(truth.index).ffill().shift()}
        said["mean"] = read[:cut].mean()
        errors = {f"rmse_{key}": root_mean_square((each - truth)[own.index]) for key, each in said.items()}
        coverage = biomass[own.index].between(own.low, own.high).mean()
        published.append({"variable": name} | errors | {"coverage": coverage})
    return list(held_out_scores(fit)), published


def run_sensor_farm(folder, seed, sensor):
    # Grazing speed cannot be told from slower fixes.
    interval_s = 30 if sensor == "gps" else 600
    collars, hourly, _ = simulate(
        folder, SENSOR_WEEKS, seed, fix_interval_s=interval_s, grass_shows_in=sensor
    )
    readings = on_schedules(hourly[hourly.variable == "biomass_kg_ha"], ["6-hourly"])
    cases = {f"planted in {sensor}": collars}
    if sensor == "accelerometer":
        cases["the same, with no GPS"] = collars[1:]
    for case, files in cases.items():
        (scores,) = held_out_scores(herdstream.fit_environment([*files, readings], folder / "data"))
        yield scores | {"variable": case}


def show(title, rows, columns):
    if not rows:
        return
    table = pd.DataFrame(rows).groupby("variable", sort=False)
    ranges = {"r2_least": table.r2.min(), "r2_most": table.r2.max()} if "r2" in columns else {}
    print(f"\n{title}\n{table[columns].mean().assign(**ranges, farms=table.size()).round(3).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--farms", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument(
        "--sensors", action="store_true", help="also plant the effect in one sensor at a time"
    )
    options = parser.parse_args()
    held_out, published, sensors = [], [], []
    for seed in range(options.first_seed, options.first_seed + options.farms):
        with tempfile.TemporaryDirectory() as folder:
            scores, estimates = run_farm(Path(folder), seed)
            held_out += scores
            published += estimates
            for sensor in ("accelerometer", "gps") if options.sensors else ():
                sensors += run_sensor_farm(Path(folder) / sensor, seed, sensor)
    show(
        "Held-out readings",
        held_out,
        ["r2", "accepted", "rmse", "rmse_mean", "rmse_last_reading", "coverage"],
    )
    show("Which sensor", sensors, ["r2", "gps_only", "accelerometer_only", "shared"])
    columns = ["rmse_estimate", "rmse_mean", "rmse_last_reading", "coverage"]
    show(f"The published estimate against the truth, in {LATER_WEEKS} later weeks", published, columns)
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
