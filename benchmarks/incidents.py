"""How fast the inbox answers when it is full, and how fast alerts are folded into it. The alerts are made up."""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable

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


def cpu_ms(work: Callable[[], object], repeats: int = 1) -> float:
    spent_s = []
    for _ in range(repeats):
        started_s = time.process_time()
        work()
        spent_s.append(time.process_time() - started_s)
    return 1000 * statistics.median(spent_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=100_000)
    count, end_us = parser.parse_args().incidents, now_us()
    alerts = made_up(count, end_us)
    print(f"CPU time, with {count:,} incidents")
    print(f"{cpu_ms(lambda: group(alerts)):9.1f} ms  grouping them all")
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger(Store(folder), Site)
        filling_ms = cpu_ms(lambda: [ledger.fold(alerts[at : at + 2000]) for at in range(0, count, 2000)])
        print(
            f"{filling_ms:9.1f} ms  storing them all, in {ledger.database.path.stat().st_size / 1e6:.0f} MB"
        )

        def read(grant: Grant, use: Callable[[Inbox], object]) -> object:
            with ledger.database.transaction() as connection:
                return use(Inbox(connection, grant, end_us))

        admin = Grant("admin", "admin")
        for name, grant, wanted in (
            ("the newest page", admin, Wanted()),
            ("the open ones", admin, Wanted(("open",))),
            ("the open and acknowledged ones", admin, Wanted(("open", "acknowledged"))),
            ("a page a year back", admin, Wanted(("resolved",), before=(end_us - 365 * DAY_US, ""))),
            ("one animal's", admin, Wanted(animal_id="a7")),
            ("a token for a small herd", Grant("a", "viewer", ("h3",)), Wanted()),
            ("a token for half of all animals", Grant("a", "viewer", ("h0",)), Wanted()),
            ("a coarse and delayed token", Grant("a", "viewer", None, 5000, "7d"), Wanted()),
        ):
            print(f"{cpu_ms(lambda: read(grant, lambda inbox: inbox.listing(wanted)), 9):9.1f} ms  {name}")
        newest = group(alerts[-1:])[0].id
        print(f"{cpu_ms(lambda: read(admin, lambda inbox: inbox.details(newest)), 9):9.1f} ms  one incident")
        crowd = [
            Alert(f"f{n}", "fence", "h0", f"a{n}", "fence", "critical", end_us, None, end_us)
            for n in range(301)
        ]
        print(f"{cpu_ms(lambda: ledger.fold(crowd[:1])):9.1f} ms  storing one more alert")
        print(f"{cpu_ms(lambda: ledger.fold(crowd[1:])):9.1f} ms  storing 300 animals through one fence")


if __name__ == "__main__":
    main()
