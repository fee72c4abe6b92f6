"""Streaming biologging. Each command is a function here, and `herdstream.models` holds the maths."""

from herdstream.exports import export
from herdstream.functions import fit_activity, inspect, process, recompute, send, serve, simulate, worker
from herdstream.records.errors import HerdstreamError, InputError
from herdstream.refitting import refit
from herdstream.upkeep import backup, compact, restore

__all__ = [
    "HerdstreamError",
    "InputError",
    "backup",
    "compact",
    "export",
    "fit_activity",
    "inspect",
    "process",
    "recompute",
    "refit",
    "restore",
    "send",
    "serve",
    "simulate",
    "worker",
]
