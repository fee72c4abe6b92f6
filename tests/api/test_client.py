import json
import subprocess
import sys
import threading
from datetime import UTC, datetime

import numpy as np
import pytest

from herdstream import client as client_module
from herdstream.client import Client, SpoolFull
from support.mock_http import Reply, mock_server
from support.service import eventually


def rows(numbers):
    return [{"animal_id": "a", "number": number} for number in numbers]


class FakeService:
    """Gives its scripted replies first, and then takes what it is sent."""

    def __init__(self, *script, max_rows=10**6):
        self.script, self.max_rows, self.taken = list(script), max_rows, []

    def __call__(self, request):
        if self.script:
            return self.script.pop(0)
        if request.headers["Authorization"] != "Bearer right":
            return Reply('{"detail": "no"}', 401)
        batch = json.loads(request.body)
        if len(batch) > self.max_rows:
            return Reply("<h1>Too large</h1>", 413)
        if any("poison" in row for row in batch):
            return Reply('{"detail": "nested too deeply"}', 400)
        good = [row for row in batch if "animal_id" in row]
        self.taken += good
        return Reply(
            json.dumps({"accepted": len(good), "rejected": len(batch) - len(good)}), 200 if good else 400
        )


class Impatient(Client):
    """Notes its pauses and does not make them."""

    def __init__(self, *arguments, **options):
        self.pauses_s = []
        super().__init__(*arguments, **options)

    def _pause(self, seconds):
        self.pauses_s.append(seconds)


def test_rows_outlast_failures_and_arrive_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "BATCH_ROWS", 7)
    service = FakeService(
        Reply(status=500),
        Reply("<h1>Sign in to this hotspot</h1>"),
        Reply("<h1>Plain HTTP was sent to an HTTPS port</h1>", 400),
        Reply(status=302, headers=[("Location", "/elsewhere")]),
        Reply(status=429, headers=[("Retry-After", "777")]),
        Reply(status=503, headers=[("Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT")]),
        Reply('{"accepted": 7}', cut_at=5),
    )
    with mock_server(service) as url, Impatient(url, "right", spool=tmp_path / "spool") as client:
        client.send(rows(range(20)))
        client.send(rows(range(20, 30)))
        assert client.flush()
    assert service.taken == rows(range(30))
    for failures, pause_s in enumerate(client.pauses_s[:4]):
        assert 2**failures / 2 <= pause_s <= 2**failures
    assert client.pauses_s[4:6] == [777, client_module.LONGEST_RETRY_AFTER_S]


def test_a_link_that_drops_large_batches_gets_small_ones(tmp_path):
    service = FakeService()
    with (
        mock_server(
            lambda request: service(request) if len(request.body) < 300 else Reply(status=408)
        ) as url,
        Impatient(url, "right", spool=tmp_path / "spool") as client,
    ):
        client.send(rows(range(100)))
        assert client.flush()
    assert service.taken == rows(range(100))


def test_a_busy_service_is_sent_the_same_batch_again_within_a_proxys_limit(tmp_path):
    service, bodies = FakeService(Reply(status=503), Reply(status=429)), []
    with (
        mock_server(lambda request: bodies.append(request.body) or service(request)) as url,
        Impatient(url, "right", spool=tmp_path / "spool") as client,
    ):
        client.send([{"animal_id": "a" * 240}] * 4200)
        assert client.flush()
    assert bodies[0] == bodies[1] == bodies[2] and 2**20 - 300 < len(bodies[0]) <= 2**20


def test_a_wrong_token_loses_nothing(tmp_path):
    service = FakeService()
    with mock_server(service) as url:
        with Client(url, "wrong", spool=tmp_path / "spool") as client:
            client.send(rows(range(5)))
            assert "token" in eventually(lambda: client.problem)
            assert not client.flush(0)
        with Client(url, "right", spool=tmp_path / "spool"):
            pass
    assert service.taken == rows(range(5))


def test_refused_rows_block_no_others(tmp_path):
    service = FakeService(max_rows=16)
    with mock_server(service) as url, Client(url, "right", spool=tmp_path / "spool") as client:
        client.send([{"no": "id"}])
        assert client.flush()
        client.send([*rows(range(21)), {"poison": 1}, *rows(range(21, 50)), {"no": "id"}])
    assert service.taken == rows(range(50))
    assert (client.rejected, client.pending) == (3, 0)


def test_a_full_spool_refuses_new_rows_until_it_has_drained(tmp_path):
    service, reachable = FakeService(), threading.Event()
    with (
        mock_server(lambda request: reachable.wait() and service(request)) as url,
        Client(url, "right", spool=tmp_path / "spool", max_spool_bytes=200) as client,
    ):
        client.send(rows(range(5)))
        with pytest.raises(SpoolFull):
            client.send(rows(range(5, 10)))
        reachable.set()
        assert client.flush()
        client.send(rows(range(10, 15)))
    assert service.taken == rows([*range(5), *range(10, 15)])


def test_a_burst_of_arrays_becomes_plain_json(tmp_path):
    service = FakeService()
    with mock_server(service) as url, Client(url, "right", spool=tmp_path / "spool") as client:
        time = datetime(2024, 5, 1, tzinfo=UTC)
        client.send_burst(time, 25, np.array([1, np.nan], np.float32), [3, 4], animal_id="a", acc_unit="g")
        with pytest.raises(ValueError, match="same number"):
            client.send_burst(time, 25, [1], [3, 4], animal_id="a")
    assert service.taken == [
        {"animal_id": "a", "acc_unit": "g", "time": "2024-05-01T00:00:00+00:00", "rate_hz": 25}
        | {"acc_x": [1, None], "acc_y": [3, 4]}
    ]


def test_a_lone_copy_of_the_file_keeps_rows_through_a_crash(tmp_path):
    (tmp_path / "gateway.py").write_bytes(client_module.__loader__.get_data(client_module.__file__))
    service = FakeService()
    with mock_server(service) as url:
        script = (
            f"import os, gateway; gateway.Client({url!r}, 'wrong', spool='spool').send({rows(range(3))}); "
            "os._exit(0)"
        )
        # -S leaves out every installed package.
        subprocess.run([sys.executable, "-S", "-c", script], cwd=tmp_path, check=True)
        Client(url, "right", spool=tmp_path / "spool").close()
    assert service.taken == rows(range(3))
