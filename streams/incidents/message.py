"""What a recipient is sent. It is stored with its notice, so that a retry says the same."""

from typing import NamedTuple

from herdstream.records.site.notify import Recipient
from herdstream.records.site.settings import Site
from herdstream.streams.incidents.describing import Json, iso, row_of, summary_of
from herdstream.streams.incidents.grouping import Incident
from herdstream.streams.incidents.handling import Handling
from herdstream.streams.incidents.planning import Notice, as_seen_by

# This keeps a body under the 20 kB that Standard Webhooks advises.
MOST_ALERTS = 20
TEST = "test"


class Message(NamedTuple):
    id: str
    # With the keys type, timestamp and data.
    body: Json
    # The recipient's own id for an earlier message of the same incident.
    reference: str | None = None

    @property
    def kind(self) -> str:
        return str(self.body["type"]).removeprefix("incident.")


def body_of(
    notice: Notice, incident: Incident, handling: Handling, recipient: Recipient, site: Site, now_us: int
) -> Json:
    seen = as_seen_by(incident, recipient)
    lead = seen.lead
    alerts = sorted(
        seen.alerts, key=lambda each: (each is not lead, each.closed_us is not None, -each.gravity)
    )
    hidden = {} if recipient.positions else {"lon": None, "lat": None}
    data = summary_of(seen, handling) | {"alerts": [row_of(each) | hidden for each in alerts[:MOST_ALERTS]]}
    if notice.kind == "resolved":
        # What this recipient is told of may be over while the rest of the incident goes on.
        data |= {"state": "resolved", "resolved": data["resolved"] or iso(seen.closed_us)}
    address = site.notify.dashboard_url
    data["url"] = address and f"{address.rstrip('/')}/#/incidents/{incident.id}"
    return {"type": f"incident.{notice.kind}", "timestamp": iso(now_us), "data": data}
