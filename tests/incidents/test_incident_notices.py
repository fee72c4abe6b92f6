"""Who is told what, and when."""

import random
import re

import pytest

from herdstream.models.units import DAY_US, HOUR_US
from herdstream.records.errors import InputError
from herdstream.records.site.settings import load_site
from herdstream.streams.incidents import courier
from herdstream.streams.incidents.quiet import after_quiet_us
from support import ROOT
from support.incidents import Farm, alert_row, at, commit_alerts, webhook
from support.mock_http import Reply

NIGHT = 'timezone = "Europe/Berlin"\n[notify]\nquiet_hours = ["22:00", "06:00"]\n'
MIDNIGHT_US = at("2026-05-10T00:00+02:00")


def test_a_problem_is_told_once_again_when_graver_and_at_its_end(farm, receiver):
    rows = []
    for problem in ("health", "apart", "down", "unusual"):
        rows.append(farm.alert(problem))
        farm.wait(30)
    farm.close(*rows[2:])
    farm.wait(60)
    assert (receiver.kinds(), farm.states()) == (["opened", "worsened"], ["open"])
    farm.close(*rows[:2])
    farm.wait(14)
    assert (receiver.kinds(), farm.states()) == (["opened", "worsened"], ["resolved"])
    farm.wait(1)
    assert receiver.kinds() == ["opened", "worsened", "resolved"]
    assert [each["data"]["title"] for each in receiver.bodies()][:2] == ["daisy has health", "daisy has down"]


def test_a_milder_alert_that_outlasts_the_one_told_is_no_news(farm, receiver):
    farm.store_rows(alert_row("health"), down := alert_row("down"))
    farm.wait(60)
    farm.close(down)
    farm.wait(60)
    assert receiver.kinds() == ["opened"]


@pytest.mark.parametrize("event", ["acknowledged", "resolved"])
def test_dealing_with_a_mild_incident_hides_no_death(farm, receiver, event):
    farm.alert("health")
    farm.handle(event)
    farm.wait(5)
    farm.alert("apart")
    assert (receiver.kinds(), farm.states()) == (["opened", event], [event])
    farm.alert("down")
    assert farm.states() == ["open"] and farm.incidents()[0]["acknowledged"] is None
    assert [each["data"]["severity"] for each in receiver.bodies()[2:]] == ["critical"]


def test_a_lame_cow_that_falls_again_days_later_is_news(farm, receiver):
    farm.alert("health")
    down = farm.alert("down")
    farm.handle("acknowledged")
    farm.close(down)
    farm.wait(48 * 60)
    farm.alert("down")
    assert (receiver.kinds(), farm.states()) == (["opened", "worsened", "acknowledged", "worsened"], ["open"])


def test_an_alert_that_never_closed_does_not_hide_one_weeks_later(farm, receiver):
    farm.alert("down")
    farm.wait(30 * 24 * 60)
    farm.alert("down")
    assert len(receiver.kinds()) == 2


@pytest.mark.parametrize(
    ("away_min", "kinds"), [(5, ["opened", "resolved"]), (60, ["opened", "resolved", "returned", "resolved"])]
)
def test_flapping_is_bounded(farm, receiver, away_min, kinds):
    for _ in range(6):
        row = farm.alert("fence", opened=farm.now_us)
        assert receiver.kinds()[-1] != "resolved" and farm.states() == ["open"]
        farm.wait(20)
        farm.close(row)
        farm.wait(away_min)
    farm.wait(6 * 60)
    assert receiver.kinds() == kinds


def test_a_cow_that_is_brought_back_and_gets_out_again_is_news(farm, receiver):
    row = farm.alert("fence")
    farm.handle("resolved")
    farm.close(row)
    farm.wait(120)
    farm.alert("fence")
    assert (receiver.kinds(), farm.states()) == (["opened", "resolved", "returned"], ["open"])


def test_a_herd_through_a_fence_is_two_messages_though_the_first_cow_was_acknowledged(farm, receiver):
    farm.alert("fence")
    farm.handle("acknowledged")
    for minute in range(13):
        farm.wait(1)
        farm.store_rows(*(alert_row("fence", f"{minute}-{n}", farm.now_us) for n in range(23)))
    farm.wait(120)
    assert (receiver.kinds(), farm.states()) == (["opened", "acknowledged", "spread"], ["open"])
    assert farm.incidents()[0]["animals"] == 300 and len(receiver.accepted[-1].body) < 20_000


def test_an_outage_is_told_once_and_a_collar_that_stays_silent_afterwards_too(farm, receiver):
    outages = [farm.alert("outage", None, herd=f"h{n}") for n in range(5)]
    back, _ = (farm.alert("collar", name, rule="silent") for name in ("daisy", "bella"))
    farm.close(*outages)
    farm.wait(30)
    farm.close(back)
    assert receiver.kinds() == ["opened"]
    farm.wait(30)
    assert receiver.kinds() == ["opened", "remains"]
    assert receiver.bodies()[1]["data"]["title"] == "bella has collar"


