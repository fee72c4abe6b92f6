"""Access tokens. Only their hashes are stored."""

import hashlib
import os
import secrets
import sqlite3
from contextlib import closing

from herdstream.records.store import Store


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Tokens:
    def __init__(self, store: Store) -> None:
        """`new_token` is the admin token if this start made it. It cannot be shown again."""
        self.new_token: str | None = None
        given = os.environ.get("HERDSTREAM_TOKEN")
        with closing(sqlite3.connect(store.root / "web.sqlite")) as database, database:
            database.execute("PRAGMA user_version = 1")
            database.execute("CREATE TABLE IF NOT EXISTS tokens (hash TEXT PRIMARY KEY, role TEXT NOT NULL)")
            self._hashes = {stored for (stored,) in database.execute("SELECT hash FROM tokens")}
            if not given and not self._hashes:
                self.new_token = secrets.token_hex(24)
                database.execute("INSERT INTO tokens VALUES (?, 'admin')", [_hash(self.new_token)])
        if token := given or self.new_token:
            self._hashes.add(_hash(token))

    def accepts(self, token: str | None) -> bool:
        return token is not None and _hash(token) in self._hashes
