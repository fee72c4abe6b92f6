"""Streaming biologging. Each command is a function here, and `herdstream.models` holds the maths."""

from herdstream.activity import fit_activity
from herdstream.backtesting import backtest
from herdstream.clusters import fit_clusters
from herdstream.correlating import correlate
from herdstream.environment import fit_environment
from herdstream.exports import export
from herdstream.functions import inspect, process, recompute, send, serve, worker
from herdstream.jsmm import fit_jsmm
from herdstream.notifying import notify
from herdstream.records.errors import HerdstreamError, InputError
from herdstream.refitting import refit
from herdstream.selecting import select_fixes
from herdstream.simulating import simulate
from herdstream.steps import fit_steps
from herdstream.tokens import create_token, list_tokens, revoke_token
from herdstream.upkeep import backup, compact, restore
from herdstream.versions import list_models, publish_model, rollback_model

__all__ = [
    "HerdstreamError",
    "InputError",
    "backtest",
    "backup",
    "compact",
    "correlate",
    "create_token",
    "export",
    "fit_activity",
    "fit_clusters",
    "fit_environment",
    "fit_jsmm",
    "fit_steps",
    "inspect",
    "list_models",
    "list_tokens",
    "notify",
    "process",
    "publish_model",
    "recompute",
    "refit",
    "restore",
    "revoke_token",
    "rollback_model",
    "select_fixes",
    "send",
    "serve",
    "simulate",
    "worker",
]
