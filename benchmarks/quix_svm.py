"""The Quix Streams program that the service is compared with. It uses nothing of herdstream's.

It only collects each collar's 3 s windows, and gives them the features and the SVM of `numpy_svm.py`.

    python benchmarks/quix_svm.py WAY BROKER TOPIC MODEL WINDOWS

WAY is one of `WAYS`. It prints the wall and processor seconds from the first message until so many
windows have a class.
"""

import pickle
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np
from numpy_svm import numpy_features
from quixstreams import Application
from quixstreams.sinks import BatchingSink

WAYS = ("each", "batched", "unwindowed")
BATCH_WINDOWS = 5000


class Classes(BatchingSink):
    def __init__(self, model, wanted):
        super().__init__()
        self._model, self._wanted, self._started = model, wanted, None

    def burst(self, rows):
        self._started = self._started or (time.monotonic(), time.process_time())
        return [rows[0][axis] for axis in ("acc_x", "acc_y", "acc_z")]

    def classify(self, windows):
        self._wanted -= len(self._model.predict(numpy_features(np.array(windows, np.float32))))
        if self._wanted <= 0:
            print(time.monotonic() - self._started[0], time.process_time() - self._started[1], flush=True)
            sys.exit()

    def write(self, batch):
        self.classify([item.value for item in batch])


def main(way, broker, topic, model, windows):
    classes = Classes(pickle.loads(Path(model).read_bytes()), int(windows))
    with tempfile.TemporaryDirectory() as state:
        app = Application(
            broker,
            consumer_group=uuid.uuid4().hex,
            auto_offset_reset="earliest",
            commit_every=BATCH_WINDOWS,
            commit_interval=1,
            state_dir=state,
            loglevel="ERROR",
        )
        source = app.topic(topic, timestamp_extractor=lambda rows, *_: int(rows[0]["time"] * 1000))
        stream = app.dataframe(source).apply(classes.burst)
        if way != "unwindowed":
            stream = stream.tumbling_window(3000).collect().final().apply(lambda window: window["value"][0])
        if way == "each":
            stream.update(lambda window: classes.classify([window]))
        else:
            stream.sink(classes)
        app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
