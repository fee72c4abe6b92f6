"""Refits models from the archive, on the schedule in the site file."""

import logging
import time
from collections.abc import Callable
from typing import NoReturn

import msgspec

from herdstream.offline.fit_activity import fit_activity
from herdstream.records.commits import FORMAT
from herdstream.records.errors import HerdstreamError
from herdstream.records.site import Site
from herdstream.records.site_refit import RefitJob
from herdstream.records.site_sources import duration_s
from herdstream.records.snapshot import Snapshot
from herdstream.records.store import Store
from herdstream.streams.cores import ONE_CORE
from herdstream.streams.progress import no_progress
from herdstream.streams.site_watch import SiteWatch

log = logging.getLogger(__name__)

CHECK_INTERVAL_S = 2.0


class _Attempt(msgspec.Struct):
    format: int
    started_at_s: float


def _refit_activity(store: Store, publish: bool) -> str:
    # One core, so as to leave the others to the service.
    fitted = fit_activity(
        Snapshot(store), ["archive"], store, publish=publish, seed=0, cores=ONE_CORE, on_progress=no_progress
    )
    return str(fitted["version"])


_FITS: dict[str, Callable[[Store, bool], str]] = {"activity": _refit_activity}


def _scheduled(site: Site) -> dict[str, RefitJob]:
    return site.refit


def announce(site: Site) -> None:
    for kind, job in _scheduled(site).items():
        log.info("Refitting %s every %s%s.", kind, job.every, ", and publishing it" * job.publish)
    if not _scheduled(site):
        log.info('No refit is scheduled. For one, add [refit.activity] with every = "7d" to the site file.')


def _attempt_path(kind: str) -> str:
    return f"refits/{kind}.json"


def _is_due(store: Store, kind: str, job: RefitJob, now_s: float) -> bool:
    try:
        attempt = store.read(_attempt_path(kind), _Attempt)
    except FileNotFoundError:
        return True
    except HerdstreamError as error:
        log.warning("%s. The refit counts as due.", error)
        return True
    # An attempt made while the clock was years ahead must not put off the next for years.
    return abs(now_s - attempt.started_at_s) >= duration_s(job.every)


def _attempt(store: Store, kind: str, job: RefitJob, now_s: float) -> str | None:
    # Noted first, so that a fit which runs out of memory is not repeated at every restart.
    store.blobs.replace(_attempt_path(kind), msgspec.json.encode(_Attempt(FORMAT, now_s)))
    log.info("Fitting %s from the archive.", kind)
    try:
        version = _FITS[kind](store, job.publish)
    except (KeyboardInterrupt, SystemExit):
        # Being told to stop is no failure, so the job stays due.
        store.blobs.delete(_attempt_path(kind))
        raise
    except Exception as error:
        unforeseen = not isinstance(error, HerdstreamError | OSError)
        log.error("The %s refit failed: %s. Next in %s.", kind, error, job.every, exc_info=unforeseen)
        return None
    log.info("%s %s.", "Published" if job.publish else "Saved, and did not publish,", version)
    return version


def run_due(store: Store, site: Site, now_s: float) -> dict[str, str | None]:
    """By kind, the version that each due job made, or None if it failed."""
    return {
        kind: _attempt(store, kind, job, now_s)
        for kind, job in _scheduled(site).items()
        if _is_due(store, kind, job, now_s)
    }


def run_schedule(store: Store, site: Site) -> NoReturn:
    watch = SiteWatch(site)
    while True:
        run_due(store, site, time.time())
        time.sleep(CHECK_INTERVAL_S)
        if changed := watch.changed():
            site = changed
            announce(site)
