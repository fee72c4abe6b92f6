"""The script that `process` is compared with. It uses nothing of herdstream's.

It only reads a file of 32 Hz acceleration, computes the paper's 210 features in batched float32 NumPy, and runs
scikit-learn's SVM on their principal components.

    python benchmarks/numpy_svm.py train LABELLED.parquet MODEL
    python benchmarks/numpy_svm.py classify FILE.parquet MODEL
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

MOST_EXAMPLES = 10_000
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


def numpy_features(windows, batch=256):
    return np.vstack([numpy_batch(windows[first : first + batch]) for first in range(0, len(windows), batch)])


def read_windows(path):
    table = pq.read_table(path)
    animal = table["animal_id"].combine_chunks().indices.to_numpy()
    order = np.argsort(animal.astype(np.int16), kind="stable")
    signal = np.stack([table[f"acc_{axis}"].to_numpy()[order].reshape(-1, 96) for axis in "xyz"], axis=1)
    return signal, table["activity"].take(order[::96])


def train(path, model):
    signal, labels = read_windows(path)
    some = slice(None, None, -(-len(signal) // MOST_EXAMPLES))
    pipeline = make_pipeline(StandardScaler(), PCA(0.95), SVC())
    model.write_bytes(pickle.dumps(pipeline.fit(numpy_features(signal[some]), labels.to_numpy()[some])))


def classify(path, model):
    return pickle.loads(model.read_bytes()).predict(numpy_features(read_windows(path)[0]))


if __name__ == "__main__":
    {"train": train, "classify": classify}[sys.argv[1]](*map(Path, sys.argv[2:]))