def test_history_and_simulated_herds_show_and_tell_nobody(tmp_path, receiver):
    farm = Farm(tmp_path, webhook(receiver.url) + webhook(receiver.url, "demo", "simulated = true"))
    farm.alert("down", notify=False)
    farm.alert("down", herd="simulated-farm")
    assert (farm.states(), receiver.kinds(), receiver.kinds("demo")) == (["open"] * 2, [], ["opened"])


def test_delayed_data_tell_once_of_a_problem_that_history_already_shows(farm, receiver):
    farm.alert("down", notify=False, opened=farm.now_us - DAY_US)
    farm.handle("acknowledged")
    for hours in (12, 13):
        farm.wait(5)
        farm.alert("down", opened=farm.now_us - hours * HOUR_US)
    assert (receiver.kinds(), farm.states()) == (["opened"], ["open"])


def test_a_stampede_that_is_over_at_once_is_still_told(farm, receiver):
    row = alert_row("disturbance", None)
    farm.store_rows(row, row | {"closed": farm.now_us})
    farm.wait(15)
    assert receiver.kinds() == ["opened", "resolved"]


def test_recipients_get_only_their_own_herds_problems_and_severities(tmp_path, receiver):
    filters = {
        "south": 'herds = ["south"]',
        "breeder": 'problems = ["oestrus"]',
        "vet": 'min_severity = "critical"',
    }
    farm = Farm(
        tmp_path, webhook(receiver.url) + "".join(webhook(receiver.url, *each) for each in filters.items())
    )
    rows = [
        farm.alert("health"),
        farm.alert("oestrus"),
        farm.alert("down", "bella"),
        farm.alert("travel", None),
    ]
    rows += [farm.alert("outage", None, herd=herd) for herd in ("north", "south")]
    told = {name: [each["data"]["problem"] for each in receiver.bodies(name)] for name in ("hook", *filters)}
    assert told == {
        "hook": ["health", "down", "outage"],
        "south": ["outage"],
        "breeder": ["oestrus"],
        "vet": ["down"],
    }
    farm.wait(20)
    farm.close(rows[1], rows[5])
    farm.wait(15)
    assert [receiver.kinds(name).count("resolved") for name in told] == [0, 1, 1, 0]
    assert "north" not in str(receiver.bodies("south"))


def test_quiet_hours_hold_what_is_not_critical_and_then_send_what_still_matters(tmp_path, receiver):
    farm = Farm(
        tmp_path,
        NIGHT + webhook(receiver.url) + webhook(receiver.url, "log", "quiet_hours = []"),
        MIDNIGHT_US,
    )
    passing = farm.alert("health", "passing")
    farm.alert("health", "lasting")
    farm.alert("down", "fallen")
    farm.wait(60)
    farm.alert("health", "seen")
    farm.handle("acknowledged")
    farm.close(passing)
    farm.wait(299)
    assert [each["data"]["animal_id"] for each in receiver.bodies()] == ["fallen"]
    farm.wait(1)
    assert [each["data"]["animal_id"] for each in receiver.bodies()] == ["fallen", "lasting"]
    assert receiver.kinds("log") == ["opened"] * 4 + ["acknowledged", "resolved"]


@pytest.mark.parametrize(
    ("now", "quiet_min", "free"),
    [
        ("2026-03-28T23:00+01:00", (1320, 360), "2026-03-29T06:00+02:00"),
        ("2026-10-24T23:00+02:00", (1320, 360), "2026-10-25T06:00+01:00"),
        ("2026-03-29T01:00+01:00", (1320, 150), "2026-03-29T03:00+02:00"),
        ("2026-10-25T02:10+01:00", (1320, 150), "2026-10-25T02:30+01:00"),
        ("2026-05-10T21:59:30+02:00", (1320, 360), "2026-05-10T21:59:30+02:00"),
        ("2026-05-10T12:00+02:00", (720, 840), "2026-05-10T14:00+02:00"),
    ],
)
def test_quiet_hours_go_by_the_wall_clock(now, quiet_min, free):
    assert after_quiet_us(at(now), quiet_min, "Europe/Berlin") == at(free)


def test_escalation_is_for_what_nobody_acknowledges(tmp_path, receiver):
    farm = Farm(tmp_path, webhook(receiver.url) + webhook(receiver.url, "boss", 'escalate_after = "30m"'))
    ignored = farm.alert("down")
    farm.wait(1)
    seen = farm.alert("down", "bella")
    farm.handle("acknowledged")
    farm.wait(28)
    farm.start()
    assert receiver.kinds("boss") == []
    farm.wait(5)
    farm.close(ignored, seen)
    farm.wait(60)
    told = [(each["type"], each["data"]["animal_id"]) for each in receiver.bodies("boss")]
    assert told == [("incident.escalated", "daisy"), ("incident.resolved", "daisy")]


