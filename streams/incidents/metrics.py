"""Prometheus metrics of incidents and their delivery."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from herdstream.records.errors import HerdstreamError
from herdstream.streams.incidents.desk import Desk
from herdstream.streams.incidents.health import health_of


def incident_metrics(desk: Desk) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "herdstream_incidents_failing", "1 while alerts cannot be made into incidents", desk.is_failing
    )
    try:
        health = health_of(desk.ledger.database, list(desk.ledger.site().notify.recipients))
    except (HerdstreamError, OSError):
        return
    incidents = GaugeMetricFamily("herdstream_incidents", "Incidents that are not resolved", labels=["state"])
    for state, count in health.incidents.items():
        incidents.add_metric([state], count)
    yield incidents
    # A recipient's name may be a herd's or a person's, so it is no label.
    yield GaugeMetricFamily(
        "herdstream_notices_waiting", "Notices in the outbox, also those held until later", health.waiting
    )
    yield GaugeMetricFamily(
        "herdstream_recipients_failing",
        "Recipients that cannot be reached",
        len(health.failing | desk.mistakes),
    )
