import shutil

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.models.units import END_US, HOUR_US
from herdstream.offline.environment.job import held_out_loss
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.records.storage.registry import Registry, Version
from herdstream.records.storage.store import Store
from herdstream.streams.engine.environment import Environment
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.history import estimates as environment_history
from herdstream.streams.live.environment import load
from herdstream.streams.live.loading import Published
from support.rotation import START, rotation
from support.tables import assert_same, frames_of, observations_of

FARM = rotation(288, 36)
CUT = START + pd.Timedelta(hours=180)


def earlier(frame):
    return frame[frame.time < CUT]


def later(frame):
    return frame[frame.time >= CUT]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    data = tmp_path_factory.mktemp("published")
    herdstream.fit_environment([earlier(FARM.bursts), earlier(FARM.readings(2))], data, publish=True)
    return data


@pytest.fixture
def data(published, tmp_path):
    return shutil.copytree(published, tmp_path / "data")


def biomass(data):
    return herdstream.export("environment", data).query("variable == 'biomass'").set_index("time")


def error(estimates, truth=FARM.truth):
    return (estimates.estimate - truth.set_index("time").biomass).dropna()


def test_files_processed_afterwards_get_the_estimates_that_a_live_engine_gives(data):
    readings = later(FARM.readings(6))
    herdstream.process([later(FARM.bursts), readings], data)
    stored = herdstream.export("environment", data)
    assert set(stored.model[stored.variable == "biomass"]) == {"environment-1"}
    assert set(stored.model[stored.variable == "wind"]) == {"none", "mean"}
    assert error(biomass(data)).std() < 0.7 * FARM.truth.biomass.std()
    assert biomass(data).surprise.count() == 18
    assert biomass(data).measured.dropna().tolist() == readings.query("variable == 'biomass'").value.tolist()
    assert 0.4 < biomass(data).surprise.mean() < 1.3

    engine, outputs, models = HerdEngine("herd"), [], Published.of(Registry(Store(data)))
    for day in pd.date_range(CUT, periods=5):
        end = day + pd.Timedelta(days=1)
        tables = (each[each.time.between(day, end, "left")] for each in (FARM.bursts, readings))
        engine.observe(observations_of(*tables), played=True)
        outputs.append(engine.tick(end.value // 1000, published=models))
        engine = load_state(dump_state(engine), HerdEngine)
    assert_same(frames_of(outputs)["environment"], stored)

    engine.observe(observations_of(rotation(2, 36, first_hour=400).bursts), played=True)
    assert set(frames_of([engine.tick(END_US)])["environment"].model) <= {"mean", "online"}, (
        "as after a rollback"
    )


def test_later_readings_correct_a_bias_and_show_as_surprise(data):
    herdstream.process([FARM.bursts, later(FARM.readings(6, bias=1500)), earlier(FARM.readings(2))], data)
    estimates = biomass(data)
    assert estimates.surprise.first_valid_index() > CUT, "readings that it was fitted to teach nothing"
    assert "fitted to this hour" in estimates.note.iloc[0]
    assert error(estimates[-50:]).mean() == pytest.approx(1500, abs=250)
    assert estimates.surprise.mean() > 4


def test_new_animals_are_estimated_with_a_wider_interval_at_first(data):
    farm = rotation(216, 36, first_hour=360, names="heifer", seed=7)
    herdstream.process(farm.bursts, data)
    estimates = biomass(data)
    assert "new animals" in estimates.note.iloc[0]
    assert (estimates.high - estimates.low).iloc[0] > 1.3 * (estimates.high - estimates.low).iloc[-1]
    assert np.sqrt(np.mean(error(estimates[72:], farm.truth) ** 2)) < 0.75 * farm.truth.biomass.std()


def test_an_hour_without_the_models_sensor_falls_back_on_the_online_learner(data):
    herdstream.process([later(FARM.fixes), later(FARM.readings(6))], data)
    assert set(biomass(data).model) == {"none", "mean"}


def test_a_worse_version_is_refused_on_the_same_readings(data):
    herdstream.fit_environment([FARM.bursts, FARM.readings(2)], data, targets=["biomass"])
    registry = Registry(Store(data))
    held_out = registry.held_out("environment-2")
    assert held_out_loss(registry.load("environment-1"), held_out).mean() == pytest.approx(
        held_out["loss"].mean(), rel=0.4
    )
    one_cow = earlier(FARM.bursts).query("animal_id == 'cow0'")
    with pytest.raises(herdstream.InputError, match="worse than environment-1"):
        herdstream.fit_environment(
            [one_cow, earlier(FARM.readings(2))],
            data,
            targets=["biomass"],
            publish=True,
        )


def test_a_version_with_a_missing_or_misshapen_array_does_not_load(published):
    version = Registry(Store(published)).load("environment-1")
    for name, array in version.arrays.items():
        rest = {each: other for each, other in version.arrays.items() if each != name}
        for arrays in (rest, rest | {name: np.stack([array, array])}):
            with pytest.raises((KeyError, ValueError)):
                load(Version(version.name, arrays, version.description))


def test_a_recomputation_resumes_from_the_kept_state_unless_the_past_has_changed(data, tmp_path, monkeypatch):
    monkeypatch.setattr(environment_history, "MEMORY_US", 24 * HOUR_US)
    monkeypatch.setattr(environment_history, "_KEPT_EVERY_US", 24 * HOUR_US)
    bursts, readings, hours = later(FARM.bursts), later(FARM.readings(6)), []
    is_last = bursts.time > bursts.time.max() - pd.Timedelta(hours=9.5)
    herdstream.process([bursts[~is_last], readings], data)
    afresh = shutil.copytree(data, tmp_path / "afresh", ignore=shutil.ignore_patterns("estimates"))
    close_hour = Environment.close_hour
    monkeypatch.setattr(
        Environment, "close_hour", lambda *given: hours.append(given[-1]) or close_hour(*given)
    )

    def hours_gone_through(table, folder):
        hours.clear()
        herdstream.process(table, folder)
        return sum(map(bool, hours))

    assert (hours_gone_through(bursts[is_last], data), hours_gone_through(bursts[is_last], afresh)) == (
        48,
        108,
    )
    assert_same(herdstream.export("environment", data), herdstream.export("environment", afresh))
    assert hours_gone_through(readings[:1].assign(value=5.0), data) == 108
