"""Faults that hurt users of other trackers, and what live herds do that played ones do not."""

import numpy as np
import pyarrow as pa
import pytest

from herdstream.records import arrays
from herdstream.records.roster import Animal, Deployment
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.streams.alerts.watch import Watch
from support.alert_cases import of_herd
from support.watching import DEGREE_M, LAT, LON, Herd, Live, at, box, rows, site, watched

FARM = {"zones": {"farm": box(-100, -100, 100, 100)}, "stay_inside": ["farm"]}


def fixes(hours, east_m, flag=""):
    return {
        "fixes": rows(np.array(hours, float), 1, lon=LON + np.array(east_m) / DEGREE_M, lat=LAT, flag=flag)
    }


def test_fixes_out_of_order_give_one_exit_and_no_return():
    live = Live(site(**FARM))
    for arrival, (hour, east_m) in enumerate([(9, 0), (12, 300), (10, 0), (12.17, 300), (11, 0)]):
        live.tick(12.2 + arrival / 4, fixes([hour], [east_m]))
    assert live.alerts[["rule", "opened", "notify"]].to_numpy().tolist() == [["outside_fence", 12, True]]
    assert live.alerts.closed.isna().all() and sum(map(bool, live.written)) == 1


def test_jitter_at_the_fence_is_waited_out_and_being_outside_from_the_start_is_not_missed():
    minutes = np.arange(240) / 60
    jitter_m = 100 + np.random.default_rng(0).normal(0, 12, 240)
    jitter_m[100:103] = 400
    assert watched(fixes(minutes, jitter_m), site(**FARM)).empty
    assert watched(fixes(minutes, jitter_m + 100), site(**FARM)).opened.tolist() == [0]


def test_a_fix_from_the_future_stops_no_alert():
    live = Live()
    live.follow(fixes(np.arange(0, 30, 1 / 6), np.arange(180) % 2 * 90), np.arange(0.5, 30.1, 0.5))
    live.tick(30.2, fixes([40_000], [0], "future") | {"readings": rows(np.array([40_000]), 1, battery_v=3.6)})
    for hour in np.arange(31, 36):
        live.tick(hour)
    assert live.alerts[["rule", "notify"]].to_numpy().tolist() == [["silent", True]]


def test_a_replay_after_a_crash_gives_the_same_alert():
    live = Live()
    for hour in range(6):
        live.tick(hour + 0.1, fixes([hour], [0]))
    checkpoint = dump_state(live.watch)
    for _ in range(2):
        live.watch = load_state(checkpoint, Watch)
        live.tick(6.1, fixes([6], [0]))
    first, again = live.written[-2:]
    assert first.equals(again) and first["rule"].to_pylist() == ["immobile"]


@pytest.mark.parametrize(
    ("clock_h", "back", "notify"), [(20, False, True), (20, True, False), (60, False, False)]
)
def test_a_backlog_notifies_only_of_what_is_recent_and_still_going_on(clock_h, back, notify):
    live = Live(site(**FARM))
    live.tick(clock_h, fixes(range(9), [0, 50, 0, 300, 390, 300, *([0, 50, 0] if back else [400, 300, 400])]))
    assert live.alerts[["rule", "opened", "raised", "notify"]].to_numpy().tolist() == [
        ["outside_fence", 3, clock_h, notify]
    ]


def test_an_old_alert_notifies_once_fresh_fixes_show_it_going_on():
    live = Live(site(**FARM))
    live.tick(60, fixes(range(4), [300, 400, 300, 400]))
    live.tick(61, fixes([60.9], [300]))
    live.tick(62, fixes([61.9], [400]))
    assert [each and each["notify"].to_pylist() for each in live.written] == [[False], [True], None]
    assert live.alerts.raised.tolist() == [61]


def test_a_batch_is_judged_within_seconds():
    live, herd = Live(), Herd(5, days=2)
    herd.xy_m[0, herd.during(38)] = 0
    live.tick(48.01)
    live.tick(48.011, herd.tables())
    live.tick(48.012)
    assert live.alerts.rule.tolist() == ["immobile"]


