"""Processor time of the accelerometer features and of activity prediction, one core."""

import time
import timeit
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from herdstream.models.acceleration.features import write_paper_features
from herdstream.models.activity.fitting import fit_classifier
from herdstream.models.activity.inputs import window_inputs
from herdstream.models.activity_features import Context, window_features

PHASE = np.outer(np.arange(96), np.arange(1, 49)) * 2 * np.pi / 96
COSINES, SINES = np.cos(PHASE).astype(np.float32), np.sin(PHASE).astype(np.float32)


def numpy_batch(windows):
    """The 210 in float32 by NumPy's fastest means: one SIMD sort, and the DFT and sums through BLAS."""
    x, y, z = np.ascontiguousarray(windows.transpose(1, 0, 2))
    xx, yy, zz = x * x, y * y, z * z
    xyz, xy, xz, yz = np.sqrt(xx + yy + zz), np.sqrt(xx + yy), np.sqrt(xx + zz), np.sqrt(yy + zz)
    a, b, c = y * z, x * z, x * y
    signals = np.empty((21, *x.shape), np.float32)
    signals[:7] = x, y, z, xyz, xy, xz, yz
    ratios = [(y, x), (z, x), (z, y), (z, xy), (y, xz), (x, yz)]
    ratios += [(a, abs(x) * xyz), (b, abs(y) * xyz), (c, abs(z) * xyz)]
    for angle, (top, bottom) in zip(signals[7:16], ratios, strict=True):
        np.arctan(top / (bottom + 1e-30), out=angle)
    signals[16:] = a * x, a, b, c, np.sqrt(a * a + b * b + c * c) / 2
    signals = signals.reshape(-1, 96)

    mean = signals @ np.full(96, 1 / 96, np.float32)
    centred = signals - mean[:, None]
    squares = np.einsum("ij,ij->i", centred, centred)
    power = (centred @ COSINES) ** 2 + (centred @ SINES) ** 2
    peak = power.argmax(axis=1)
    signals.sort(axis=1)
    quartiles = [
        signals[:, rank] * (1 - part) + signals[:, rank + 1] * part
        for rank, part in ((23, 0.75), (47, 0.5), (71, 0.25))
    ]
    rhythm = np.sqrt(power[np.arange(len(peak)), peak]), 3 / (peak + 1).astype(np.float32), 96 * squares
    statistics = np.stack(
        [mean, np.sqrt(squares / 96), signals[:, 0], *quartiles, signals[:, -1], *rhythm], 1
    )
    return statistics.reshape(21, -1, 10).transpose(1, 0, 2).reshape(-1, 210)


def numpy_features(windows, batch):
    return np.vstack([numpy_batch(windows[first : first + batch]) for first in range(0, len(windows), batch)])


def kernel_features(windows):
    out = np.empty((len(windows), 210), np.float32)
    write_paper_features(windows, out)
    return out


def microseconds(count, function, *arguments):
    """For each of `count` windows, in the best of five runs."""
    call, calls = partial(function, *arguments), max(1, 3000 // count)
    call()
    return min(timeit.repeat(call, timer=time.process_time, number=calls, repeat=5)) / calls / count * 1e6


def main():
    rng = np.random.default_rng(0)
    windows = (rng.normal(size=(10_000, 3, 96)) + np.array([[2], [-5], [8]])).astype(np.float32)
    agree = np.isclose(numpy_batch(windows[:500]), kernel_features(windows[:500]), rtol=1e-3, atol=1e-4)
    assert agree.mean() > 0.999, "the two versions compute different things"

    features, rows = window_features(windows), np.arange(len(windows))
    context = Context().extend(rows // 100, np.ones(len(rows), bool), features)
    inputs, codes = window_inputs(features, context), rng.integers(4, size=len(rows))
    classifier = fit_classifier(inputs, tuple("abcd"), codes, rows % 2, rows, seed=0).classifier

    print("µs a window   210 NumPy  210 kernel  ratio  all features  context  predict  total")
    for count in (1, 30, 100, 1000, 10_000):
        some = slice(count)
        batches = {min(count, batch) for batch in (16, 32, 64, 256, 1024)}
        plain = min(microseconds(count, numpy_features, windows[some], batch) for batch in batches)
        fast = microseconds(count, kernel_features, windows[some])
        steps = (
            microseconds(count, window_features, windows[some]),
            microseconds(count, Context().extend, rows[some], np.ones(count, bool), features[some]),
            microseconds(count, classifier.predict, features[some], context[some]),
        )
        print(
            f"{count:>6} a call{plain:10.2f}{fast:12.2f}{plain / fast:7.1f}"
            f"{steps[0]:14.2f}{steps[1]:9.2f}{steps[2]:9.2f}{sum(steps):7.2f}"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
