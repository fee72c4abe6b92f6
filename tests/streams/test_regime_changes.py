"""The stream's correlation around a change of regime."""

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.models.correlation.rolling import RollingCorrelation, look_back_s
from herdstream.models.correlation.window import SlidingSum
from herdstream.records.storage.checkpoint import dump_state, load_state
from support.correlated_herd import on_plane
from support.regimes import BASELINE, START, Regime, as_fixes, simulate_regimes


def follow(positions, first=0, restart_at=None):
    rolling, rows = RollingCorrelation(), []
    for row in range(first, len(positions)):
        if row == restart_at:
            rolling = load_state(dump_state(rolling), RollingCorrelation)
        rows.append(rolling.update(60 * row, 60.0 * row, 60, positions[row], on_plane))
    return rows


def test_a_window_that_straddles_a_change_describes_the_new_regime(tmp_path):
    positions = simulate_regimes(np.random.default_rng(0), [Regime(80), BASELINE._replace(steps=80)])
    herdstream.process(as_fixes(positions, interval_s=60), tmp_path)
    rows = herdstream.export("correlation", tmp_path)
    rows.index = (rows["time"] - START) // pd.Timedelta("1min")
    straddling, others = rows.loc[86:138], pd.concat([rows.loc[:80], rows.loc[140:]])
    assert straddling["regime_change"].all()
    assert set(straddling["regime_since"]) == {START + pd.Timedelta("80min")}
    assert straddling["steps"].tolist() == list(range(6, 59))
    assert straddling["total"].to_numpy() == pytest.approx(BASELINE.indices[2], abs=0.12)
    assert not others["regime_change"].any()
    assert others["regime_since"].isna().all()


@pytest.mark.parametrize(
    "options", [{}, {"persistence": 0.5}, {"error": 2.0}, {"tail_freedom": 3}, {"rest": 0.2}], ids=str
)
def test_an_unchanging_herd_is_seldom_marked(options):
    positions = simulate_regimes(np.random.default_rng(0), [Regime(1200, rho=1.0)], **options)
    positions[500, 0] += 1000
    positions[:700, 4:] = np.nan
    assert np.mean([row.regime_since_s is not None for row in follow(positions) if row]) < 0.02


def test_changes_depend_on_the_look_back_alone_and_survive_a_restart():
    regimes = [Regime(45), BASELINE._replace(steps=37), Regime(130, rho=1.6)] * 6
    positions = simulate_regimes(np.random.default_rng(0), regimes)
    for_ever, settled = follow(positions), 133 + look_back_s(60) // 60
    assert len({row.regime_since_s for row in for_ever[settled:]}) > 4
    assert follow(positions, 133, restart_at=settled + 25)[settled - 133 :] == for_ever[settled:]


def test_a_window_gives_back_its_slots():
    window, added = SlidingSum.start(3, 5, 1), {}
    for slot in (3, 4, 6, 7, 8, 9, 10, 13, 14, 21):
        window.advance(slot)
        window.add(np.array([added.setdefault(slot, 1.0 + slot)]))
        assert window.by_slot()[:, 0].tolist() == [added.get(past, 0.0) for past in range(slot - 4, slot + 1)]
