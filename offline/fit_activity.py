"""The job that fits an activity classifier and writes it to the registry."""

from importlib.metadata import version as installed_version
from typing import Any

import numpy as np

from herdstream.models.units import HOUR_US
from herdstream.offline.activity_training import train
from herdstream.offline.labelled import archived_labelled_windows
from herdstream.records.errors import HerdstreamError
from herdstream.records.observations import SIMULATED_PREFIX
from herdstream.records.registry import Registry
from herdstream.records.snapshot import Snapshot
from herdstream.records.store import Store
from herdstream.streams.cores import Cores
from herdstream.streams.progress import OnProgress


def fit_activity(
    labelled: Snapshot,
    inputs: list[str],
    store: Store,
    *,
    publish: bool,
    seed: int,
    cores: Cores,
    on_progress: OnProgress,
) -> dict[str, Any]:
    """Train on a snapshot's labelled windows, and return the new version's description."""
    windows = archived_labelled_windows(labelled, on_progress, cores)
    by_animal = len(set(windows.animals)) > 1
    groups = windows.animals.astype(str) if by_animal else windows.time_us // HOUR_US
    on_progress("Training", 0.0)
    classifier, scores = train(windows.features, windows.context, windows.labels.astype(str), groups, seed)
    on_progress("Training", 1.0)
    first, last = np.datetime_as_string(
        np.array([windows.time_us.min(), windows.time_us.max()], "M8[us]"), "s", "UTC"
    )
    description = {
        "herdstream": installed_version("herdstream"),
        "inputs": inputs,
        "input_fingerprints": list(labelled.sources),
        "first_time": str(first),
        "last_time": str(last),
        "animals": len(set(windows.animals)),
        "rates_hz": [round(float(rate_hz), 1) for rate_hz in np.quantile(windows.rate_hz, [0.05, 0.95])],
        "simulated": any(herd.startswith(SIMULATED_PREFIX) for herd in set(windows.herds)),
        "seed": seed,
        "held_out": "animal" if by_animal else "hour",
    } | scores
    registry = Registry(store)
    version = registry.save("activity", classifier.to_arrays(), description)
    if publish:
        if not scores["converged"]:
            raise HerdstreamError(f"{version} did not converge. It is saved, and not published")
        registry.publish(version)
    return {"version": version, "published": publish} | description
