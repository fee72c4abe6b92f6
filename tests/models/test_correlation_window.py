import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from herdstream.models.correlation.window import SlidingSum


@given(st.integers(-20, 20), st.lists(st.tuples(st.integers(0, 12), st.integers(1, 99)), max_size=40))
def test_the_total_is_that_of_the_last_slots(slot, arrivals):
    window, added = SlidingSum.start(slot, slots=5, terms=1), []
    for slots_later, value in arrivals:
        slot += slots_later
        window.advance(slot)
        window.add(np.array([float(value)]))
        added.append((slot, value))
        assert window.total()[0] == sum(value for at, value in added if at > slot - 5)


def test_an_outlier_leaves_no_trace():
    window = SlidingSum.start(0, slots=4, terms=1)
    for slot, value in enumerate([1.0, 1e30, 1.0, 1.0, 1.0, 1.0]):
        window.advance(slot)
        window.add(np.array([value]))
    assert window.total()[0] == 4
