"""Simulated trapping studies, by random walkers. They share no code with the finite elements."""

import numpy as np
import pandas as pd


def in_wood(xy):
    """Round woods of 110 m radius, 400 m apart."""
    return (((xy + 200) % 400 - 200) ** 2).sum(axis=-1) < 110**2


def walk_a_day(xy, preference, diffusion_m2_day, rng, step_m=8.0):
    """Metropolis steps, so that at an edge the density outside is `preference` times that in the wood."""
    steps = int(np.ceil(2 * diffusion_m2_day / step_m**2))
    xy, weight = xy.copy(), np.where(in_wood(xy), 1, preference)
    for _ in range(steps):
        tried = xy + rng.normal(0, np.sqrt(2 * diffusion_m2_day / steps), xy.shape)
        tried_weight = np.where(in_wood(tried), 1, preference)
        moves = rng.random(len(xy)) * weight < tried_weight
        xy[moves], weight[moves] = tried[moves], tried_weight[moves]
    return xy


def trap_walkers(rates, traps_m, radius_m, effort, day, trap, rng):
    """Rows of individual, day and trap, for animals marked on these days at these traps.

    `rates` are preference, mortality, diffusion and capture. No trap may straddle an edge or touch another.
    """
    preference, mortality, diffusion, capture = rates

    def released(traps):
        angle, reach = rng.uniform(0, 2 * np.pi, len(traps)), radius_m * np.sqrt(rng.random(len(traps)))
        return traps_m[traps] + reach[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])

    xy, death_day = released(trap), day + rng.exponential(1 / mortality, len(day))
    rows = [np.column_stack([np.arange(len(day)), day, trap])]
    for today in range(1, len(effort)):
        about = np.flatnonzero((day < today) & (today < death_day))
        xy[about] = walk_a_day(xy[about], preference, diffusion, rng)
        near, at = np.nonzero((np.linalg.norm(xy[about, None] - traps_m, axis=2) < radius_m) & effort[today])
        is_caught = rng.random(len(near)) < capture
        caught, at = about[near[is_caught]], at[is_caught]
        xy[caught] = released(at)
        rows.append(np.column_stack([caught, np.full(len(at), today), at]))
    return pd.DataFrame(np.concatenate(rows), columns=["individual", "day", "trap"])


def simulate_study(rates_by_species, traps_m, radius_m, days, marked, rng):
    """The tables of captures, effort and traps. Each trap is shut on every third day."""
    effort = (np.arange(days)[:, None] + np.arange(len(traps_m))) % 3 > 0
    day, trap = np.nonzero(effort)
    parts = []
    for name, rates in rates_by_species.items():
        first = rng.choice(np.flatnonzero(day < days - 2), marked)
        parts.append(
            trap_walkers(rates, traps_m, radius_m, effort, day[first], trap[first], rng).assign(species=name)
        )
    traps = pd.DataFrame({"trap": np.arange(len(traps_m)), "x": traps_m[:, 0], "y": traps_m[:, 1]})
    return pd.concat(parts, ignore_index=True), pd.DataFrame({"day": day, "trap": trap}), traps


def write_woods(path, origin_m=(0, 0), crs=None):
    """A GeoTIFF of 5 m cells over 6 km, with 1 for wood and 2 for field."""
    from herdstream.records.habitat.rasters import write_geotiff

    ticks = np.arange(-2997.5, 3000, 5)
    codes = np.where(in_wood(np.stack(np.meshgrid(ticks, -ticks), axis=2)), 1, 2).astype(np.uint8)
    write_geotiff(path, codes, origin_m[0] - 3000, origin_m[1] + 3000, 5, crs, 0)
    return path


def moth_tables(folder):
    """The arguments of `fit_jsmm` for Ovaskainen et al.'s mesh."""
    return {name: folder / f"{name}.csv" for name in ("effort", "nodes", "triangles")}
