"""Simulated counts and tracks of animals in known groups."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

# The first and last site of each group, out of 50.
SCENARIOS = {
    "A": [(1, 14), (12, 26), (24, 38), (36, 50)],
    "B": [(1, 19), (11, 30), (22, 40), (32, 50)],
    "before": [(1, 26), (25, 50)],
    "invaded": [(1, 26), (1, 50)],
    "one": [(1, 50)],
}


def scenario(name):
    rates = np.array([[first <= site <= last for site in range(1, 51)] for first, last in SCENARIOS[name]])
    return rates / rates.sum(axis=1, keepdims=True)


def draw_counts(rng, rates, members, fixes, concentration=None, stay=0.0):
    """Counts and true groups. With `stay`, that is the chance that a fix repeats the one before."""
    group = np.repeat(np.arange(len(rates)), members)
    own, fixes = rates[group], np.broadcast_to(fixes, len(group))
    if concentration:
        own = rng.gamma(concentration * own)
        own /= own.sum(axis=1, keepdims=True)
    if not stay:
        return rng.multinomial(fixes, own), group
    counts = np.zeros(own.shape, int)
    for row, total in enumerate(fixes):
        sites = rng.choice(own.shape[1], total, p=own[row])
        counts[row] = np.bincount(sites[np.cumsum(rng.random(total) >= stay) % total], minlength=own.shape[1])
    return counts, group


def log_normal_members(rng, members):
    """One group whose members spread otherwise than the model expects."""
    own = rng.dirichlet(np.full(50, 0.5)) * np.exp(rng.normal(0, 0.5, (members, 50)))
    return rng.multinomial(1000, own / own.sum(axis=1, keepdims=True)), np.zeros(members, int)


def count_table(counts):
    table = pd.DataFrame(counts, columns=[f"s{site + 1}" for site in range(counts.shape[1])])
    table.insert(0, "animal_id", [f"a{row}" for row in range(len(counts))])
    return table


def home_ranges(rng, centres_m, hours, crossing_h=6.0, spread_m=300.0, start="2026-03-01"):
    """Hourly fixes of animals that wander about centres: [animal, 2], or [animal, hour, 2] if they move."""
    centres_m, keep = np.asarray(centres_m, float), np.exp(-1 / crossing_h)
    noise = rng.normal(0, spread_m, (len(centres_m), hours, 2))
    noise[:, 1:] *= np.sqrt(1 - keep**2)
    xy = lfilter([1], [1, -keep], noise, axis=1) + centres_m.reshape(len(centres_m), -1, 2)
    return pd.DataFrame(
        {
            "animal_id": np.repeat([f"a{row:02}" for row in range(len(xy))], hours),
            "herd_id": "plain",
            "time": np.tile(pd.date_range(start, periods=hours, freq="h").to_numpy(), len(xy)),
            "lon": 36 + xy[..., 0].ravel() / 111_320,
            "lat": xy[..., 1].ravel() / 110_574,
        }
    )
