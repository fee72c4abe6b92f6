"""Each kind of fault once, to a service under load. benchmarks/faults.py does as many as it is asked to."""

from support.faults import EMBEDDED_FAULTS, KAFKA_FAULTS, schedule, survive
from support.processes import require_kafka


def assert_survives(folder, workers, kinds):
    counts = survive(folder, workers, schedule(kinds, len(kinds), seed=1), seed=1)
    assert counts["requests refused or unanswered"]
    assert counts["repeated frames dropped"]
    assert counts["damaged checkpoints passed over"]


def test_the_embedded_service_loses_and_doubles_nothing(tmp_path):
    assert_survives(tmp_path, 0, EMBEDDED_FAULTS)


def test_two_workers_lose_and_double_nothing_and_agree_with_one(tmp_path):
    require_kafka()
    assert_survives(tmp_path, 2, KAFKA_FAULTS)
