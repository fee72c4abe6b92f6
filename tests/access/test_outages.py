"""What senders and the admin are told while a part of the service is failing."""

import threading

import pytest

from herdstream.records.errors import InputError
from herdstream.streams.history import importing
from herdstream.streams.intake import ingest
from support.service import eventually
from support.tables import as_rows, wandering
from support.web import serving


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("outages") / "data") as web:
        yield web


def test_requests_do_not_wait_behind_a_log_that_does_not_answer(web, monkeypatch):
    def post():
        return web.ask("POST", "/v1/observations", web.admin, json=as_rows(wandering(1, [0]))).status_code

    back, appended = threading.Event(), []
    monkeypatch.setattr(ingest, "STALLED_TICK_S", 0.1)
    monkeypatch.setattr(web.ingest.log, "broadcast", lambda _: back.wait())
    monkeypatch.setattr(web.ingest.log, "append", appended.append)
    try:
        eventually(lambda: web.ask("GET", "/healthz", None).status_code == 503)
        assert (post(), appended) == (503, [])
    finally:
        back.set()
    eventually(lambda: post() == 200)


def test_the_clock_goes_on_after_a_fault_that_nobody_foresaw(web, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(web.ingest.log, "broadcast", lambda _: 1 / 0)
        eventually(lambda: web.ingest.problem() == "division by zero", 30)
    eventually(lambda: not web.ingest.problem(), 30)


def test_a_full_disk_is_not_blamed_on_the_file(web, monkeypatch):
    def unpack(*_):
        try:
            raise OSError(28, "No space left on device")
        except OSError as error:
            raise InputError(f"the file is damaged: {error}") from None

    monkeypatch.setattr(importing, "Reader", unpack)
    assert web.ask("POST", "/v1/files?name=a.csv.gz", web.admin, content=b"packed").status_code == 503


def test_the_status_has_the_revisers_failure_without_a_login(web, monkeypatch):
    def fail(*_):
        raise OSError("http://key:s3cret@127.0.0.1/herds is away")

    monkeypatch.setattr("herdstream.streams.history.reviser.catch_up", fail)
    web.ask("POST", "/v1/files?name=a.csv", web.admin, content=wandering(1, [0, 1]).to_csv(index=False))
    failures = eventually(lambda: web.ask("GET", "/v1/status", web.admin).json()["failures"])
    assert failures == {"Recomputation and compaction": "http://***@127.0.0.1/herds is away"}
