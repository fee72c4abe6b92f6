"""What every rule must do. A file in `rules/` joins by being there, and a case in `alert_cases` adds to it."""

import json
import re
from functools import cache

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from herdstream.records.site.alerts import rule_names
from herdstream.records.site.notify import PROBLEMS, SEVERITIES
from herdstream.streams.alerts.rules import all_rules
from herdstream.streams.alerts.watch import LOOK_BACK_US
from support import ROOT
from support.alert_cases import CASES, DAYS, ONSET_H
from support.watching import Herd, box, rows, site, watched

RULES = {rule.name: rule for rule in all_rules()}
each_rule = pytest.mark.parametrize("name", RULES)


def only(name, resolver):
    """The same site with every other rule off."""
    alerts = msgspec.structs.replace(resolver.roster.alerts, off=tuple(RULES.keys() - {name}))
    return type(resolver)(msgspec.structs.replace(resolver.roster, alerts=alerts))


@cache
def whole(name):
    case = CASES[name]()
    return watched(case.tables, case.resolver)


def test_every_file_is_one_documented_rule():
    assert sorted(RULES) == rule_names()
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for rule in RULES.values():
        assert rule.problem in PROBLEMS and rule.severity in SEVERITIES
        assert f"`{rule.name}`" in manual
        assert not (rule.urgent and rule.explained_by)
        assert all(feed.keep_us <= LOOK_BACK_US for feed in (*rule.judges, *rule.reads))


@pytest.mark.parametrize("name", CASES)
def test_its_case_gives_one_timely_alert_that_explains_itself_and_ends(name):
    case, alerts = CASES[name](), whole(name)
    assert alerts.rule.tolist() == [name]
    alert = alerts.iloc[0]
    assert (alert.animal_id if pd.notna(alert.animal_id) else None) == case.animal_id
    assert alert.opened <= alert.raised < alert.closed and not alert.notify
    assert ONSET_H <= alert.raised <= ONSET_H + case.within_h
    assert abs(alert.lon - 36) < 0.2 and not re.search(r"3[56]\.\d{3}", alert.message + alert.evidence)
    assert not re.search(r"\bnan\b|\binf\b|[{}]", alert.message)
    evidence = json.loads(alert.evidence)
    assert evidence["title"] and 1 < sum(len(each["value"]) for each in evidence["series"]) <= 200
    assert all(len(each["time"]) == len(each["value"]) for each in evidence["series"])


@pytest.mark.parametrize("name", CASES)
def test_batches_and_restarts_change_nothing(name):
    case, random = CASES[name](), np.random.default_rng(len(name))
    cuts_h = np.sort(
        np.append(random.uniform(0, DAYS * 24, 5), ONSET_H + random.uniform(0, case.within_h + 1, 4))
    )
    pd.testing.assert_frame_equal(
        watched(case.tables, only(name, case.resolver), cuts_h, restart=True), whole(name)
    )


def noise(rule, animals, hours, wild):
    """Every table that a rule reads, with nonsense or with small steady values in its columns."""
    random, columns = np.random.default_rng(0), {}
    for feed in (*rule.judges, *rule.reads):
        for column in feed.columns if feed.table not in ("", "fixes") else ():
            shape = animals, len(hours)
            values = (
                random.choice([np.nan, np.inf, -1e38, 0, 1, 5, 1e9], shape)
                if wild
                else np.full(shape, 5000.0)
            )
            columns.setdefault(feed.table, {"known": 1.0, "herd_id": "herd", "variable": "x"})[column] = (
                values
            )
    return {table: rows(hours, animals, **values) for table, values in columns.items()}


@each_rule
def test_nonsense_and_odd_herds_raise_no_error_and_batches_still_change_nothing(name):
    herd = Herd(5, days=5, step_min=45)
    herd.xy_m[herd.random.random(herd.xy_m.shape[:2]) < 0.3] = np.nan
    herd.xy_m[1], herd.xy_m[2, 1:] = 0, np.nan
    herd.xy_m[3, 90:] *= 3e4
    zones = {"pen": box(-40, -40, 40, 40)}
    settings = {
        "stay_inside": ["pen"],
        "keep_out": ["pen"],
        "near_m": {"pen": 9},
        "near_animal_m": {"a1": 30},
    }
    resolver = only(name, site(zones, {"paddocks": {"field": box(-60, -60, 60, 60)}}, **settings))
    tables = herd.tables() | noise(RULES[name], 5, herd.whole_hours, wild=True)
    alerts = watched(tables, resolver)
    pd.testing.assert_frame_equal(watched(tables, resolver, [0.1, 30, 71.3, 100], restart=True), alerts)
    assert all(json.loads(each)["title"] for each in alerts.get("evidence", ()))


@pytest.mark.parametrize(
    ("animals", "days", "step_min", "planar"),
    [
        (12, 9, 10, False),
        (1, 9, 60, True),
        (2, 9, 240, False),
        (3, 40, 1440, False),
        (4, 0.01, 1, False),
        (1, 0.01, 60, True),
    ],
)
def test_a_healthy_herd_is_left_alone_whatever_its_size_and_rate(animals, days, step_min, planar):
    herd = Herd(animals, days, step_min)
    herd.xy_m *= 1 + step_min / 60
    if days > 1:
        herd.add(
            "readings",
            grazing_min=herd.noisy(25),
            rumination_min=herd.noisy(20),
            battery_v=herd.noisy(3.6, 0.005),
        )
    herd.xy_m[:, 1:][herd.random.random(herd.xy_m[:, 1:].shape[:2]) < 0.05] = np.nan
    herd.xy_m[herd.random.random(herd.xy_m.shape[:2]) < 0.005] += 700
    assert watched(herd.tables(planar=planar)).rule.tolist() == []


def test_rows_with_no_time_or_a_flag_are_left_out():
    herd = Herd(1, days=1)
    herd.xy_m[:] = 0
    fixes = herd.tables()["fixes"]
    assert watched({"fixes": fixes}).rule.tolist() == ["immobile"]
    for name, column in (
        ("flag", pa.array(["hdop"] * len(fixes))),
        ("time", pa.nulls(len(fixes), fixes["time"].type)),
    ):
        assert watched({"fixes": fixes.set_column(fixes.column_names.index(name), name, column)}).empty
