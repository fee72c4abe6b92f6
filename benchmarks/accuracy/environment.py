"""Pasture estimates."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import herdstream
from benchmarks.harness import SEED, frame_table, note, sized
from herdstream.offline.simulator import Scenario, write_simulation

WEEK_H = 168
FITTED_WEEKS, LATER_WEEKS, SENSOR_WEEKS = sized((16, 4, 8), smoke=(12, 1, 2))
SCHEDULES_H = {"6-hourly": 6, "weekly": WEEK_H}
FIT_SEEDS = range(2000 + SEED, 2000 + SEED + sized(4, smoke=1))
ONLINE_SCHEDULES_H, NOISE_VARIABLES, SLOW_NOISE_MEMORY_H = (6, 24, 72, 168), 10, 48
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


def show(rows, columns):
    if rows:
        grouped = pd.DataFrame(rows).groupby("variable", sort=False)
        ranges = {"r2_least": grouped.r2.min(), "r2_most": grouped.r2.max()} if "r2" in columns else {}
        frame_table(grouped[columns].mean().assign(**ranges, farms=grouped.size()))


def fitted(folder):
    """`fit environment` on 16 weeks of simulated farms, as means over the farms. Biomass is read on two
    schedules, beside winds that bear on nothing.
    """
    farms = [run_farm(folder / str(seed), seed) for seed in FIT_SEEDS]
    held_out = [scores for farm, _ in farms for scores in farm]
    show(held_out, ["r2", "accepted", "rmse", "rmse_mean", "rmse_last_reading", "coverage"])
    note(f"Published, and against the true biomass of every hour in {LATER_WEEKS} further weeks:")
    published = [errors for _, farm in farms for errors in farm]
    show(published, ["rmse_estimate", "rmse_mean", "rmse_last_reading", "coverage"])


def sensors(folder):
    """The response to grass is planted in one sensor alone, over 8 weeks."""
    rows = [
        scores
        for seed in FIT_SEEDS
        for sensor in ("accelerometer", "gps")
        for scores in run_sensor_farm(folder / f"{sensor}{seed}", seed, sensor)
    ]
    show(rows, ["r2", "gps_only", "accelerometer_only", "shared"])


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


def run_online_farm(scenario, folder):
    """One row of scores for each variable and schedule."""
    fixes, acceleration, measurements = write_simulation(scenario, folder / "farm")
    pasture = pd.read_parquet(folder / "farm" / "truth" / "pasture.parquet").set_index("time")
    cases = {
        f"{kind} {number} every {every_h} h": (kind, every_h, hourly)
        for number, (kind, hourly) in enumerate(
            variables(pd.read_parquet(measurements), pasture, scenario.seed)
        )
        for every_h in ONLINE_SCHEDULES_H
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


def online(folder):
    """The online learner on eight simulated farms of 10 cows for 16 weeks, beside variables of pure noise. No
    estimate has seen a measurement of its own hour.
    """
    collars = {
        "fix_interval_s": 300,
        "acceleration_hz": 16,
        "burst_interval_s": 900,
        "measurement_interval_s": 3600,
    }
    rows = []
    for seed in range(1000 + SEED, 1000 + SEED + sized(8, smoke=1)):
        scenario = Scenario(animals=10, hours=sized(16, smoke=0.5) * WEEK_H, seed=seed, **collars)
        rows += run_online_farm(scenario, folder / str(seed))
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
    frame_table(summary)


PARTS = (fitted, sensors, online)
