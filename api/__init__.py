"""Streaming biologging. Each command is a function here, and `herdstream.models` holds the maths."""

from herdstream.exports import export
from herdstream.functions import fit_activity, inspect, process, recompute, send, serve, simulate, worker
from herdstream.records.errors import HerdstreamError, InputError

__all__ = [
    "HerdstreamError",
    "InputError",
    "export",
    "fit_activity",
    "inspect",
    "process",
    "recompute",
    "send",
    "serve",
    "simulate",
    "worker",
]
