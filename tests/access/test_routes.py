"""Every route against every kind of token. A new route fails here until USES says how it is used, and by whom."""

import json
import socket
from typing import NamedTuple

import pytest
from fastapi import APIRouter
from starlette.responses import PlainTextResponse
from starlette.staticfiles import StaticFiles

import herdstream
from herdstream.records import messages
from herdstream.streams.grants import ROLES
from support.service import eventually
from support.tables import as_rows, observations_of, wandering
from support.uplinks import EUI, chirpstack, things_stack
from support.web import serving

SITE = f'[herds.south]\nanimals = ["a0"]\n[[deployments]]\ndevice = "{EUI}"\nanimal = "a0"\n'
FIXES = wandering(1, [0, 1]).assign(herd_id="south")
POSITION = {"latitude": -22.0, "longitude": 15.0}
WRITERS, READERS = ("ingest", "admin"), ("viewer", "admin")


class Use(NamedTuple):
    """A good request, about the herd south if about any."""

    roles: tuple
    query: str = ""
    body: bytes | str = b""
    # It tells nothing of any herd and changes none, so another herd's token may use it.
    harmless: bool = False


USES = {
    "GET /v1/status": Use(READERS, harmless=True),
    "GET /signin": Use(READERS, harmless=True),
    "GET /metrics": Use(("metrics", "admin")),
    "GET /v1/export/{table}": Use(READERS, "herd=south"),
    "POST /v1/observations": Use(WRITERS, body=json.dumps(as_rows(FIXES))),
    "POST /v1/chirpstack": Use(WRITERS, body=json.dumps(chirpstack(POSITION))),
    "POST /v1/tts": Use(WRITERS, body=json.dumps(things_stack(POSITION))),
    "POST /v1/frames": Use(WRITERS, body=next(messages.pack("south", observations_of(FIXES), 0))),
    "POST /v1/files": Use(WRITERS, "name=a.csv", FIXES.to_csv(index=False)),
    "POST /v1/flush": Use(WRITERS, harmless=True),
    "GET /v1/tokens": Use(("admin",)),
    "POST /v1/tokens": Use(("admin",), body='{"name": "new", "role": "viewer"}'),
    "DELETE /v1/tokens/{name}": Use(("admin",)),
}


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    (folder / "site.toml").write_text(SITE)
    herdstream.process(FIXES, folder / "data")
    with serving(folder / "data", folder / "site.toml") as web:
        web.routes = {f"{method} {route.path}" for route in web.app.routes for method in route.methods}
        web.token("viewer", "spare")
        yield web


def use(web, route, token):
    method, path = route.split()
    path = path.format(table="fixes", name="spare")
    return web.ask(method, f"{path}?{USES[route].query}", token, content=USES[route].body)


def test_every_route_but_health_is_tested(web):
    assert web.routes == {*USES, "GET /healthz"}
    assert web.ask("GET", "/healthz", None).status_code == 200


@pytest.mark.parametrize("route", USES)
def test_a_route_takes_only_its_own_tokens(web, route):
    revoked = web.token("admin", "revoked")
    assert web.ask("GET", "/v1/status", revoked).status_code == 200
    herdstream.revoke_token("revoked", web.data)
    assert [use(web, route, token).status_code for token in (None, "wrong", revoked)] == [401] * 3
    for role in ROLES:
        allowed = role in USES[route].roles
        if role != "metrics":
            reply = use(web, route, web.token(role, herd="north"))
            assert reply.status_code in ((200, 303) if allowed and USES[route].harmless else (403,)), role
            assert "south" not in reply.text and "partitions" not in reply.text
        assert use(web, route, web.token(role)).status_code in (
            (200, 201, 204, 303) if allowed else (403,)
        ), role


@pytest.mark.parametrize(
    "route", [route for route, each in USES.items() if each.roles in (WRITERS, READERS) and not each.harmless]
)
def test_the_herds_own_token_is_taken(web, route):
    assert use(web, route, web.token(USES[route].roles[0], herd=["east", "south"])).status_code == 200


def test_a_route_that_does_not_say_who_may_use_it_is_closed(web, tmp_path):
    known = len(web.app.routes)
    (tmp_path / "file").write_text("secret")
    router = APIRouter()
    router.get("/included")(lambda: "secret")
    web.app.include_router(router)
    web.app.get("/new")(lambda: "secret")
    web.app.add_route("/plain", lambda _: PlainTextResponse("secret"))
    web.app.mount("/static", StaticFiles(directory=tmp_path))
    try:
        for path in ("/included", "/new", "/plain", "/static/file"):
            for method in ("GET", "HEAD"):
                assert [web.ask(method, path, token).status_code for token in (None, web.admin)] == [401, 403]
    finally:
        del web.app.routes[known:]
    assert web.ask("GET", "/new", web.admin).status_code == 404


def test_the_cookie_of_a_sign_in_reads_until_its_token_is_revoked(web):
    token = web.token("admin", "browser")
    assert web.ask("GET", f"/signin?token={token}", None).status_code == 303
    assert web.client.get("/v1/export/fixes").status_code == 200
    assert web.client.delete("/v1/tokens/browser").status_code == 401
    herdstream.revoke_token("browser", web.data)
    assert web.client.get("/v1/export/fixes").status_code == 401
    assert web.ask("GET", f"/v1/export/fixes?token={web.admin}", None).status_code == 401


def test_an_admin_manages_tokens_over_http(web):
    grant = {"name": "press", "role": "viewer", "herds": ["south"], "coarse_m": 5000, "delay": "7d"}
    token = web.ask("POST", "/v1/tokens", web.admin, json=grant).json()["token"]
    assert web.ask("GET", "/v1/export/fixes", token).status_code == 200
    listing = web.ask("GET", "/v1/tokens", web.admin)
    assert grant.items() <= listing.json()[-1].items() and token not in listing.text
    for mistake in (
        {},
        {"name": "b", "herd": "south"},
        {"name": "b", "herds": []},
        {"name": "b", "delay": "7"},
    ):
        assert web.ask("POST", "/v1/tokens", web.admin, json=grant | mistake).status_code == 400
    assert web.ask("DELETE", "/v1/tokens/press", web.admin).status_code == 204
    assert web.ask("GET", "/v1/export/fixes", token).status_code == 401


def test_a_body_that_is_still_arriving_when_its_token_is_revoked_is_refused(web):
    token = web.token("ingest", "slow")
    head = f"Host: x\r\nAuthorization: Bearer {token}\r\nContent-Length: 2\r\nExpect: 100-continue"
    with socket.create_connection(("127.0.0.1", web.client.base_url.port)) as connection:
        connection.sendall(f"POST /v1/observations HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert b" 100 " in connection.recv(1024)
        herdstream.revoke_token("slow", web.data)
        connection.sendall(b"[]")
        assert b" 401 " in connection.recv(1024)


@pytest.mark.parametrize("route", [route for route in USES if USES[route].roles == WRITERS])
def test_a_failing_disk_gives_503_and_its_cause_only_to_an_admin(web, route, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device", "/data/south")

    gateway = web.token("ingest")
    with monkeypatch.context() as patch:
        patch.setattr(web.ingest.log, "append", fail)
        patch.setattr(web.ingest.log, "broadcast", fail)
        patch.setattr(web.ingest.store.blobs, "create", fail)
        replies = [use(web, route, token) for token in (gateway, web.admin)]
    eventually(lambda: not web.ingest.problem())
    assert [(reply.status_code, reply.headers["Retry-After"]) for reply in replies] == [(503, "5")] * 2
    assert ["south" in reply.text for reply in replies] == [False, True]
