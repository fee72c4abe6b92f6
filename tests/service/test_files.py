"""Uploads, a watched folder and the gateway client, against one running service."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx
import numpy as np
import pytest

from herdstream.client import Client
from herdstream.streams.web.uploads import MAX_FILE_BYTES
from support.service import TOKEN, eventually, running
from support.tables import START, as_rows, at, wandering


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "inbox").mkdir()
    (folder / "site.toml").write_text(
        '[sources.cards]\nkind = "folder"\npath = "inbox"\nherd = "watched"\nevery = "0.1s"\nsettle = "0.1s"'
    )
    with running(folder / "data", options=["--site", folder / "site.toml"]) as service:
        yield service


def fixes(prefix):
    frame = wandering(2, np.arange(30))
    return frame.assign(animal_id=prefix + frame["animal_id"])


def upload(service, content, **query):
    return service.client.post("/v1/files", params=query, content=content)


def exported(service, table, herd):
    service.flush()
    return service.export(table).query("herd_id == @herd")


def test_a_file_uploaded_many_times_at_once_counts_once(service):
    content = gzip.compress(fixes("u").to_csv(index=False).encode())
    with ThreadPoolExecutor(4) as pool:
        replies = list(
            pool.map(lambda _: upload(service, content, name="a.csv.gz", herd="up").json(), range(4))
        )
    assert {"format": "csv", "herds": ["up"], "last_time": "2024-05-01T08:00:29Z"}.items() <= replies[
        0
    ].items()
    assert sum("already in the archive" in str(reply["notes"]) for reply in replies) == 3
    assert len(exported(service, "fixes", "up")) == 60


def test_options_come_from_the_query_and_the_name_is_no_path(service):
    reply = upload(
        service,
        b"when,E,N\n01/05/2024 11:00,15,50\n",
        name="../../Daisy.csv",
        herd="named",
        timezone="Africa/Nairobi",
        time_format="%d/%m/%Y %H:%M",
        column=["time=when", "lon=E", "lat=N"],
    )
    assert reply.json()["notes"][0].startswith("Daisy.csv: ")
    assert exported(service, "fixes", "named")[["animal_id", "time"]].to_numpy().tolist() == [
        ["Daisy", START]
    ]


@pytest.mark.parametrize(
    ("query", "start"),
    [
        ({"name": "bad.csv"}, "bad.csv, line 2, column lat"),
        ({}, "name the file"),
        ({"name": "a/.."}, "name the file"),
        ({"name": "a\0b"}, "name the file"),
        ({"name": "a.csv", "site": "site.toml"}, "there is no option 'site'"),
        ({"name": "a.csv", "timezone": "Mars"}, "--timezone: 'Mars'"),
        ({"name": "a.csv", "counts_per_g": "many"}, "counts_per_g: 'many'"),
    ],
)
def test_a_bad_upload_is_refused_with_its_cause(service, query, start):
    reply = upload(service, b"time,lon,lat\n2024-05-01T08:00:00Z,1,north\n", **query)
    assert reply.status_code == 400
    assert reply.json()["detail"].startswith(start)


def test_uploads_need_a_token_and_a_raw_body(service):
    assert httpx.post(f"{service.url}/v1/files?name=a.csv", content=b"x").status_code == 401
    assert service.client.post("/v1/files?name=a.csv", files={"file": b"x"}).status_code == 415


def test_too_large_a_file_is_refused_before_it_is_sent(service):
    connection = HTTPConnection("127.0.0.1", service.port)
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Length": str(MAX_FILE_BYTES + 1)}
    connection.request("POST", "/v1/files?name=a.csv", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()


def test_the_service_watches_its_folder(service):
    inbox = service.data.parent / "inbox"
    (inbox / "a-note.txt").write_text("Bring the spare collars.\n")
    fixes("w").to_csv(inbox / "card.csv", index=False)
    assert eventually(lambda: len(exported(service, "fixes", "watched"))) == 60
    eventually(
        lambda: service.flush() or service.export("dead_letters")["reason"].str.contains("a-note").any()
    )


def test_the_gateway_client_delivers_rows_and_bursts(service, tmp_path):
    wave = np.sin(np.arange(600))
    with Client(service.url, TOKEN, spool=tmp_path / "spool") as client:
        client.send([{"animal_id": "no time"}, *as_rows(fixes("g").assign(herd_id="gate"))])
        client.send_burst(at([0])[0], 20, wave, wave, wave + 9.8, animal_id="ga0", herd_id="gate")
    assert (client.pending, client.rejected) == (0, 1)
    assert len(exported(service, "fixes", "gate")) == 60
    assert len(exported(service, "activity", "gate"))