@pytest.mark.parametrize("cut_off", [slice(None), slice(4)])
def test_an_outage_is_one_alert_and_a_collar_that_stays_silent_after_it_is_another(cut_off):
    herd, live = Herd(10, days=2.2, step_min=15), Live()
    herd.xy_m[cut_off, herd.during(32, 42)] = np.nan
    herd.xy_m[0, herd.during(32)] = np.nan
    live.follow(herd.tables(), np.arange(1, 52))
    alerts = live.alerts
    assert alerts.rule.tolist() == ["outage", "silent"] and alerts.notify.all()
    assert alerts.closed[0] == 43 and alerts.animal_id[1] == "a0" and alerts.raised[1] > 43


@pytest.mark.parametrize(("others_back_h", "rules"), [(70, ["outage"]), (49, ["silent"])])
def test_a_collar_that_comes_due_while_all_are_quiet_waits_to_see_if_that_is_an_outage(others_back_h, rules):
    """One reports every two hours and the rest every four, so it comes due at 48 h, before an outage shows."""
    live = Live()
    for hour in range(74):
        others = (hour % 4 == 0 and not 40 < hour < others_back_h) or hour == others_back_h
        heard = np.array([[hour % 2 == 0 and not 38 < hour < 70], *[[others]] * 4])
        lon = np.where(heard, LON + hour % 5 * 200 / DEGREE_M, np.nan)
        live.tick(hour, {"fixes": rows(np.array([hour]), 5, lon=lon, lat=LAT, flag="")})
    assert live.alerts.rule.tolist() == rules and live.alerts.raised.tolist() == [50]


def test_an_outage_closes_though_a_round_ran_just_before_the_collars_came_back():
    herd, live = Herd(4, days=1.5, step_min=3), Live()
    herd.xy_m[:, herd.during(26, 34.2)] = np.nan
    live.follow(herd.tables(), np.r_[np.arange(1, 35), 34.18, 34.3, 34.4, 34.6])
    assert live.alerts.rule.tolist() == ["outage"] and live.alerts.closed[0] == pytest.approx(34.3)


