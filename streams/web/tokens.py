"""Access tokens. Only their hashes are stored, and every use looks its token up, so a revocation holds at once."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any

import msgspec

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.storage.store import Store
from herdstream.streams.credentials import new_token, read_secret
from herdstream.streams.web.grants import Grant, Role

VERSION = 2
FIRST_ADMIN = Grant("admin", "admin")
TOKEN_VARIABLES: dict[str, Role] = {"HERDSTREAM_TOKEN": "admin", "HERDSTREAM_METRICS_TOKEN": "metrics"}

_TABLE = """CREATE TABLE grants (
    hash TEXT PRIMARY KEY, name TEXT NOT NULL, json BLOB NOT NULL, created_s INTEGER NOT NULL, revoked_s INTEGER
)"""


def _hash(token: str) -> str:
    """Tokens are long and random, so a slow or salted hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    """The stored tokens. Any thread or process may use them at any time."""

    def __init__(self, store: Store) -> None:
        self._path = store.root / "web.sqlite"
        self._reader: sqlite3.Connection | None = None
        self._reader_inode, self._finding = 0, threading.Lock()
        if not self._path.exists():
            self._path.touch(0o600)
        elif self._path.stat().st_mode & 0o077:
            self._path.chmod(0o600)
        with self._database() as database:
            is_current = _version(database) == VERSION
        if not is_current:
            with self._database(writing=True) as database:
                self._upgrade(database)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True, check_same_thread=False)

    @contextmanager
    def _as_our_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise HerdstreamError(f"{self._path} cannot be used: {error}") from None

    @contextmanager
    def _database(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        with self._as_our_errors(), closing(self._connect()) as database, database:
            if writing:
                database.execute("BEGIN IMMEDIATE")
            yield database

    def _upgrade(self, database: sqlite3.Connection) -> None:
        version = _version(database)
        if version > VERSION:
            raise HerdstreamError(f"{self._path} is from a newer release: upgrade herdstream")
        if version < VERSION:
            database.execute(_TABLE)
        if version == 1:
            for (token_hash,) in database.execute("SELECT hash FROM tokens").fetchall():
                _insert(database, token_hash, FIRST_ADMIN)
            database.execute("DROP TABLE tokens")
        database.execute(f"PRAGMA user_version = {VERSION}")

    def create(self, grant: Grant) -> str:
        """The new token, which cannot be shown again."""
        token = new_token()
        with self._database(writing=True) as database:
            query = "SELECT 1 FROM grants WHERE name = ? AND revoked_s IS NULL"
            if database.execute(query, [grant.name]).fetchone():
                raise InputError(f"there is a token named {grant.name!r}: revoke it, or choose another name")
            _insert(database, _hash(token), grant)
        return token

    def create_first_admin(self) -> str | None:
        """None once an admin token has been made or any has been revoked, so no revocation brings a new one."""
        listed = self.listed()
        if any(
            each["role"] == "admin" or each["revoked"] or each["name"] == FIRST_ADMIN.name for each in listed
        ):
            return None
        return self.create(FIRST_ADMIN)

    def revoke(self, name: str) -> None:
        with self._database(writing=True) as database:
            change = "UPDATE grants SET revoked_s = ? WHERE name = ? AND revoked_s IS NULL"
            if not database.execute(change, [int(time.time()), name]).rowcount:
                # The name is not repeated, in case the token itself was given.
                raise InputError("no token in force has that name; `herdstream tokens list` shows the names")

    def listed(self) -> list[dict[str, Any]]:
        """Every token's grant, with when it was created and revoked, oldest first."""
        with self._database() as database:
            rows = database.execute("SELECT json, created_s, revoked_s FROM grants ORDER BY rowid").fetchall()
        return [
            msgspec.json.decode(grant) | {"created": _time(created_s), "revoked": _time(revoked_s)}
            for grant, created_s, revoked_s in rows
        ]

    def find(self, token: str) -> Grant | None:
        """On a connection that stays open, since opening one costs far more than the query."""
        query = "SELECT json FROM grants WHERE hash = ? AND revoked_s IS NULL"
        with self._finding, self._as_our_errors():
            inode = self._path.stat().st_ino
            if not self._reader or inode != self._reader_inode:
                self._reader, self._reader_inode = self._connect(), inode
            rows = self._reader.execute(query, [_hash(token)]).fetchall()
        return msgspec.json.decode(rows[0][0], type=Grant) if rows else None


class ServiceTokens(Tokens):
    """The stored tokens and those in the service's environment."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._given: dict[str, Grant] = {}
        for variable, role in TOKEN_VARIABLES.items():
            if token := (read_secret(variable) or "").strip():
                if _hash(token) in self._given:
                    raise InputError(f"{' and '.join(TOKEN_VARIABLES)} must differ")
                self._given[_hash(token)] = Grant(variable, role)

    def create_first_admin(self) -> str | None:
        is_given = any(grant.role == "admin" for grant in self._given.values())
        return None if is_given else super().create_first_admin()

    def find(self, token: str) -> Grant | None:
        return self._given.get(_hash(token)) or super().find(token)


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _insert(database: sqlite3.Connection, token_hash: str, grant: Grant) -> None:
    row = [token_hash, grant.name, msgspec.json.encode(grant), int(time.time())]
    database.execute("INSERT INTO grants VALUES (?, ?, ?, ?, NULL)", row)


def _time(time_s: int | None) -> datetime | None:
    return None if time_s is None else datetime.fromtimestamp(time_s, UTC)
