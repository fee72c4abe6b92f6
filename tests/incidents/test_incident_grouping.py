import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdstream.models.units import HOUR_US
from herdstream.records.site.notify import PROBLEMS
from herdstream.streams.incidents.alert import alerts_of
from herdstream.streams.incidents.grouping import group
from support.incidents import NOON_US, Farm, alert_row, alert_table


def row(problem, animal="daisy", hour=0, until=None, **changes):
    closed = None if until is None else NOON_US + until * HOUR_US
    opened = NOON_US + hour * HOUR_US
    return alert_row(problem, animal, opened, opened=opened, closed=closed, **changes)


def grouped(*rows):
    return group(alerts_of(alert_table(rows)))


def outage(herd, hour=0, until=None):
    return row("outage", None, hour, until, herd=herd)


def silence(hour=0, **changes):
    return row("collar", hour=hour, rule="silent", **changes)


CASES = {
    "two animals down": ([row("down"), row("down", "bella")], [1, 1]),
    "one name in two herds": ([row("down"), row("down", herd="south")], [1, 1]),
    "a low battery and a death": ([row("battery"), row("down", hour=1)], [1, 1]),
    "a low battery, then silence": ([row("battery"), silence(30)], [2]),
    "a low battery on a dropped collar": ([row("battery"), row("collar", hour=1)], [1, 1]),
    "in heat and off her feed": ([row("oestrus"), row("health", hour=1)], [2]),
    "flapping": ([row("health", hour=h, until=h + 1) for h in range(0, 400, 4)], [100]),
    "again the next day": ([row("health", until=1), row("health", hour=24)], [1, 1]),
    "a battery that sags each night": ([row("battery", hour=h, until=h + 6) for h in (0, 24, 48)], [3]),
    "strays, then gets out": ([row("apart"), row("fence", hour=1)], [2]),
    "gets out, then falls": ([row("fence"), row("apart", hour=1), row("down", hour=2)], [2, 1]),
    "300 through a fence": ([row("fence", f"a{n}", n // 100) for n in range(300)], [300]),
    "two escapes a day apart": ([row("fence"), row("fence", "bella", 24)], [1, 1]),
    "two escapes 50 km apart": ([row("fence"), row("fence", "bella", lon=15.5)], [1, 1]),
    "an escape across the date line": ([row("fence", lon=179.999), row("fence", "b", lon=-179.999)], [2]),
    "a stampede that splits the herd": ([row("disturbance", None), row("split", None, 1)], [2]),
    "low pasture and a split": ([row("pasture", None), row("split", None, 1)], [1, 1]),
    "a gateway outage": ([*(outage(f"h{n}", n % 3) for n in range(40)), silence(1)], [41]),
    "an outage after another's long one": ([outage("a"), outage("b", 100)], [1, 1]),
    "a simulated herd's outage": ([outage("a"), outage("simulated-b")], [1, 1]),
    "a death in an outage": ([outage("north"), row("down")], [1, 1]),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_one_problem(case):
    rows, sizes = CASES[case]
    assert [len(each.alerts) for each in grouped(*rows)] == sizes


def test_a_fallen_cow_is_one_incident_under_its_gravest_alert():
    rows = [row("health", rule="slow"), row("health", hour=1, rule="grazing"), row("apart", hour=2)]
    (incident,) = grouped(*rows, row("down", hour=3), row("unusual", hour=4))
    assert (incident.title, incident.lead.severity) == ("daisy has down", "critical")
    assert (incident.opened_us, incident.closed_us, len(incident.rules)) == (NOON_US, None, 5)
    assert incident.id == grouped(rows[0])[0].id


def test_the_title_is_of_what_goes_on_and_counts_a_crowd():
    assert grouped(row("health"), row("down", hour=1, until=2))[0].title == "daisy has health"
    assert grouped(*(row("fence", name) for name in "abc"))[0].title == "a has fence (and 2 more animals)"


def test_a_data_frame_reads_like_a_table():
    table = alert_table([row("down", until=2), row("split", None)])
    assert alerts_of(pa.Table.from_pandas(table.to_pandas())) == alerts_of(table)


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(PROBLEMS)), st.sampled_from("ab"), st.integers(1, 9), st.integers(1, 20)
        ),
        max_size=8,
    )
)
def test_a_service_makes_the_incidents_that_a_backtest_does(drawn):
    rows, hour = [], 0
    for problem, name, after_h, lasts_h in drawn:
        hour += after_h
        of_herd = problem in ("outage", "split", "disturbance", "travel", "pasture")
        rows.append(
            row(problem, None if of_herd else name, hour, hour + lasts_h, herd=name if of_herd else "a")
        )
    events = [(each["raised"], each | {"closed": None}) for each in rows] + [
        (each["closed"], each) for each in rows
    ]
    with tempfile.TemporaryDirectory() as folder:
        farm = Farm(Path(folder), "")
        for farm.now_us, each in sorted(events, key=lambda event: event[0]):
            farm.ledger.fold(alerts_of(alert_table([each])))
        found = {each["id"]: (each["rules"], each["state"]) for each in farm.incidents()}
    assert found == {each.id: (each.rules, "resolved") for each in grouped(*rows)}
