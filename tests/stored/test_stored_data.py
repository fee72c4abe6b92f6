"""Data directories of every released format open whole, and go on working."""

import shutil
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.records.storage.commits import FORMAT
from support.service import running
from support.tables import assert_same, shaking


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def sample(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.zip"), tmp_path)
    return tmp_path


def test_every_table_reads_as_it_did_also_after_compaction(sample):
    tables = sorted(sample.glob("*.parquet"))
    assert len(tables) == 12
    for _ in ("as stored", "compacted"):
        for path in tables:
            expected = pd.read_parquet(path)
            assert_same(herdstream.export(path.stem, sample / "data")[expected.columns], expected, path.stem)
        herdstream.compact(sample / "data")


def test_the_archive_the_roster_and_the_model_still_work(sample):
    herdstream.recompute(sample / "data")
    assert len(herdstream.export("fixes", sample / "data")) == len(pd.read_parquet(sample / "fixes.parquet"))
    herdstream.process(
        shaking("a0", 90_000 + np.arange(31) / 10).assign(herd_id="simulated-sample"), sample / "data"
    )
    newest = herdstream.export("activity", sample / "data").iloc[-1]
    assert newest[["animal_id", "activity", "model"]].tolist() == ["Daisy", "grazing", "activity-1"]


def test_the_service_goes_on_from_its_checkpoint_and_log_with_its_tokens(sample):
    with running(sample / "data") as service:
        service.flush()
        assert len(service.export("fixes", herd="simulated-live")) == 450
        assert "cannot be used" not in service.log.read_text()
        headers = {"Authorization": f"Bearer {(sample / 'token.txt').read_text()}"}
        assert httpx.get(f"{service.url}/v1/export/herd", headers=headers).status_code == 200
