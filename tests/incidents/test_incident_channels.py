"""Delivery, to servers on this machine."""

import base64
import email.policy
import hashlib
import hmac
import io
import json
import logging
import uuid

import pytest
from aiosmtpd.controller import Controller
from typer.testing import CliRunner

import herdstream
from herdstream.cli.main import app
from herdstream.streams.incidents.channels import apprise
from herdstream.streams.incidents.channels import webhook as signing
from herdstream.streams.incidents.channels.wording import inert
from herdstream.streams.incidents.health import health_of
from support.incidents import KEY, SECRET, Farm, alert_row, webhook
from support.kafka_broker import free_port
from support.mock_http import Reply, mock_server

AWKWARD = "<img src=x onerror=alert(1)> @everyone <!here> *b*\r\nBcc: x@example.invalid [a](http://x.invalid)"
PERSON = '[notify.to.farmer]\nkind = "apprise"\nurl_env = "FARMER_URL"\n'


@pytest.fixture
def mailbox(monkeypatch):
    class Handler(list):
        async def handle_DATA(self, server, session, envelope):
            assert envelope.rcpt_tos == ["farmer@example.org"]
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(
        mails := Handler(), "127.0.0.1", free_port(), server_hostname="test", ready_timeout=60
    )
    server.start()
    address = f"mailto://127.0.0.1:{server.port}?from=herds@example.org&to=farmer@example.org"
    monkeypatch.setenv("FARMER_URL", address)
    yield mails
    server.stop()


