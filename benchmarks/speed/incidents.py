"""The inbox."""

import json
import random

from benchmarks.harness import cpu_s, row, sized, table
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US
from herdstream.records.site.settings import Site
from herdstream.records.storage.store import Store
from herdstream.streams.incidents.alert import Alert
from herdstream.streams.incidents.grouping import group
from herdstream.streams.incidents.inbox import Inbox, Wanted
from herdstream.streams.incidents.ledger import Ledger
from herdstream.streams.log.interface import now_us
from herdstream.streams.web.grants import Grant

EVIDENCE = json.dumps({"title": "Speed", "series": [{"time": list(range(100)), "value": [0.25] * 100}]})


def made_up(count: int, end_us: int) -> list[Alert]:
    """One every ten minutes, among 5,000 animals in 50 herds, half of them in the first. The last 500 go on."""
    draw, alerts = random.Random(0), []
    for number in range(count):
        opened_us, animal = end_us - (count - number) * 10 * MINUTE_US, number % 5000
        closed_us = opened_us + HOUR_US if number < count - 500 else None
        problem, herd = draw.choice(["down", "health", "battery"]), f"h{animal % 2 * (animal // 2 % 50)}"
        alert = Alert(
            str(number), problem, herd, f"a{animal}", problem, "warning", opened_us, closed_us, opened_us
        )
        alert.message, alert.lon, alert.lat, alert.evidence = (
            f"a{animal} has a problem",
            15.0,
            -22.0,
            EVIDENCE,
        )
        alerts.append(alert)
    return alerts


def costs_ms(folder, count):
    end_us, ledger, admin = now_us(), Ledger(Store(folder), Site), Grant("admin", "admin")
    alerts = made_up(count, end_us)

    def once_ms(work, *arguments):
        return 1000 * cpu_s(work, *arguments, repeats=1)

    def reading_ms(grant, use):
        def read():
            with ledger.database.transaction() as connection:
                use(Inbox(connection, grant, end_us))

        return 1000 * cpu_s(read, repeats=5)

    yield "Grouping them all", once_ms(group, alerts)
    yield (
        "Storing them all",
        once_ms(lambda: [ledger.fold(alerts[at : at + 2000]) for at in range(0, count, 2000)]),
    )
    for name, grant, wanted in (
        ("The newest page, with its counts", admin, Wanted()),
        ("The open and acknowledged ones", admin, Wanted(("open", "acknowledged"))),
        ("A page a year back", admin, Wanted(("resolved",), before=(end_us - 365 * DAY_US, ""))),
        ("One animal's", admin, Wanted(animal_id="a7")),
        ("A page for a token with a small herd", Grant("a", "viewer", ("h3",)), Wanted()),
        ("For a token with half of all animals", Grant("a", "viewer", ("h0",)), Wanted()),
        ("For a coarse and delayed token", Grant("a", "viewer", None, 5000, "7d"), Wanted()),
    ):
        yield name, reading_ms(grant, lambda inbox: inbox.listing(wanted))
    newest = group(alerts[-1:])[0].id
    yield "One incident", reading_ms(admin, lambda inbox: inbox.details(newest))
    crowd = [
        Alert(f"f{n}", "fence", "h0", f"a{n}", "fence", "critical", end_us, None, end_us) for n in range(301)
    ]
    yield "Storing one more alert", once_ms(ledger.fold, crowd[:1])
    yield "Storing 300 animals through one fence", once_ms(ledger.fold, crowd[1:])
    yield "The file's size, in MB", ledger.database.path.stat().st_size / 1e6


def inbox(folder):
    """Milliseconds of CPU without HTTP, with made-up incidents. The smaller inbox is the larger one's
    baseline.
    """
    counts = sized((10_000, 100_000), smoke=(1000,))
    columns = [dict(costs_ms(folder / str(count), count)) for count in counts]
    table("Work", *(f"{count:,} incidents" for count in counts))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


PARTS = (inbox,)
