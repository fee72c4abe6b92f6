import pytest

from herdstream.models.units import DAY_US, HOUR_US
from herdstream.records.storage.store import Store
from herdstream.streams.log.interface import now_us
from support.incidents import EVIDENCE, alert_row, commit_alerts, webhook
from support.mock_http import Reply
from support.service import eventually
from support.web import serving


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("inbox") / "data") as web:
        now = now_us()
        commit_alerts(
            Store(web.data),
            alert_row("down", "new", now - HOUR_US),
            alert_row(
                "health", "old", now - 3 * DAY_US, message="old is 40 m from the dam", closed=now - HOUR_US
            ),
            alert_row("down", "old", now - 2 * HOUR_US, closed=now - HOUR_US),
            alert_row("fence", "out", now - 4 * DAY_US),
            alert_row("down", "secret", now - 5 * DAY_US, "south"),
            *(alert_row("outage", None, now - 6 * DAY_US, herd) for herd in ("south", "north")),
        )
        eventually(lambda: listed(web))
        web.ids = {each["animal_id"]: each["id"] for each in listed(web)}
        yield web


def listed(web, query="", token=None):
    return web.ask("GET", f"/v1/incidents?{query}", token or web.admin).json()["incidents"]


def animals(*arguments):
    return [each["animal_id"] for each in listed(*arguments)]


def test_the_inbox_filters_counts_and_pages(web):
    everything = ["new", "old", "out", "secret", None]
    assert animals(web) == animals(web, "state=&herd=&animal=&before=") == everything
    assert animals(web, "state=resolved") == animals(web, "animal=old") == ["old"]
    assert animals(web, "herd=south") == ["secret", None]
    assert animals(web, "animal=' OR 1 --") == animals(web, "before=2001-01-01") == []
    page = web.ask("GET", "/v1/incidents?limit=2&herd=north", web.admin).json()
    assert sum(page["counts"].values()) == 4 and page["counts"]["resolved"] == 1
    assert animals(web, f"before={page['next']}") == everything[2:]
    for query in ("state=closed", "limit=0", "limit=9999", "before=yesterday"):
        assert web.ask("GET", f"/v1/incidents?{query}", web.admin).status_code == 400
    refusal = web.ask("GET", "/v1/incidents?state=closed", web.admin).json()["detail"]
    assert "'acknowledged'" in refusal and "literal" not in refusal


def test_an_incident_comes_with_its_alerts_and_their_evidence(web):
    found = web.ask("GET", f"/v1/incidents/{web.ids['old']}", web.admin).json()
    assert [(each["problem"], each["evidence"]) for each in found["alerts"]] == [
        ("down", EVIDENCE),
        ("health", EVIDENCE),
    ]
    assert [each["event"] for each in found["history"]] == ["opened", "resolved"]
    assert web.ask("GET", "/v1/incidents/none", web.admin).status_code == 404


def test_staff_acknowledge_and_the_first_stands(web):
    path, sam = f"/v1/incidents/{web.ids['new']}", web.token("staff", "sam", herd="north")
    assert web.ask("POST", f"{path}/acknowledge", web.token("viewer")).status_code == 403
    for body in (b"\xff", b"[]", b'{"note": 1}', b'{"note": "%s"}' % (b"x" * 2001)):
        assert web.ask("POST", f"{path}/acknowledge", sam, content=body).status_code == 400
    assert web.ask("POST", f"{path}/acknowledge", sam).json()["state"] == "acknowledged"
    found = web.ask("POST", f"{path}/acknowledge", web.admin, json={"note": f"<b>vet</b> {sam}"}).json()
    assert found["acknowledged_by"] == "sam"
    history = [(each["event"], each["note"]) for each in found["history"]]
    assert history == [("opened", None), ("acknowledged", None), ("note", "<b>vet</b> ***")]


def test_a_token_learns_nothing_of_other_herds(web):
    north = web.token("staff", herd="north")
    replies = [
        web.ask("GET", f"/v1/incidents{end}", north) for end in ("", "?animal=secret", f"/{web.ids[None]}")
    ]
    assert [sum(each.json()["counts"].values()) for each in replies[:2]] == [4, 0]
    assert replies[2].json()["title"] == "north has outage"
    refused = [
        web.ask("GET", f"/v1/incidents{end}", north) for end in ("?herd=south", f"/{web.ids['secret']}", "/x")
    ]
    refused += [web.ask("POST", f"/v1/incidents/{web.ids[name]}/resolve", north) for name in ("secret", None)]
    assert {each.status_code for each in refused} == {403} and refused[1].text == refused[2].text
    assert not any("south" in each.text or "secret" in each.text for each in replies + refused)


def test_a_delayed_token_sees_incidents_as_they_were(web):
    token = web.token("viewer", herd="north", delay="1d")
    assert animals(web, "state=open", token) == ["old", "out", None]
    assert web.ask("GET", "/v1/incidents", token).json()["counts"] == {
        "open": 3,
        "acknowledged": 0,
        "resolved": 0,
    }
    found = web.ask("GET", f"/v1/incidents/{web.ids['old']}", token).json()
    assert (found["problem"], found["resolved"], found["history"]) == ("health", None, [])
    assert [(each["closed"], each["evidence"]) for each in found["alerts"]] == [(None, None)]
    assert web.ask("GET", f"/v1/incidents/{web.ids['new']}", token).status_code == 403


def test_a_coarse_token_gets_no_fine_place(web):
    token = web.token("viewer", coarse_m=5000)
    assert animals(web, "", token) == ["new", "old", "secret", None]
    assert web.ask("GET", f"/v1/incidents/{web.ids['out']}", token).status_code == 403
    reply = web.ask("GET", f"/v1/incidents/{web.ids['old']}", token)
    assert not any(each in reply.text for each in ("dam", "15.01234", "22.04321", "Distance"))
    assert reply.json()["alerts"][0]["lon"] == pytest.approx(15.01234, abs=0.03)


def test_a_running_service_takes_up_a_recipient_and_shows_its_failure(tmp_path, receiver):
    (site := tmp_path / "site.toml").write_text("")
    receiver.reply = Reply(status=503)
    with serving(tmp_path / "data", site) as web:
        commit_alerts(Store(web.data), alert_row("down", raised=now_us()))
        path = f"/v1/incidents/{eventually(lambda: listed(web))[0]['id']}"
        site.write_text(webhook(receiver.url))
        failures = eventually(lambda: web.ask("GET", "/v1/status", web.admin).json()["failures"])
        assert failures == {"Notifying hook": "HTTP 503 Service Unavailable"}
        metrics = web.ask("GET", "/metrics", web.admin).text.splitlines()
        assert {"herdstream_recipients_failing 1.0", 'herdstream_incidents{state="open"} 1.0'} <= set(metrics)
        delivery = web.ask("GET", path, web.token("viewer")).json()["history"][-1]
        assert (delivery["state"], delivery["error"]) == ("retrying", None)
        receiver.reply = Reply()
        eventually(lambda: not web.ask("GET", "/v1/status", web.admin).json()["failures"])
    assert receiver.kinds() == ["opened"]
