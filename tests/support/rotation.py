"""A small herd that rotates through paddocks, made without the simulator, with an effect planted by design."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-05-01", tz="UTC")
PADDOCKS = 4
SIDE_DEG = 0.002


class Rotation(NamedTuple):
    fixes: pd.DataFrame
    bursts: pd.DataFrame
    # By hour: time, paddock and biomass.
    truth: pd.DataFrame

    def readings(self, every_h, first_h=0, seed=0, bias=0.0):
        """Of the paddock that the herd is in: noisy biomass, and a wind that bears on nothing."""
        rng, rows = np.random.default_rng(seed), self.truth[first_h::every_h]
        values = {
            "biomass": rows.biomass + rng.normal(bias, 100, len(rows)),
            "wind": rng.gamma(4, 1, len(rows)),
        }
        return pd.concat(
            rows[["time", "paddock"]].assign(herd_id="herd", variable=name, value=value)
            for name, value in values.items()
        )

    def diary(self):
        stays = self.truth.groupby((self.truth.paddock != self.truth.paddock.shift()).cumsum())
        diary = stays.agg(paddock=("paddock", "first"), start=("time", "min"), end=("time", "max"))
        return diary.assign(end=diary.end + pd.Timedelta(hours=1))


def rotation(hours, grazing_h, *, shows_in="accelerometer", animals=3, first_hour=0, names="cow", seed=0):
    """Biomass falls from 3,000 to 1,500 in each grazing. Bites weaken, or steps lengthen, as it does."""
    rng, hour = np.random.default_rng(seed), np.arange(first_hour, first_hour + hours)
    passed, paddock = hour % grazing_h / grazing_h, hour // grazing_h % PADDOCKS
    truth = pd.DataFrame({"time": _times(hour * 3600), "paddock": [f"p{each}" for each in paddock]})
    fixes, bursts = [], []
    for animal in range(animals):
        vigour, pace = (
            rng.lognormal(0, 0.2) * np.exp((shows_in == sensor) * slope * passed + rng.normal(0, 0.12, hours))
            for sensor, slope in (("accelerometer", -0.5), ("gps", 0.6))
        )
        angle = np.cumsum(0.4 * pace.repeat(6))
        radius = SIDE_DEG / 8 * rng.uniform(0.98, 1, len(angle))
        place = {
            "lon": (paddock.repeat(6) + 0.5) * SIDE_DEG + radius * np.cos(angle),
            "lat": SIDE_DEG / 2 + radius * np.sin(angle),
        }
        fixes.append(
            pd.DataFrame(
                {
                    "animal_id": f"{names}{animal}",
                    "time": _times(first_hour * 3600 + 600 * np.arange(len(angle))),
                }
                | place
            )
        )
        second = (hour[:, None] * 3600 + 1800 + np.arange(64) / 10).ravel()
        shake = 3 * vigour.repeat(64)[:, None] * rng.normal(size=(len(second), 3)) + rng.permutation(
            [0, 0, 9.81]
        )
        bursts.append(
            pd.DataFrame(shake, columns=["acc_x", "acc_y", "acc_z"]).assign(
                animal_id=f"{names}{animal}", time=_times(second)
            )
        )
    return Rotation(pd.concat(fixes), pd.concat(bursts), truth.assign(biomass=3000 - 1500 * passed))


def site_with_outlines(folder, text=""):
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    features = [
        {"type": "Feature", "properties": {"name": f"p{number}"}}
        | {
            "geometry": {
                "type": "Polygon",
                "coordinates": [((corners + np.array([number, 0])) * SIDE_DEG).tolist()],
            }
        }
        for number in range(PADDOCKS)
    ]
    (folder / "paddocks.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    (folder / "site.toml").write_text(f'paddocks = "paddocks.geojson"\n{text}')
    return folder / "site.toml"


def _times(seconds):
    return START + pd.to_timedelta(np.round(seconds * 1000), unit="ms")
