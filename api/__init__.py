"""Streaming biologging. Each command is a function here, and `herdstream.models` holds the maths."""

from herdstream.activity import fit_activity
from herdstream.exports import export
from herdstream.functions import inspect, process, recompute, send, serve, worker
from herdstream.records.errors import HerdstreamError, InputError
from herdstream.refitting import refit
from herdstream.simulating import simulate
from herdstream.tokens import create_token, list_tokens, revoke_token
from herdstream.upkeep import backup, compact, restore

__all__ = [
    "HerdstreamError",
    "InputError",
    "backup",
    "compact",
    "create_token",
    "export",
    "fit_activity",
    "inspect",
    "list_tokens",
    "process",
    "recompute",
    "refit",
    "restore",
    "revoke_token",
    "send",
    "serve",
    "simulate",
    "worker",
]
