"""What every kind of model must keep to. A new line in `KINDS` joins these tests."""

import inspect
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import herdstream
from herdstream.models.units import END_US
from herdstream.offline.jobs.publishing import job_of
from herdstream.records import arrays
from herdstream.records.model_kinds import FOLLOWER_KINDS, KINDS
from herdstream.records.reading.options import Reading
from herdstream.records.results import RESULTS
from herdstream.records.site.settings import Site
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.records.storage.registry import Damaged, Registry
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.live.following import Following
from herdstream.streams.live.layers import herd_layer
from herdstream.streams.live.loading import Published, load_model

# Keys of [refit.KIND] that a kind needs for this herd, or that make its fit quick.
KEYS = {"clusters": {"grid": 200}, "jsmm": {"chains": 2, "max_rhat": 1.1, "min_ess": 50}}
WITH_COMMANDS = [kind for kind in KINDS if find_spec(f"herdstream.cli.{kind}")]


@pytest.mark.parametrize("kind", KINDS)
def test_a_version_without_its_arrays_is_damaged(tmp_path, kind):
    registry = Registry(Store(tmp_path))
    with pytest.raises(Damaged):
        load_model(registry, registry.save(kind, {"other": np.zeros(1)}, {"simulated": False}))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("keys", "cause"), [({"sead": 1}, "sead: there is no such key"), ({"seed": "x"}, "seed")]
)
def test_a_mistyped_schedule_is_named(tmp_path, kind, keys, cause):
    with pytest.raises(herdstream.InputError, match=f"refit.{kind}.*{cause}"):
        job_of(kind).refit(tmp_path, Site(), keys, False)


@pytest.mark.parametrize("kind", KINDS)
def test_its_results_have_a_table_that_names_the_model(kind):
    assert "model" in RESULTS[kind].schema.names


@pytest.mark.parametrize("kind", WITH_COMMANDS)
def test_a_commands_options_are_its_functions_keywords(kind):
    """Commands pass on their `locals()`, which mypy cannot check."""
    options = inspect.signature(import_module(f"herdstream.cli.{kind}").command).parameters
    keywords = inspect.signature(getattr(herdstream, f"fit_{kind}")).parameters
    for name in options.keys() - {"files", "as_json", *Reading.__annotations__}:
        assert options[name].default in (None, keywords[name].default), name


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Six animals of one herd wander for two days, three about each of two places."""
    rng, times = np.random.default_rng(0), pd.date_range("2024-05-01", periods=96, freq="30min", tz="UTC")
    fixes = pd.concat(
        pd.DataFrame(
            {"animal_id": f"deer {each}", "species": "Cervus elaphus", "herd_id": "deer", "time": times}
            | {"lon": rng.normal(10 + 0.03 * (each % 2), 0.002, 96), "lat": rng.normal(50, 0.001, 96)}
        )
        for each in range(6)
    )
    herdstream.process(fixes, data := tmp_path_factory.mktemp("kinds"))
    return Store(data)


@pytest.mark.parametrize("kind", FOLLOWER_KINDS)
def test_a_follower_goes_round_the_loop(archive, kind):
    version = job_of(kind).refit(archive.address, Site(), KEYS.get(kind, {}), True)["version"]
    registry, snapshot = Registry(archive), Snapshot(archive)
    assert registry.active()[kind] == version
    held_out = registry.held_out(version)
    assert np.isfinite(job_of(kind).held_out_loss(registry.load(version), held_out)).any()
    assert herd_layer(snapshot, "deer", kind)["type"] == "FeatureCollection"

    published = Published({kind: load_model(registry, version)})
    fixes = arrays.join(list(snapshot.results("fixes", "deer", ALL_TIME)))
    time_us = arrays.times_us(fixes)

    def followed(*ends_us):
        following, parts = Following(), []
        for start_us, end_us in zip((0, *ends_us), (*ends_us, END_US), strict=True):
            new = fixes.filter((start_us <= time_us) & (time_us < end_us))
            parts += following.advance("deer", new, end_us, published).values()
            following = load_state(dump_state(following), Following)
        rows = pa.concat_tables(parts).to_pandas()
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), str))
        return rows.sort_values(["animal_id", "time"], ignore_index=True)

    whole = followed()
    assert set(whole["model"]) == {version} and whole["surprise"].notna().any()
    # Neither batches nor restarts may show.
    pd.testing.assert_frame_equal(followed(*np.unique(time_us)[[1, 30, 31, 70]].tolist()), whole)
