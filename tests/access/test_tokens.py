"""Stored tokens, those from the environment, and the command."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

import herdstream
from herdstream.records.storage.store import Store
from herdstream.streams.web.tokens import TOKEN_VARIABLES, ServiceTokens
from support.service import run


@pytest.fixture
def store(tmp_path, monkeypatch):
    for variable in TOKEN_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    return Store(tmp_path / "data")


def test_the_command_creates_lists_and_revokes(store):
    def tokens(arguments):
        return run("tokens", *arguments.split(), "--data", store.root)

    token = tokens("create press --role viewer --herd a --herd b --coarse-m 500 --delay 6h").stdout.strip()
    grant = ServiceTokens(store).find(token)
    assert (grant.role, grant.herds, grant.coarse_m, grant.delay_s) == ("viewer", ("a", "b"), 500, 21600)
    assert tokens("list").stdout.split()[7:13] == ["press", "viewer", "a,", "b", "500.0", "6h"]
    assert token not in tokens(f"revoke {token}").stderr
    assert tokens("revoke press").returncode == 0
    assert json.loads(tokens("list --json").stdout)[0]["revoked"].endswith("Z")
    assert ServiceTokens(store).find(token) is None
    path = store.root / "web.sqlite"
    assert token[3:].encode() not in path.read_bytes() and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "limits",
    [
        {"role": "root"},
        {"role": "admin", "coarse_m": 100},
        {"role": "ingest", "delay": "1h"},
        {"role": "metrics", "herd": "a"},
        {"role": "viewer", "herd": []},
        {"role": "viewer", "herd": ""},
        {"role": "viewer", "coarse_m": 0},
        {"role": "viewer", "coarse_m": float("nan")},
        {"role": "viewer", "delay": ""},
        {"role": "viewer", "delay": "-1h"},
    ],
    ids=str,
)
def test_a_limit_that_would_not_hold_is_refused(store, limits):
    with pytest.raises(herdstream.InputError):
        herdstream.create_token("name", store.root, **limits)
    assert herdstream.list_tokens(store.root).empty


def test_the_first_admin_token_is_made_once(store):
    herdstream.create_token("gateway", store.root, role="ingest")
    token = ServiceTokens(store).create_first_admin()
    assert ServiceTokens(store).find(token).is_operator
    for name in ("gateway", "admin"):
        herdstream.revoke_token(name, store.root)
    assert ServiceTokens(store).create_first_admin() is None


def test_the_token_of_the_first_format_still_works_and_its_file_becomes_private(store):
    with closing(sqlite3.connect(store.root / "web.sqlite")) as database, database:
        database.executescript(
            "PRAGMA user_version = 1; CREATE TABLE tokens (hash TEXT PRIMARY KEY, role TEXT)"
        )
        database.execute("INSERT INTO tokens VALUES (?, 'admin')", [hashlib.sha256(b"old").hexdigest()])
    (store.root / "web.sqlite").chmod(0o644)
    tokens = ServiceTokens(store)
    assert tokens.find("old").is_operator and tokens.create_first_admin() is None
    assert (store.root / "web.sqlite").stat().st_mode & 0o777 == 0o600


def test_tokens_come_from_variables_and_files(store, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("for the admin\n")
    monkeypatch.setenv("HERDSTREAM_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("HERDSTREAM_METRICS_TOKEN", "for Prometheus")
    tokens = ServiceTokens(store)
    assert [tokens.find(token).role for token in ("for the admin", "for Prometheus")] == ["admin", "metrics"]
    assert tokens.find("") is None and tokens.create_first_admin() is None
    for content, message in (("for Prometheus", "must differ"), ("\n", "is empty")):
        (tmp_path / "token").write_text(content)
        with pytest.raises(herdstream.InputError, match=message):
            ServiceTokens(store)
    monkeypatch.setenv("HERDSTREAM_TOKEN", "twice")
    with pytest.raises(herdstream.InputError, match="keep one"):
        ServiceTokens(store)
