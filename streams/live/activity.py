"""A published activity classifier."""

from herdstream.models.activity import Classifier
from herdstream.records.registry import Version
from herdstream.streams.activity_model import ActivityModel


def load(version: Version) -> ActivityModel:
    description = version.description
    return ActivityModel(
        version.name,
        Classifier.from_arrays(version.arrays),
        description["simulated"],
        tuple(description["rates_hz"]),
    )
