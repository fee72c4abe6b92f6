"""Streaming biologging. Each command is a function here, and `herdstream.models` holds the maths."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from herdstream.functions import (
        export,
        fit_activity,
        inspect,
        process,
        recompute,
        send,
        serve,
        simulate,
        worker,
    )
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


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'herdstream' has no attribute {name!r}")
    from herdstream import functions
    from herdstream.records import errors

    return getattr(errors if name.endswith("Error") else functions, name)
