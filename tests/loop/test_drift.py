import numpy as np
import pyarrow as pa

from herdstream.models.drift import drift_start
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.records import arrays
from herdstream.records.observations import TIME
from herdstream.records.storage.commits import FORMAT, Commit
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.live.staleness import check_active_models, stored_health


def noise(seed, days=120):
    return np.random.default_rng(seed).normal(size=days)


def test_a_steady_model_is_seldom_called_stale():
    assert sum(drift_start(noise(seed), 0.1) is not None for seed in range(100)) <= 2


def test_a_lasting_rise_is_found_within_days():
    starts = [drift_start(noise(seed) + 4 * (np.arange(120) >= 80), 0.1) for seed in range(30)]
    assert sum(start is not None and 80 <= start <= 87 for start in starts) >= 27


def test_a_storm_that_passed_and_an_improvement_are_no_drift():
    days = np.arange(120)
    assert drift_start(noise(0) + 50 * ((days > 60) & (days < 67)), 0.1) is None
    assert drift_start(noise(0) - 6 * (days > 60), 0.1) is None


def add_days(store, days, confidence, version="activity-1"):
    time_us = np.arange((20_000 + days[0]) * DAY_US, (20_000 + days[1]) * DAY_US, HOUR_US)
    columns = {
        name: arrays.same_text(text, len(time_us)) for name, text in (("animal_id", "a"), ("model", version))
    }
    columns |= {"time": pa.array(time_us, TIME), "confidence": confidence + noise(days[0], len(time_us)) / 50}
    draft = Draft(store)
    draft.add("results/activity", "herd", pa.table(columns))
    draft.commit(Commit(FORMAT), store.head())


def test_the_active_version_becomes_stale_by_its_own_rows_alone(tmp_path):
    store = Store(tmp_path)
    Registry(store).publish("activity-1")
    add_days(store, (0, 15), 0.99, "label-free")
    add_days(store, (15, 30), 0.9)
    assert check_active_models(store)["activity-1"].stale is None
    add_days(store, (30, 40), 0.7)
    check_active_models(store)
    assert "less sure" in stored_health(store, "activity-1").stale