def test_the_signature_is_that_of_the_standards_own_example():
    key = base64.b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    signed = signing.signature(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_webhook_is_signed_with_each_key_from_a_file(farm, receiver, monkeypatch, tmp_path):
    (tmp_path / "keys").write_text(f"{SECRET}\nwhsec_{base64.b64encode(b'k' * 24).decode()}\n")
    monkeypatch.delenv("HOOK_SECRET")
    monkeypatch.setenv("HOOK_SECRET_FILE", str(tmp_path / "keys"))
    farm.alert("down", AWKWARD)
    ((_, _, headers, body, _),) = receiver.accepted
    content = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.{body.decode()}".encode()
    digests = [base64.b64encode(hmac.new(key, content, hashlib.sha256).digest()) for key in (KEY, b"k" * 24)]
    assert headers["webhook-signature"].split() == [f"v1,{each.decode()}" for each in digests]
    alert = json.loads(body)["data"]["alerts"][0]
    assert (alert["animal_id"], alert["lon"]) == (AWKWARD, 15.01234)


def test_retries_back_off_keep_their_id_and_show(farm, receiver):
    receiver.reply = Reply(f"bad key {SECRET}", 500)
    farm.alert("down")
    for _ in range(40):
        farm.wait(1 / 60)
    assert len(receiver.requests) == 5
    assert health_of(farm.ledger.database, ["hook"]).failing == {"hook": "HTTP 500 Internal Server Error"}
    assert farm.history()[-1]["state"] == "retrying"
    receiver.reply = Reply(status=429, headers=[("Retry-After", "1800")])
    farm.wait(1)
    receiver.reply = Reply()
    farm.wait(29)
    assert not receiver.accepted
    farm.wait(1)
    assert len({(each.headers["webhook-id"], each.body) for each in receiver.requests}) == 1
    assert (farm.history()[-1]["state"], farm.history()[-1]["attempts"]) == ("sent", 7)
    assert not health_of(farm.ledger.database, ["hook"]).failing


def test_a_redirect_is_not_followed_and_in_the_end_delivery_is_given_up(farm, receiver):
    receiver.reply = Reply(status=307, headers=[("Location", f"{receiver.url}/elsewhere")])
    farm.alert("down")
    farm.wait(3 * 24 * 60)
    farm.start()
    farm.wait(60)
    assert [each.path for each in receiver.requests] == ["/hook"] * 2
    assert farm.history()[-1]["state"] == "failed"
    assert "redirects" in health_of(farm.ledger.database, ["hook"]).failing["hook"]


def test_mail_is_plain_text_in_local_time_with_a_link_and_no_position(tmp_path, mailbox):
    site = 'timezone = "Africa/Nairobi"\n[notify]\ndashboard_url = "https://herds.example.org/"\n' + PERSON
    farm = Farm(tmp_path, site)
    row = farm.alert("down", "Žofie_2")
    farm.wait(30)
    farm.close(row)
    farm.wait(15)
    opened, over = mailbox
    assert opened["Subject"] == "Urgent: Žofie_2 has down" and opened.get_content_type() == "text/plain"
    link = f"https://herds.example.org/#/incidents/{farm.incidents()[0]['id']}"
    assert opened.get_content().splitlines() == ["Herd: north", "Since: Sun 10 May 14:00 EAT", link]
    assert over["Subject"].startswith("All clear") and "Ended: Sun 10 May 15:30 EAT" in over.get_content()


def test_users_text_stays_text_in_mail(tmp_path, mailbox):
    Farm(tmp_path, PERSON + "positions = true").alert("down", AWKWARD, herd=AWKWARD)
    (mail,) = mailbox
    assert mail["Bcc"] is None and "Position: -22.04321, 15.01234" in mail.get_content()
    for text in (mail["Subject"], mail.get_content()):
        assert "everyone" in text and not set(text) & set("<>@*[]") and "://" not in text


@pytest.mark.parametrize(
    "text", ["cow_12 (#7) is 1.5 km out since 05:30:10, Smith & Sons!", "Žofie 牛 می\u200cرود"]
)
def test_ordinary_names_are_left_alone(text):
    assert inert(text) == text


def test_a_flood_of_incidents_reaches_a_person_as_a_few_messages(tmp_path, mailbox):
    farm = Farm(tmp_path, PERSON)
    farm.store_rows(*(alert_row("battery", f"a{n}") for n in range(100)))
    for n in range(12):
        farm.wait(0.1)
        farm.alert("health", f"b{n}")
    assert len(mailbox) == 5 and mailbox[0]["Subject"].startswith("100 incidents")
    farm.wait(1)
    farm.alert("down")
    assert mailbox[5]["Subject"] == "9 incidents. Urgent: daisy has down"


def test_a_failing_chat_service_gives_away_no_secret(tmp_path, receiver, monkeypatch):
    logged = io.StringIO()
    monkeypatch.setattr(logging.getLogger(), "handlers", [logging.StreamHandler(logged)])
    monkeypatch.setenv("FARMER_URL", f"mmost://{receiver.url.removeprefix('http://')}/s3cr3ttoken")
    receiver.reply = Reply("no hook s3cr3ttoken", 404)
    farm = Farm(tmp_path, PERSON)
    farm.alert("down", AWKWARD)
    assert "404" in farm.history()[-1]["error"] and "404" in logged.getvalue()
    assert "s3cr3t" not in logged.getvalue() and b"s3cr3t" not in farm.ledger.database.path.read_bytes()
    receiver.reply = Reply()
    farm.wait(1)
    text = json.loads(receiver.accepted[0].body)["text"]
    assert "everyone" in text and not set(text) & set("<@[")


def test_parts_of_an_address_are_taken_out_of_apprises_errors():
    said = apprise._without_parts_of(
        "mailto://sam:p%40ss!word@mail.invalid?token=abcd", "535 p@ss!word, abcd is bad"
    )
    assert said == "535 ***, *** is bad"


class Gundi:
    """As its server's source has it: a repeat gets a new id but is discarded, and an unknown id gets 404."""

    def __init__(self):
        # By id, the event as EarthRanger has it, or None for one that was discarded.
        self.events, self.bodies, self.replies_to_lose = {}, set(), 0

    def __call__(self, request):
        if request.headers["apikey"] != "gundi-key-1":
            return Reply(status=401)
        event_id = request.path.removeprefix("/v2/events/").removesuffix("/")
        if (request.method, event_id) == ("POST", ""):
            event_id = str(uuid.uuid4())
            self.events[event_id] = None if request.body in self.bodies else json.loads(request.body)
            self.bodies.add(request.body)
        elif request.method != "PATCH" or event_id not in self.events:
            return Reply(status=404)
        elif self.events[event_id]:
            self.events[event_id] |= json.loads(request.body)
        self.replies_to_lose -= 1
        return Reply(status=504) if self.replies_to_lose >= 0 else Reply(json.dumps({"object_id": event_id}))

    def shown(self):
        return [(each["title"], each.get("status", "new")) for each in self.events.values() if each]


@pytest.fixture
def gundi(tmp_path, monkeypatch):
    monkeypatch.setenv("GUNDI_API_KEY", "gundi-key-1")
    with mock_server(gundi := Gundi()) as url:
        site = f'[notify.to.er]\nkind = "gundi"\nurl = "{url}/v2"\nevent_types = {{ health = "sick_rep" }}'
        gundi.farm = Farm(tmp_path, site)
        yield gundi


def test_an_incident_is_one_event_in_earthranger(gundi):
    gundi.farm.alert("health")
    (created,) = gundi.events.values()
    assert created["event_details"]["incident_id"] == gundi.farm.incidents()[0]["id"]
    assert (
        created.items()
        >= {
            "title": "daisy has health",
            "source": "daisy",
            "event_type": "sick_rep",
            "recorded_at": "2026-05-10T11:00:00Z",
            "location": {"lat": -22.04321, "lon": 15.01234},
        }.items()
    )
    gundi.farm.alert("down")
    assert gundi.shown() == [("daisy has down", "active")]
    gundi.farm.handle("resolved")
    assert gundi.shown() == [("daisy has down", "resolved")]


def test_rangers_hear_of_a_turn_for_the_worse_after_a_lost_reply(gundi):
    gundi.replies_to_lose = 1
    gundi.farm.alert("health")
    gundi.farm.wait(1)
    gundi.farm.alert("down")
    assert gundi.shown()[-1] == ("daisy has down", "active")


def test_an_event_that_gundi_does_not_know_is_made_anew_unless_it_is_over(gundi):
    gundi.farm.alert("health")
    gundi.farm.alert("fence", "bess")
    gundi.events.clear()
    gundi.farm.alert("down")
    for incident in gundi.farm.incidents():
        gundi.farm.ledger.handle(incident["id"], "resolved", "sam", "")
    gundi.farm.work()
    assert gundi.shown() == [("daisy has down", "resolved")]
    assert not health_of(gundi.farm.ledger.database, ["er"]).failing


def test_the_command_tries_each_recipient(tmp_path, receiver, mailbox, monkeypatch):
    monkeypatch.delenv("GUNDI_API_KEY", raising=False)
    monkeypatch.setattr("herdstream.cli.notify.start_logging", lambda: None)
    site = tmp_path / "site.toml"
    site.write_text(f'{webhook(receiver.url)}{PERSON}[notify.to.er]\nkind = "gundi"\nurl = "{receiver.url}"')
    outcome = CliRunner().invoke(app, ["notify", "--site", str(site)])
    assert outcome.exit_code == 1 and outcome.stdout.splitlines() == [
        "hook: delivered",
        "farmer: delivered",
        "er: not delivered: the environment variable GUNDI_API_KEY is not set",
    ]
    assert (receiver.kinds(), mailbox[0]["Subject"]) == (["test"], "Test: herdstream can reach farmer")
    monkeypatch.setenv("GUNDI_API_KEY", "gundi-key-1")
    monkeypatch.setenv("HOOK_SECRET", "too short")
    failures = herdstream.notify(site, ["er", "hook"])
    assert failures["er"] is None and "base64" in failures["hook"]
    with pytest.raises(herdstream.InputError, match="has no recipient 'vet'"):
        herdstream.notify(site, "vet")