def test_escalation_counts_from_the_end_of_quiet_hours(tmp_path, receiver):
    boss = webhook(receiver.url, "boss", 'escalate_after = "30m"')
    farm = Farm(tmp_path, NIGHT + webhook(receiver.url) + boss, MIDNIGHT_US)
    farm.alert("health")
    farm.wait(6 * 60 + 29)
    assert (receiver.kinds(), receiver.kinds("boss")) == (["opened"], [])
    farm.wait(1)
    assert receiver.kinds("boss") == ["escalated"]


def test_a_changed_site_file_applies_to_what_waits(tmp_path, receiver):
    farm = Farm(tmp_path, NIGHT + webhook(receiver.url) + webhook(receiver.url, "gone"), MIDNIGHT_US)
    farm.alert("health")
    farm.change_site(webhook(receiver.url) + webhook(receiver.url, "new"))
    assert sorted(each.path for each in receiver.accepted) == ["/hook", "/new"]
    farm.wait(600)
    assert len(receiver.accepted) == 2


def test_nothing_is_sent_of_a_problem_that_came_and_went_unseen(farm, receiver):
    commit_alerts(farm.store, away := alert_row("down", "bella"))
    commit_alerts(farm.store, away | {"closed": farm.now_us + HOUR_US})
    farm.wait(120)
    receiver.reply = Reply(status=503)
    row = farm.alert("health")
    farm.now_us += HOUR_US
    farm.close(row)
    receiver.reply = Reply()
    farm.wait(60)
    assert (receiver.kinds(), farm.states()) == ([], ["resolved"] * 2)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[notify]\nquiet_hours = ["22:00"]', "notify: quiet_hours: give a start"),
        ('[notify]\nquiet_hours = ["22:00", "25:00"]', "not a time of day"),
        ('[notify.to.a]\nurl_env = "A"', "to.a: it needs a kind"),
        ('[notify.to.a]\nkind = "apprise"\nurl = "mailto://me:hunter2@x"', "to.a.url: it holds a login"),
        (
            '[notify.to.a]\nkind = "apprise"\nurl_env = "mailto://me:hunter2@x"',
            "to.a: url_env: give the name",
        ),
        ('[notify.to.a]\nkind = "gundi"\nproblems = ["dead"]', "there is no 'dead'"),
        ('[notify.to.a]\nkind = "gundi"\nmin_severity = "high"', "to.a.min_severity"),
        ('[notify.to.a]\nkind = "gundi"\nescalate_after = "soon"', "no length of time"),
        ('[notify.to.a]\nkind = "gundi"\nherd = "north"', "unknown field `herd`"),
        (webhook("http://example.invalid"), "must start with https://"),
        (webhook("https://me:hunter2@example.invalid"), "no user, password or query"),
    ],
)
def test_a_mistake_in_the_site_file_is_named_and_no_secret_repeated(tmp_path, text, said):
    with pytest.raises(InputError, match=said) as error:
        Farm(tmp_path, text)
    assert "hunter2" not in str(error.value)


def test_the_manuals_example_reads(tmp_path):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "incidents.md").read_text(), re.S)[1]
    (tmp_path / "site.toml").write_text(example)
    assert len(load_site(tmp_path / "site.toml").notify.recipients) == 4


def live_through(folder, seed, monkeypatch):
    """Alerts come and go at random, while people answer some, and the service restarts."""
    draw, sent, going = random.Random(seed), [], []
    monkeypatch.setattr(courier, "send", lambda _, messages, site: sent.extend(messages))
    farm = Farm(folder, NIGHT + '[notify.to.farmer]\nkind = "apprise"\nurl_env = "UNUSED"')

    def last_told(row):
        return next(each for each in reversed(sent) if each.body["data"]["animal_id"] == row["animal_id"])

    for _ in range(40):
        farm.wait(draw.choice([1, 20, 200, 900]))
        problem, animal = draw.choice(["down", "health", "apart", "oestrus"]), draw.choice("ab")
        if same := [each for each in going if (each["problem"], each["animal_id"]) == (problem, animal)]:
            going.remove(same[0])
            farm.close(*same)
        else:
            going.append(farm.alert(problem, animal, opened=farm.now_us))
        if draw.random() < 0.3:
            farm.handle("acknowledged")
            farm.start()
        for row in going:
            assert row["problem"] != "down" or last_told(row).kind != "resolved"
    farm.close(*going)
    farm.wait(24 * 60)
    farm.wait(8 * 60)
    return sent


@pytest.mark.parametrize("seed", [10, 15, 58])
def test_no_fall_is_untold_nothing_is_told_twice_and_all_ends_clear(tmp_path, monkeypatch, seed):
    sent = live_through(tmp_path, seed, monkeypatch)
    assert len({each.id for each in sent}) == len(sent) > 5
    assert set({each.body["data"]["animal_id"]: each.kind for each in sent}.values()) == {"resolved"}
