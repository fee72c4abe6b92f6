"""`inspect` leaves out part of the engine's work, and must still foretell what `process` flags."""

import numpy as np
import pandas as pd
import pytest

import herdstream
from support.tables import shaking, wandering


@pytest.mark.parametrize("interval_s", [1, 600])
def test_inspect_flags_what_process_flags(interval_s, tmp_path, monkeypatch):
    monkeypatch.setattr("herdstream.records.storage.merging.SLICE_ROWS", 100)
    monkeypatch.setattr("herdstream.records.storage.draft.GROUP_ROWS", 50)
    fixes = wandering(3, np.arange(200) * interval_s)
    fixes.loc[[100, 400], "lon"] += 3
    frame = pd.concat([fixes, fixes[49::50], shaking("a0", np.arange(100) / 10).assign(acc_z=1000.0)])
    counts = herdstream.process(frame, tmp_path).query("what == 'flagged'")
    flagged = herdstream.inspect(frame)["flagged"]
    assert flagged == dict(zip(counts["name"], counts["rows"], strict=True))
    assert len(flagged) >= 3


def test_several_tables_are_refused_and_not_passed_over():
    with pytest.raises(herdstream.InputError, match="one table, not 2"):
        herdstream.inspect([wandering(1, np.arange(5))] * 2)
