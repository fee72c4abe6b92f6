"""Refits models from the archive, on the schedule in the site file."""

import logging
import time
from typing import NoReturn

import msgspec

from herdstream.offline.jobs.publishing import Refused, job_of
from herdstream.records.errors import HerdstreamError
from herdstream.records.site.refit import RefitJob
from herdstream.records.site.settings import Site
from herdstream.records.site.sources import duration_s
from herdstream.records.storage.commits import FORMAT
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.live.staleness import DriftWatch, stored_health
from herdstream.streams.site_watch import SiteWatch

log = logging.getLogger(__name__)

CHECK_INTERVAL_S = 2.0
STALE_RETRY_S = 86_400


class _Attempt(msgspec.Struct):
    format: int
    started_at_s: float
    # Its section of the site file, apart from when it runs.
    options: str | None = None


def _options(job: RefitJob) -> str:
    return msgspec.json.encode([job.publish, job.settings], order="sorted").decode()


def announce(site: Site) -> None:
    for kind, job in site.refit.items():
        log.info("Refitting %s every %s%s.", kind, job.every, ", and publishing it" * job.publish)
    if not site.refit:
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
    if attempt.options not in (None, _options(job)):
        return True
    # An attempt made while the clock was years ahead must not put off the next for years.
    age_s = abs(now_s - attempt.started_at_s)
    if job.when_stale and age_s >= STALE_RETRY_S and (active := Registry(store).active().get(kind)):
        return age_s >= duration_s(job.every) or stored_health(store, active).stale is not None
    return age_s >= duration_s(job.every)


def _attempt(store: Store, site: Site, kind: str, now_s: float) -> str | None:
    job = site.refit[kind]
    # Noted first, so that a fit which runs out of memory is not repeated at every restart.
    store.blobs.replace(_attempt_path(kind), msgspec.json.encode(_Attempt(FORMAT, now_s, _options(job))))
    log.info("Fitting %s from the archive.", kind)
    try:
        version = str(job_of(kind).refit(store.address, site, job.settings, job.publish)["version"])
    except (KeyboardInterrupt, SystemExit):
        # Being told to stop is no failure, so the job stays due.
        store.blobs.delete(_attempt_path(kind))
        raise
    except Refused as error:
        log.warning("%s", error)
        return None
    except Exception as error:
        unforeseen = not isinstance(error, HerdstreamError | OSError)
        log.error("The %s refit failed: %s. Next in %s.", kind, error, job.every, exc_info=unforeseen)
        return None
    log.info("%s %s.", "Published" if job.publish else "Saved, and did not publish,", version)
    return version


def run_due(store: Store, site: Site, now_s: float) -> dict[str, str | None]:
    """By kind, the version that each due job made, or None if it failed or was refused."""
    return {
        kind: _attempt(store, site, kind, now_s)
        for kind, job in site.refit.items()
        if _is_due(store, kind, job, now_s)
    }


def run_schedule(store: Store, site: Site) -> NoReturn:
    watch, drift = SiteWatch(site), DriftWatch(store)
    while True:
        drift.check_if_due(time.time())
        run_due(store, site, time.time())
        time.sleep(CHECK_INTERVAL_S)
        if changed := watch.changed():
            site = changed
            announce(site)
