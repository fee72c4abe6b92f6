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
from herdstream.records.storage.labels import add_label
from herdstream.streams.log.interface import now_us
from herdstream.streams.web.gate import PAGE_HEADER
from herdstream.streams.web.grants import ROLES
from support import ROOT
from support.incidents import alert_row, commit_alerts
from support.service import eventually
from support.tables import as_rows, observations_of, wandering
from support.uplinks import EUI, chirpstack, things_stack
from support.web import serving

SITE = f'[herds.south]\nanimals = ["a0"]\n[[deployments]]\ndevice = "{EUI}"\nanimal = "a0"\n'
FIXES = wandering(1, [0, 1]).assign(herd_id="south")
POSITION = {"latitude": -22.0, "longitude": 15.0}
WRITERS, READERS, STAFF = ("ingest", "admin"), ("viewer", "staff", "admin"), ("staff", "admin")
MEASUREMENT = {"herd_id": "south", "variable": "biomass_kg_ha", "value": 2000}
LABEL = {
    "herd_id": "south",
    "animal_id": "a0",
    "start": "2024-05-01T08:00",
    "end": "2024-05-01T08:05",
    "activity": "grazing",
}

MANUAL = (ROOT / "docs/api.md").read_text()
SUCCESS = (200, 201, 204, 303)


class Use(NamedTuple):
    """A good request, about the herd south if about any."""

    roles: tuple
    query: str = ""
    body: bytes | str = b""
    # It tells nothing of any herd and changes none, so another herd's token may use it.
    harmless: bool = False
    # What a token that may use it gets, where that is no success. And what another herd's token gets.
    status: int | None = None
    foreign_status: int = 403


USES = {
    "GET /v1/status": Use(READERS, harmless=True),
    "GET /signin": Use(READERS, harmless=True),
    "GET /metrics": Use(("metrics", "admin")),
    "GET /v1/export/{table}": Use(READERS, "herd=south"),
    "POST /v1/observations": Use(WRITERS, body=json.dumps(as_rows(FIXES))),
    "POST /v1/chirpstack": Use(WRITERS, body=json.dumps(chirpstack(POSITION))),
    "POST /v1/tts": Use(WRITERS, body=json.dumps(things_stack(POSITION))),
    "POST /v1/frames": Use(WRITERS, body=next(messages.pack("south", observations_of(FIXES), 0))),
    "POST /v1/files": Use((*WRITERS, "staff"), "name=a.csv", FIXES.to_csv(index=False)),
    "POST /v1/flush": Use(WRITERS, harmless=True),
    "GET /v1/tokens": Use(("admin",)),
    "POST /v1/tokens": Use(("admin",), body='{"name": "new", "role": "viewer"}'),
    "DELETE /v1/tokens/{name}": Use(("admin",)),
    "GET /": Use(READERS, harmless=True),
    "GET /static/{name:path}": Use(READERS, harmless=True),
    "GET /openapi.json": Use(ROLES, harmless=True),
    "POST /signout": Use(READERS, harmless=True),
    "GET /v1/site": Use(READERS, harmless=True),
    "GET /v1/paddocks": Use(READERS, harmless=True),
    **{
        f"GET /v1/{path}": Use(READERS, "herd=south&animal=a0")
        for path in (
            "positions",
            "tracks",
            "layers/{kind}",
            "herd",
            "animals",
            "animal",
            "data-health",
            "incidents",
        )
    },
    "POST /v1/measurements": Use(STAFF, body=json.dumps(MEASUREMENT)),
    "GET /v1/labels": Use(STAFF, harmless=True),
    "POST /v1/labels": Use(STAFF, body=json.dumps(LABEL)),
    "DELETE /v1/labels/{label_id}": Use(STAFF, foreign_status=404),
    "GET /v1/incidents/{incident_id}": Use(READERS),
    "POST /v1/incidents/{incident_id}/acknowledge": Use(STAFF),
    "POST /v1/incidents/{incident_id}/resolve": Use(STAFF),
    "GET /v1/models": Use(READERS, harmless=True),
    "POST /v1/models/{version}/publish": Use(("admin",), status=400),
    "POST /v1/models/{kind}/rollback": Use(("admin",), status=400),
}


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    (folder / "site.toml").write_text(SITE)
    herdstream.process(FIXES, folder / "data")
    with serving(folder / "data", folder / "site.toml") as web:
        web.routes = {f"{method} {route.path}" for route in web.app.routes for method in route.methods}
        web.token("viewer", "spare")
        commit_alerts(web.ingest.store, alert_row("down", "a0", now_us(), herd="south"))
        (web.incident,) = eventually(lambda: web.ask("GET", "/v1/incidents", web.admin).json()["incidents"])
        yield web


