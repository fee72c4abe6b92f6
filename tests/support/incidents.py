"""Alerts as workers store them, and a service's work on them by a clock that the test moves."""

import base64
import json
from datetime import datetime

import pyarrow as pa

from herdstream.models.units import HOUR_US, MINUTE_US, SECOND_US
from herdstream.records.results import RESULTS, result
from herdstream.records.site.settings import load_site
from herdstream.records.storage.commits import FORMAT, Commit
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.store import Store
from herdstream.streams.incidents import courier
from herdstream.streams.incidents.following import Follower
from herdstream.streams.incidents.inbox import Inbox, Wanted
from herdstream.streams.incidents.ledger import Ledger
from herdstream.streams.web.grants import Grant
from support.mock_http import Reply

KEY = bytes(range(32))
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"
EVIDENCE = {
    "title": "Distance moved",
    "unit": "m",
    "series": [{"label": "a", "time": [0, 60], "value": [9, 0]}],
}
_SEVERITIES = {"down": "critical", "oestrus": "info", "travel": "info"}


def at(text):
    return round(datetime.fromisoformat(text).timestamp()) * SECOND_US


NOON_US = at("2026-05-10T12:00Z")


def alert_row(problem, animal="daisy", raised=NOON_US, herd="north", **changes):
    opened, rule = changes.pop("opened", raised - HOUR_US), changes.pop("rule", problem)
    return {
        "rule": rule,
        "herd_id": herd,
        "animal_id": animal,
        "opened": opened,
        "closed": None,
        "message": f"{animal or herd} has {problem}",
        "time": opened,
        "alert_id": f"{rule}/{herd}/{animal}/{opened}",
        "problem": problem,
        "severity": _SEVERITIES.get(problem, "warning"),
        "raised": raised,
        "notify": True,
        "lon": 15.01234,
        "lat": -22.04321,
        "evidence": json.dumps(EVIDENCE),
    } | changes


def alert_table(rows):
    return pa.Table.from_pylist(list(rows), RESULTS["alerts"].schema)


def commit_alerts(store, *rows):
    draft = Draft(store)
    for herd in dict.fromkeys(row["herd_id"] for row in rows):
        draft.add(result("alerts"), herd, alert_table(row for row in rows if row["herd_id"] == herd))
    draft.commit(Commit(FORMAT), 0)


class Receiver:
    """Answers for `mock_server`, and keeps what it has accepted."""

    def __init__(self):
        self.requests, self.accepted, self.reply = [], [], Reply()

    def __call__(self, request):
        self.requests.append(request)
        if self.reply.status == 200:
            self.accepted.append(request)
        return self.reply

    def bodies(self, name="hook"):
        return [json.loads(each.body) for each in self.accepted if each.path == f"/{name}"]

    def kinds(self, name="hook"):
        return [each["type"].removeprefix("incident.") for each in self.bodies(name)]


def webhook(url, name="hook", more=""):
    return f'[notify.to.{name}]\nkind = "webhook"\nurl = "{url}/{name}"\nsecret_env = "HOOK_SECRET"\n{more}\n'


class Farm:
    def __init__(self, folder, site, now_us=NOON_US):
        self.folder, self.now_us = folder, now_us
        self._load(site)
        self.start(folder / "data")

    def _load(self, text):
        (self.folder / "site.toml").write_text(text)
        self.site = load_site(self.folder / "site.toml")

    def start(self, data=None):
        self.store = Store(data or self.store.address)
        self.ledger = Ledger(self.store, lambda: self.site, lambda: self.now_us)
        self.follower = Follower(self.store, self.ledger)
        self.ledger.plan_again()
        self.work()

    def change_site(self, text):
        self._load(text)
        self.ledger.plan_again()
        self.work()

    def work(self):
        self.follower.catch_up()
        for name in courier.recipients_due(self.ledger):
            while courier.deliver_next(self.ledger, name):
                pass

    def wait(self, minutes):
        self.now_us += round(minutes * MINUTE_US)
        self.work()

    def store_rows(self, *rows):
        commit_alerts(self.store, *rows)
        self.work()

    def alert(self, problem, animal="daisy", **changes):
        self.store_rows(row := alert_row(problem, animal, self.now_us, **changes))
        return row

    def close(self, *rows):
        self.store_rows(*(row | {"closed": self.now_us} for row in rows))

    def read(self, use):
        with self.ledger.database.transaction() as connection:
            return use(Inbox(connection, Grant("admin", "admin"), self.now_us))

    def incidents(self):
        return self.read(lambda inbox: inbox.listing(Wanted(limit=500)))["incidents"]

    def states(self):
        return [each["state"] for each in self.incidents()]

    def history(self):
        newest = self.incidents()[0]["id"]
        return self.read(lambda inbox: inbox.details(newest))["history"]

    def handle(self, event):
        self.ledger.handle(self.incidents()[0]["id"], event, "sam", "")
        self.work()
