"""What each partition tells the web process about itself, and the Prometheus metrics made of it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import msgspec
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from herdstream.models.units import SECOND_US
from herdstream.records.observations import SCHEMAS
from herdstream.records.results import RESULTS


class Status(msgspec.Struct, frozen=True):
    partition: str
    # The next message to read, and the first whose effects are not in the store yet.
    offset: int
    stored_offset: int
    # The first that would be read again if the checkpoint were damaged.
    needed_offset: int
    # The time of the last tick read.
    clock_us: int
    stored_at_s: float
    herds: int
    animals: int
    unknown_collars: int
    activity_model: str
    # Totals since the log began, by group and name.
    counts: dict[str, dict[str, int]]


_COUNTERS = (
    ("observations", "kind", SCHEMAS, "Observations that the engines have taken"),
    ("results", "table", RESULTS, "Rows of results that the engines have given"),
    ("flagged", "reason", (), "Observations flagged as doubtful"),
)


class StatusCollector(Collector):
    def __init__(self, statuses: Callable[[], Iterable[Status]]) -> None:
        self._statuses = statuses

    def collect(self) -> Iterator[Metric]:
        statuses = list(self._statuses())
        totals = {group: Counter(dict.fromkeys(names, 0)) for group, _, names, _ in _COUNTERS}
        for group, label, _, description in _COUNTERS:
            counter = CounterMetricFamily(f"herdstream_{group}", description, labels=[label])
            for status in statuses:
                totals[group].update(status.counts.get(group, {}))
            for name, total in totals[group].items():
                counter.add_metric([name], total)
            yield counter
        yield CounterMetricFamily(
            "herdstream_dead_letters", "Messages that could not be used", totals["results"]["dead_letters"]
        )
        yield GaugeMetricFamily("herdstream_herds", "Herds seen", sum(status.herds for status in statuses))
        yield GaugeMetricFamily(
            "herdstream_animals", "Animals seen", sum(status.animals for status in statuses)
        )
        unknown = sum(status.unknown_collars for status in statuses)
        yield GaugeMetricFamily(
            "herdstream_unknown_collars", "Collars that the site file does not list", unknown
        )
        lag = GaugeMetricFamily("herdstream_lag_seconds", "Age of the last tick read", labels=["partition"])
        age = GaugeMetricFamily(
            "herdstream_checkpoint_age_seconds", "Time since the last commit", labels=["partition"]
        )
        for status in statuses:
            number = status.partition.rpartition("/")[2]
            if status.clock_us:
                lag.add_metric([number], time.time() - status.clock_us / SECOND_US)
            age.add_metric([number], time.time() - status.stored_at_s)
        models = GaugeMetricFamily(
            "herdstream_model_partitions", "Partitions that run a model", labels=["kind", "version"]
        )
        for version, partitions in Counter(status.activity_model for status in statuses).items():
            models.add_metric(["activity", version], partitions)
        yield from (lag, age, models)
