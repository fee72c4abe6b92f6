"""A published activity classifier."""

from herdstream.models.activity.classifier import Classifier
from herdstream.records.storage.registry import Version
from herdstream.streams.engine.activity_model import ActivityModel


def load(version: Version) -> ActivityModel:
    classifier = Classifier.from_arrays(version.arrays)
    lowest_hz, highest_hz = map(float, version.description["rates_hz"])
    return ActivityModel(
        version.name,
        classifier,
        version.description["simulated"],
        (lowest_hz, highest_hz),
        classifier.span,
        reads_gps=classifier.with_gps is not None,
    )
