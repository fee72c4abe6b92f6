"""Refitting models on a schedule."""

import time
from pathlib import Path

from herdstream.records.site.settings import load_site
from herdstream.records.storage.store import DEFAULT_DIRECTORY, Store


def refit(
    data: Path | str = DEFAULT_DIRECTORY, *, site: Path | str | None = None, once: bool = False
) -> dict[str, str | None]:
    """Run the site file's `[refit]` schedule until interrupted, or with `once` just the jobs that are due.

    Returns, by kind, the version that each of those jobs made, or None if it failed.
    """
    from herdstream.offline import refitting
    from herdstream.streams.live.staleness import check_active_models

    settings, store = load_site(Path(site) if site else None), Store(data, create=False)
    refitting.announce(settings)
    if not once:
        refitting.run_schedule(store, settings)
    check_active_models(store)
    made = refitting.run_due(store, settings, time.time())
    for kind in settings.refit.keys() - made.keys():
        refitting.log.info("The %s refit is not due yet.", kind)
    return made