def test_collars_that_upload_twice_a_day_are_not_silent_in_between():
    herd, live = Herd(4, days=4, step_min=120), Live()
    herd.xy_m *= 3
    parts = list(arrays.cut_in_time(herd.tables(), [int(each) for each in at(np.arange(12, 96, 12))]))
    for hour in range(12, 104):
        live.tick(hour, parts[hour // 12 - 1] if hour % 12 == 0 else None)
    assert live.alerts.empty


def test_a_service_that_was_down_waits_for_what_was_sent_meanwhile():
    live, tables = Live(), Herd(5, days=1.7).tables()
    early, late = arrays.cut_in_time(tables, [int(at(30))])
    live.follow(early, np.arange(1, 31))
    live.tick(40)
    live.tick(40.02, late)
    live.tick(40.2)
    assert not live.alerts.notify.any()


@pytest.mark.parametrize(
    "roster",
    [
        {"deployments": (Deployment("c", "a0", None, int(at(40))),)},
        {"animals": {"a0": Animal(moves=((int(at(40)), "dry"),))}},
    ],
)
def test_an_animal_that_has_left_is_not_silent_and_its_alerts_close(roster):
    herd = Herd(5, days=3)
    herd.xy_m[0, herd.during(30)], herd.xy_m[0, herd.during(40)] = 0, np.nan
    assert watched(herd.tables()).rule.tolist() == ["immobile", "silent"]
    assert watched(herd.tables(), site(roster=roster))[["rule", "closed"]].to_numpy().tolist() == [
        ["immobile", 40]
    ]


@pytest.mark.parametrize("leaving", [4, 10])
@pytest.mark.parametrize(
    "roster",
    [
        {"deployments": tuple(Deployment(f"c{each}", f"a{each}", None, int(at(30.5))) for each in range(10))},
        {"animals": {f"a{each}": Animal(moves=((int(at(30.5)), "dry"),)) for each in range(10)}},
        {"deployments": tuple(Deployment(f"a{each}", f"cow {each}", None, None) for each in range(10))},
    ],
)
def test_animals_that_the_site_has_moved_or_named_make_no_outage(roster, leaving):
    herd = Herd(10, days=1.5)
    herd.xy_m[:leaving, herd.during(30)] = np.nan
    for resolver, rules in ((site(), ["outage"]), (site(roster=roster), [])):
        live = Live(resolver)
        live.follow(herd.tables(), np.arange(1, 36))
        assert live.alerts.rule.tolist() == rules


def test_rain_a_long_night_or_a_shed_for_the_whole_herd_alerts_on_nobody():
    herd = Herd(days=9)
    grazing = herd.noisy(25)
    grazing[:, 120:170] *= 0.4
    herd.add("readings", grazing_min=grazing * 0.3)
    herd.xy_m[:, herd.during(150, 200)] = herd.xy_m[:, [0]] / 10
    assert watched(herd.tables()).empty


def test_a_stray_is_reported_though_the_herd_passes_by():
    herd = Herd(days=3)
    herd.xy_m[0, herd.during(50, 51.6) | herd.during(53, 54.6), 0] += 800
    alerts = watched(herd.tables())
    assert alerts.rule.tolist() == ["separated"] and alerts.opened[0] < 51 and alerts.raised[0] < 54


@pytest.mark.parametrize(("grazing", "rules"), [(1, ["oestrus"]), (1.4, [])])
def test_moving_more_is_no_heat_if_grazing_accounts_for_it(grazing, rules):
    herd = Herd(30, days=8)
    vedba, minutes = herd.noisy(1.5), herd.noisy(25)
    vedba[0, 150:168] *= 1.25
    minutes[0, 150:168] *= grazing
    herd.add("hourly", windows=100.0, path_fixes=6.0, vedba_m_s2=vedba)
    herd.add("readings", grazing_min=minutes)
    assert watched(herd.tables()).rule.tolist() == rules


@pytest.mark.parametrize(("start_h", "rules"), [(10, []), (34, []), (58, ["drift"])])
def test_drift_waits_until_an_ordinary_day_is_known(start_h, rules):
    herd = Herd(days=3)
    index = 0.6 * herd.during(start_h, start_h + 5)
    columns = {"drift": index + 0.05, "drift_low": 0.6 * index, "drift_high": index + 0.2}
    of_herd(herd, "correlation", herd.hours, aicc_margin=40.0, **columns)
    assert watched(herd.tables()).rule.tolist() == rules


def test_milkings_that_the_site_does_not_state_are_learnt():
    herd = Herd(20)
    for animal in range(20):
        herd.xy_m[animal, (herd.hours - 5) % 12 < 0.7 + animal / 10, 0] += 700
    assert watched(herd.tables(), site(roster={"paddocks": {"field": box(-100, -100, 100, 100)}})).empty


@pytest.mark.parametrize(
    ("species", "hours", "alerts"),
    [("Bos taurus", 8, 1), ("lion", 20, 0), ("lion", 30, 1), ("cattle egret", 20, 0)],
)
def test_how_long_is_too_long_depends_on_the_species(species, hours, alerts):
    herd = Herd(1, step_min=60)
    herd.xy_m *= 5
    herd.xy_m[0, herd.during(100, 100 + hours)] = 0
    table = herd.tables()["fixes"]
    found = watched({"fixes": table.append_column("species", pa.array([species] * len(table)))})
    assert found.rule.tolist() == ["immobile"] * alerts


@pytest.mark.parametrize(("step_min", "error_m"), [(1, 3), (10, 8), (60, 3), (120, 3), (240, 3)])
def test_a_fallen_grazer_is_reported_within_six_hours_or_four_fixes(step_min, error_m):
    herd = Herd(6, days=4, step_min=step_min, error_m=error_m)
    herd.xy_m *= 3
    herd.xy_m[0, herd.during(75.9)] = 0
    alerts = watched(herd.tables())
    assert alerts.rule.tolist() == ["immobile"] and alerts.raised[0] - 75.9 <= max(6, 4 * step_min / 60)


@pytest.mark.parametrize("first_h", [1, 7])
@pytest.mark.parametrize(("start_h", "hours", "alerts"), [(20, 8, 0), (20, 12, 1), (9, 8, 1)])
def test_a_lone_cow_may_sleep_through_her_first_night(first_h, start_h, hours, alerts):
    herd = Herd(1, days=1.5)
    herd.xy_m *= 3
    herd.xy_m[0, herd.during(start_h, start_h + hours)], herd.xy_m[0, herd.during(0, first_h)] = 0, np.nan
    assert watched(herd.tables()).rule.tolist() == ["immobile"] * alerts


@pytest.mark.parametrize(("hours", "alerts"), [(7, 0), (14, 1)])
def test_a_night_with_no_stray_fix_is_no_longer_than_the_nights_that_strays_cut_short(hours, alerts):
    herd = Herd(1, days=5.5, error_m=7)
    herd.xy_m *= 4
    herd.xy_m[0, ((herd.hours - 22) % 24 < 7) | herd.during(94, 94 + hours)] = 0
    herd.xy_m[0, ((herd.hours - 1) % 24 < 1) & (herd.hours < 94), 0] = 42
    assert watched(herd.tables()).rule.tolist() == ["immobile"] * alerts


@pytest.mark.parametrize(("more_h", "alerts"), [(1.5, 0), (2.5, 1)])
def test_the_last_to_rise_is_not_down(more_h, alerts):
    herd = Herd(15, days=4.7)
    herd.xy_m *= 3
    for night_h in range(22, 96, 24):
        herd.xy_m[:, herd.during(night_h, night_h + 7)] = herd.xy_m[:, [6 * night_h]]
    herd.xy_m[0, herd.during(101, 101 + more_h)] = herd.xy_m[0, 6 * 94]
    assert watched(herd.tables()).rule.tolist() == ["immobile"] * alerts


@pytest.mark.parametrize(("cooled_c", "rule"), [(2, "no_motion"), (10, "dropped_collar")])
def test_warmth_tells_a_body_from_a_dropped_collar(cooled_c, rule):
    herd = Herd(3, days=2)
    stopped = (herd.whole_hours >= 36) & (np.arange(3)[:, None] == 0)
    herd.add("hourly", windows=100.0, path_fixes=6.0, vedba_m_s2=np.where(stopped, 0.03, 0.3))
    herd.add("readings", temperature_c=25.0 - cooled_c * stopped)
    assert watched(herd.tables()).rule.tolist() == [rule]


def test_turning_a_rule_off_closes_its_alert():
    live = Live(site(**FARM))
    live.tick(3, fixes([0, 1, 2], [300, 400, 300]))
    live.resolver = site(**FARM, herds={"herd": {"off": ["outside_fence"]}})
    live.tick(4)
    assert live.alerts[["closed", "notify"]].to_numpy().tolist() == [[4, True]]


def test_state_stays_bounded():
    herd, watch, sizes = Herd(10, days=20), Watch(), []
    herd.add("readings", grazing_min=herd.noisy(25), battery_v=3.6, temperature_c=20.0)
    herd.add("hourly", windows=100.0, path_fixes=6.0, vedba_m_s2=herd.noisy(2))
    ends_us = [int(at(240)), int(at(480))]
    for clock_us, part in zip(ends_us, arrays.cut_in_time(herd.tables(), ends_us), strict=False):
        watch.observe(part)
        watch.advance("herd", clock_us, site(), live=False)
        sizes.append(len(dump_state(watch)) / 10)
    assert sizes[1] == pytest.approx(sizes[0], rel=0.02) and sizes[1] < 30_000


def test_a_collar_that_was_heard_only_once_is_silent_in_the_end():
    live = Live()
    for hour in range(50):
        live.tick(hour, None if hour else fixes([0], [0]))
    assert live.alerts[["rule", "raised"]].to_numpy().tolist() == [["silent", 48]]


@pytest.mark.parametrize("stray_h", [82, 83, 84, 85])
def test_a_stray_fix_gives_a_dead_animal_no_all_clear(stray_h):
    herd = Herd(6, days=4, step_min=60)
    herd.xy_m *= 3
    herd.xy_m[0, herd.during(75.9)] = 300
    herd.xy_m[0, stray_h] += 60
    alerts = watched(herd.tables(), site(off=["separated"]))
    assert alerts.rule.tolist() == ["immobile"] and alerts.closed.isna().all()
