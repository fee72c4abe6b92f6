"""Prometheus metrics, made from the partitions' statuses. No label names an animal or a herd."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from herdstream.models.flag_reasons import FLAG_NAMES
from herdstream.models.units import SECOND_US
from herdstream.records.messages import DEAD_LETTER_KINDS
from herdstream.records.observations import SCHEMAS
from herdstream.records.results import RESULTS
from herdstream.streams.incidents.desk import Desk
from herdstream.streams.incidents.metrics import incident_metrics
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.log.status import LATENCY_EDGES_S, Status

# Every series is there from the start, so that `increase` sees its first event.
_COUNTERS = (
    ("observations", "kind", SCHEMAS, "Observations that the live engines have taken"),
    ("results", "table", RESULTS, "Rows of results that the live engines have given"),
    ("flagged", "reason", FLAG_NAMES[1:], "Observations flagged as doubtful"),
    ("dead_letters", "reason", DEAD_LETTER_KINDS, "Messages that could not be used"),
)
_SUMS = (
    ("herds", "Herds that the live engines have seen"),
    ("animals", "Animals that the live engines have seen"),
    ("unknown_collars", "Collars that the site file does not list"),
)


class ServiceCollector(Collector):
    def __init__(self, ingest: Ingest, desk: Desk | None = None) -> None:
        self._ingest, self._desk = ingest, desk

    def collect(self) -> Iterator[Metric]:
        statuses = list(self._ingest.log.statuses().values())
        reviser = self._ingest.reviser
        yield GaugeMetricFamily(
            "herdstream_healthy", "1 while /healthz answers 200", not self._ingest.problem()
        )
        yield GaugeMetricFamily(
            "herdstream_recompute_waiting", "Spans that wait to be recomputed", reviser.waiting
        )
        yield GaugeMetricFamily(
            "herdstream_upkeep_failing", "1 while recomputation or compaction fails", bool(reviser.failure)
        )
        # Until every partition has reported, sums would fall short, and then look like a burst of traffic.
        if len(statuses) == self._ingest.log.partitions:
            yield from _totals(statuses)
            yield _latency(statuses)
        yield from _by_partition(statuses)
        if self._desk:
            yield from incident_metrics(self._desk)


def _totals(statuses: list[Status]) -> Iterator[Metric]:
    for group, label, names, description in _COUNTERS:
        totals = Counter(dict.fromkeys(names, 0))
        for status in statuses:
            totals.update(status.counts.get(group, {}))
        counter = CounterMetricFamily(f"herdstream_{group}", description, labels=[label])
        for name, total in totals.items():
            counter.add_metric([name], total)
        yield counter
    for name, description in _SUMS:
        yield GaugeMetricFamily(
            f"herdstream_{name}", description, sum(getattr(each, name) for each in statuses)
        )


def _latency(statuses: list[Status]) -> Metric:
    counts = accumulate(map(sum, zip(*(status.latency_counts for status in statuses), strict=True)))
    return HistogramMetricFamily(
        "herdstream_latency_seconds",
        "From a frame's arrival until its engine has given its results",
        list(zip(map(floatToGoString, LATENCY_EDGES_S), counts, strict=True)),
        sum(status.latency_sum_s for status in statuses),
    )


def _by_partition(statuses: list[Status]) -> Iterator[Metric]:
    lag, watermark, checkpoint = (
        GaugeMetricFamily(f"herdstream_{name}_seconds", description, labels=["partition"])
        for name, description in (
            ("lag", "Age of the last tick read"),
            ("watermark_age", "How far the slowest live herd's measures are behind the clock"),
            ("checkpoint_age", "Time since the last commit"),
        )
    )
    for status in statuses:
        number = [status.partition.rpartition("/")[2]]
        if status.clock_us:
            lag.add_metric(number, time.time() - status.clock_us / SECOND_US)
        watermark.add_metric(number, status.watermark_age_s)
        checkpoint.add_metric(number, time.time() - status.stored_at_s)
    models = GaugeMetricFamily(
        "herdstream_model_partitions", "Partitions that run a model", labels=["kind", "version"]
    )
    running = (
        each for status in statuses for each in ({"activity": status.activity_model} | status.models).items()
    )
    for kind_and_version, partitions in Counter(running).items():
        models.add_metric(kind_and_version, partitions)
    yield from (lag, watermark, checkpoint, models)
