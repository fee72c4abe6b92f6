"""Reloads the site file while the service runs."""

import contextlib
import logging
from pathlib import Path

from herdstream.records.errors import InputError
from herdstream.records.site.settings import Site, load_site

log = logging.getLogger(__name__)


class SiteWatch:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._loaded = self._seen = self._stamps()
        # While there is one, loading is tried at each call, since its cure may lie in a file not yet watched.
        self._mistake: str | None = None

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        stamps = {}
        for path in self._site.files():
            with contextlib.suppress(OSError):
                stamps[path] = (path.stat().st_mtime_ns, path.stat().st_size)
        return stamps

    def changed(self) -> Site | None:
        """The new site, once its files have changed and then stood still for a call. A mistake leaves the old."""
        before, self._seen = self._seen, self._stamps()
        if self._seen != before or (self._seen == self._loaded and not self._mistake):
            return None
        self._loaded = self._seen
        try:
            self._site = load_site(self._site.path)
        except InputError as error:
            if str(error) != self._mistake:
                log.error("%s. The service goes on with the site as it was.", error)
            self._mistake = str(error)
            return None
        self._mistake = None
        self._loaded = self._seen = self._stamps()
        log.info("Reloaded %s.", self._site.path)
        return self._site