def use(web, route, token):
    method, path = route.split()
    label_id = "label_id" in path and add_label(web.ingest.store, "a0", 0, 10**7, "resting")
    path = path.replace("{name:path}", "main.js").format(
        table="fixes",
        name="spare",
        kind="steps",
        version="none",
        label_id=label_id,
        incident_id=web.incident["id"],
    )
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
            expected = SUCCESS if USES[route].harmless else [USES[route].foreign_status]
            assert reply.status_code in (expected if allowed else [403]), role
            assert "south" not in reply.text and '"partitions":[' not in reply.text
        expected = [USES[route].status] if USES[route].status else SUCCESS
        assert use(web, route, web.token(role)).status_code in (expected if allowed else [403]), role


@pytest.mark.parametrize(
    "route",
    [route for route, each in USES.items() if {"ingest", "staff"} & {*each.roles} and not each.harmless],
)
def test_the_herds_own_token_is_taken(web, route):
    assert use(web, route, web.token(USES[route].roles[0], herd=["east", "south"])).status_code in SUCCESS


def test_a_route_that_does_not_say_who_may_use_it_is_closed(web, tmp_path):
    known = len(web.app.routes)
    (tmp_path / "file").write_text("secret")
    router = APIRouter()
    router.get("/included")(lambda: "secret")
    web.app.include_router(router)
    web.app.get("/new")(lambda: "secret")
    web.app.add_route("/plain", lambda _: PlainTextResponse("secret"))
    web.app.mount("/mounted", StaticFiles(directory=tmp_path))
    try:
        for path in ("/included", "/new", "/plain", "/mounted/file"):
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


def test_the_cookie_writes_only_from_the_dashboards_own_pages(web):
    def status(headers, path="/v1/measurements", role="admin"):
        web.ask("GET", f"/signin?token={web.token(role)}", None)
        return web.client.post(path, json=MEASUREMENT, headers=headers).status_code

    page = {PAGE_HEADER: "1"}
    assert [status(page), status(page | {"Sec-Fetch-Site": "same-origin"})] == [200, 200]
    assert [status({}), status({"Sec-Fetch-Site": "same-origin"})] == [401, 401]
    assert [status(page | {"Sec-Fetch-Site": site}) for site in ("same-site", "cross-site")] == [401, 401]
    assert [status(page, "/v1/tokens"), status(page, role="viewer")] == [401, 403]
    asking = {"Origin": "http://localhost:1", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in web.client.options("/v1/measurements", headers=asking).headers


def test_openapi_gives_each_routes_roles_and_the_type_of_its_reply(web):
    document = web.ask("GET", "/openapi.json", web.admin).json()
    for route in USES.keys() - {"GET /", "GET /static/{name:path}"}:
        method, path = route.split()
        operation = document["paths"][path][method.lower()]
        assert {role.replace("operator", "admin") for role in operation["x-roles"]} == {*USES[route].roles}, (
            route
        )
        ((status, reply),) = [each for each in operation["responses"].items() if each[0] != "default"]
        assert operation["description"] and (
            status in ("204", "303") or all(each["schema"] for each in reply["content"].values())
        ), route
        assert f"`{path}`" in MANUAL or f"{method} {path}`" in MANUAL, route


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


@pytest.mark.parametrize(
    "route", [route for route in USES if "ingest" in USES[route].roles and "POST" in route]
)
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
