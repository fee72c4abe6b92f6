"""The files that the manual's examples name, made up and small."""

import json

import numpy as np
import pandas as pd

import herdstream
from herdstream.records.habitat.rasters import write_geotiff

LON, LAT = 36.8172, -1.2864
HERDS = {
    "Daisy": "north",
    "Bluebell": "north",
    "Clover": "south",
    "a": "milkers",
    "b": "milkers",
    "c": "milkers",
}


def fixes(animals=tuple(HERDS), every="1h", count=240):
    """Each animal wanders about a home of its own."""
    rng, times = np.random.default_rng(0), pd.date_range("2026-05-10", periods=count, freq=every, tz="UTC")
    return pd.concat(
        pd.DataFrame(
            rng.normal([LON + 0.002 * (number % 2), LAT], 3e-4, (count, 2)), columns=["lon", "lat"]
        ).assign(animal_id=animal, time=times)
        for number, animal in enumerate(animals)
    )


def areas(*names):
    """Strips side by side, of which the first two each hold one home."""
    features = []
    for number, name in enumerate(names):
        west, east, south, north = (
            LON + 0.002 * number - 0.001,
            LON + 0.002 * number + 0.001,
            LAT - 0.01,
            LAT + 0.01,
        )
        ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "properties": {"name": name}, "geometry": geometry})
    return json.dumps({"type": "FeatureCollection", "features": features})


def write_example_files(folder):
    """Also a data directory, `herdstream-data`, which has processed three herds."""
    herds = fixes().assign(herd_id=lambda rows: rows["animal_id"].map(HERDS))
    herdstream.process(herds, folder / "herdstream-data")
    _, labelled, _ = herdstream.simulate(folder / "simulated", animals=3, hours=0.3, seed=2)
    labelled.rename(folder / "labelled.parquet")
    cows = fixes(["Spot"], count=5).assign(
        Vcc=3600, time=lambda rows: rows["time"].dt.strftime("%d.%m.%y %H:%M")
    )
    (folder / "collars").mkdir()
    for name, table in {
        "collars.csv": fixes("xyz", count=40),
        "collars/x.csv": fixes("x", count=40),
        "collars/yz.csv": fixes("yzw", count=40).query("animal_id != 'y'"),
        "tracks.csv": fixes("uvwx"),
        "deer.csv": fixes(["deer"], "6h", 80),
        "cow7.csv": fixes(["cow7"], count=5),
        "cows.csv": cows.rename(columns={"animal_id": "Cow", "time": "When", "lon": "GPS_X", "lat": "GPS_Y"}),
        "counts.csv": pd.DataFrame(
            {"animal_id": list("abcd"), "lake": [30, 28, 0, 1], "dune": [0, 1, 31, 25]}
        ),
        "birds.csv": pd.DataFrame({"animal_id": list("uvwx"), "sex": list("fmfm")}),
    }.items():
        table.to_csv(folder / name, index=False)
    for name, text in {
        "paddocks.geojson": areas("north", "south"),
        "wetlands.geojson": areas("lake", "marsh"),
        "zones.geojson": areas("farm", "maize", "village"),
        "changed.toml": "[alerts]\nimmobile_hours = 3",
    }.items():
        (folder / name).write_text(text)
    forest = np.random.default_rng(0).integers(2, size=(200, 200)).astype(np.uint8)
    write_geotiff(folder / "forest.tif", forest, LON - 0.01, LAT + 0.01, 1e-4, "EPSG:4326", 255)
