from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdstream.models.activity_features import CONTEXT_NAMES, FEATURE_NAMES, Context, window_features
from support.collar_signals import unruly

WINDOWS = unruly(np.random.default_rng(0), 300)


def test_names_are_distinct_and_cover_the_columns():
    features = window_features(WINDOWS)
    assert features.dtype == np.float32 and features.flags.c_contiguous
    assert features.shape == (300, len(set(FEATURE_NAMES)))
    assert len(set(FEATURE_NAMES + CONTEXT_NAMES)) == len(FEATURE_NAMES + CONTEXT_NAMES)


def test_no_windows_give_no_rows():
    features = window_features(WINDOWS[:0])
    context = Context().extend(np.zeros(0, np.int64), np.zeros(0, bool), features)
    assert (features.shape, context.shape) == ((0, len(FEATURE_NAMES)), (0, len(CONTEXT_NAMES)))


@pytest.mark.parametrize("size", [1, 7, 33, 129])
def test_a_window_does_not_depend_on_its_batch(size):
    pieces = [window_features(WINDOWS[first : first + size]) for first in range(0, 300, size)]
    np.testing.assert_allclose(np.vstack(pieces), window_features(WINDOWS), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("size", [0, 1e-42, 1e-20, 1e-8, 16384, 1e12, 3e38])
def test_any_finite_signal_gives_finite_features(size):
    signs = np.random.default_rng(1).choice([-1, 0, 1], (20, 3, 96))
    signs[0], signs[1] = 1, np.resize([1, -1], 96)
    assert np.isfinite(window_features(np.float32(size * signs))).all()


def test_misshapen_input_is_refused_before_a_kernel_reads_past_it():
    with pytest.raises(ValueError, match=r"\(n, 3, 96\)"):
        window_features(WINDOWS[:, :, :90])
    features, follows = window_features(WINDOWS[:2]), np.ones(2, bool)
    with pytest.raises(ValueError, match="one row for each"):
        Context().extend(np.zeros(3, np.int64), follows, features)
    with pytest.raises(ValueError, match="negative"):
        Context().extend(np.array([-1, 0]), follows, features)


def reference_context(animal, follows, features):
    runs, rows = {}, []
    for index, unbroken, row in zip(animal, follows, features[:, 210:].astype(np.float64), strict=True):
        run = runs[index] = [*runs.get(index, []), row] if unbroken else [row]
        means = {
            f"{name}_last_{seconds}s": mean
            for seconds in (9, 18, 60)
            for name, mean in zip(FEATURE_NAMES[210:], np.mean(run[-seconds // 3 :], axis=0), strict=True)
        }
        rows.append([means[name] for name in CONTEXT_NAMES])
    return rows


@given(seed=st.integers(0, 2**32), cuts=st.lists(st.integers(0, 300), max_size=12))
def test_context_is_the_trailing_mean_however_calls_are_cut_and_checkpointed(seed, cuts):
    rng = np.random.default_rng(seed)
    animal, follows, features = rng.choice([0, 1, 9], 300), rng.random(300) > 0.03, window_features(WINDOWS)
    context, found = Context(), np.empty((300, len(CONTEXT_NAMES)))
    for rows in np.split(np.arange(300), sorted(cuts)):
        rows = rows[np.argsort(animal[rows], kind="stable")]
        found[rows] = context.extend(animal[rows], follows[rows], features[rows])
        context = Context(**asdict(context))
    np.testing.assert_allclose(found, reference_context(animal, follows, features), rtol=1e-5, atol=1e-6)


def test_context_keeps_under_2_kb_an_animal():
    context = Context()
    for _ in range(30):
        context.extend(np.arange(100), np.ones(100, bool), window_features(WINDOWS[:100]))
    assert sum(array.nbytes for array in asdict(context).values()) < 100 * 2048
