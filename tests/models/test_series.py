import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from herdstream.models.positions import alignment
from herdstream.models.series import Series, sort_rows
from herdstream.models.units import HOUR_US, MINUTE_US, SECOND_US

BATCHES = st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(-3, 30)), max_size=6), max_size=4)


@given(BATCHES)
def test_a_series_keeps_the_first_row_of_each_instant_whichever_way_it_came(batches):
    series, expected = Series.empty(3, np.float32), {}
    for number, batch in enumerate(batches):
        animal, time_us = np.array(batch, np.int64).reshape(-1, 2).T.copy()
        columns = np.tile(10 * number + np.arange(len(batch), dtype=np.float32), (3, 1))
        in_order = True
        for (own, at_us), value in zip(batch, columns[0], strict=True):
            in_order &= all(earlier_us < at_us for other, earlier_us in expected if other == own)
            expected.setdefault((own, at_us), value)
        assert series.append(animal, time_us, columns, 3) == in_order
        if not in_order:
            order = sort_rows(animal, time_us, np.ones(len(batch), bool), 3)
            series.merge(order, animal, time_us, columns.T.copy(), 3)
    animals = np.repeat(np.arange(series.animals), np.diff(series.offsets))
    held = zip(zip(animals, series.time_us, strict=True), series.values[:, 2], strict=True)
    assert list(held) == sorted(expected.items())


@given(st.lists(st.integers(3, 3000), min_size=1, max_size=25))
def test_a_collars_interval_is_the_lower_median_of_its_recent_ones(gaps_min):
    time_us = np.cumsum([0, *gaps_min]) * MINUTE_US
    recent_us = np.diff(time_us)[-15:]
    horizon_us = max(HOUR_US, 32 * np.quantile(recent_us, 0.5, method="lower"))
    recent_us = recent_us[time_us[-len(recent_us) - 1 : -1] >= time_us[-1] + SECOND_US - horizon_us]
    expected_us = np.quantile(recent_us, 0.5, method="lower") if len(recent_us) else 0
    found_us = alignment.animal_interval_us(time_us, int(time_us[-1]) + SECOND_US)
    assert found_us == (expected_us if expected_us <= alignment.MAX_INTERVAL_US else 0)
