"""The routes that the pages read. Ids are in the query, since they may hold any character."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

import msgspec
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Query, Request, Response

from herdstream.models.units import HOUR_US, as_time, microseconds
from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.model_kinds import FOLLOWER_KINDS, KINDS
from herdstream.records.observations import SIMULATED_PREFIX
from herdstream.records.roster import Roster
from herdstream.records.site.alerts import Alerts
from herdstream.records.site.dashboard import Dashboard
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.snapshot import Span
from herdstream.streams.dashboard import replies
from herdstream.streams.dashboard.animals import animal_list, animal_page, as_now_known, page_span
from herdstream.streams.dashboard.files import packed_reply
from herdstream.streams.dashboard.health import dead_letters, herd_health
from herdstream.streams.dashboard.herds import herd_page
from herdstream.streams.dashboard.positions import (
    herd_positions,
    herd_tracks,
    last_fix_time_us,
    silent_after_s,
    step_s,
)
from herdstream.streams.dashboard.stored import Stored
from herdstream.streams.dashboard.view import View
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.live.layers import herd_layer
from herdstream.streams.log.interface import now_us
from herdstream.streams.web.gate import READERS, grant_of, open_to

# Queries have threads of their own, so that many open pages cannot hold up ingest.
QUERIES_AT_ONCE = 4
MAX_HERDS_AT_ONCE = 200
READ_AHEAD_AFTER_S = 2.0
READ_AHEAD_EVERY_S = 600.0

Herd = Annotated[str, Query(description="The herd's id.")]
Herds = Annotated[
    list[str], Query(default_factory=list, description="It can be repeated. The default is all.")
]
Days = Annotated[float, Query(gt=0, le=31)]
Time = Annotated[
    datetime | None, Query(description="ISO 8601 or Unix seconds. The default is the newest data.")
]


class Queries:
    def __init__(self, ingest: Ingest) -> None:
        self._ingest, self._stored = ingest, Stored(ingest.store)
        self._threads = CapacityLimiter(QUERIES_AT_ONCE)
        self._reading_ahead: asyncio.Task[None] | None = None

    def read_ahead(self) -> None:
        """Once somebody has opened the dashboard, keep what its pages will want at hand."""
        self._reading_ahead = self._reading_ahead or asyncio.create_task(self._read_ahead())

    async def _read_ahead(self) -> None:
        await asyncio.sleep(READ_AHEAD_AFTER_S)
        # New results and compaction keep bringing new files.
        while True:
            files = self._stored.read_ahead()
            # A page that needs a damaged file will say so.
            with suppress(HerdstreamError, OSError):
                while await to_thread.run_sync(next, files, 0, limiter=self._threads):
                    pass
            await asyncio.sleep(READ_AHEAD_EVERY_S)

    def view(self, request: Request) -> View:
        options = self._ingest.options
        timezone = options.timezone or options.site.timezone
        return View(self._stored, self._ingest.log.latest.herds(), grant_of(request), now_us(), timezone)

    async def answer(self, request: Request, query: Callable[[View], Any]) -> Response:
        def run() -> Response:
            body = msgspec.json.encode(query(self.view(request)))
            return packed_reply(request, body, "application/json", {"Cache-Control": "no-store"})

        return await to_thread.run_sync(run, limiter=self._threads)


def _one(view: View, herd_id: str) -> str:
    return view.chosen([herd_id])[0]


def _several(view: View, named: list[str]) -> list[tuple[str, float]]:
    """Each herd, with its share of what a request may read."""
    herds = view.chosen(named)
    if len(herds) > MAX_HERDS_AT_ONCE:
        raise InputError(f"that is {len(herds):,} herds: name up to {MAX_HERDS_AT_ONCE} with herd=")
    return [(herd_id, 1 / len(herds)) for herd_id in herds]


def add_site_routes(app: FastAPI, ingest: Ingest, queries: Queries) -> None:
    @app.get("/v1/site", response_model=replies.SiteReply)
    @open_to(*READERS)
    async def site(request: Request) -> Response:
        """The token's rights and herds, and the site's time zone."""
        queries.read_ahead()
        return await queries.answer(request, lambda view: _site(view, ingest.options.site.dashboard))

    @app.get("/v1/paddocks", response_model=replies.FeatureCollection)
    @open_to(*READERS)
    async def paddocks(request: Request) -> Response:
        """The site's paddocks and zones as GeoJSON. Coarse and delayed viewers get none."""
        return await queries.answer(request, _paddocks)

    @app.get("/v1/positions", response_model=replies.PositionsReply)
    @open_to(*READERS)
    async def positions(request: Request, herd: Herds, time: Time = None) -> Response:
        """Each animal's last good fix up to a time, with what it was doing."""
        at_us = microseconds(time) if time else None
        return await queries.answer(
            request,
            lambda view: {
                "herds": [herd_positions(view, each, at_us, share) for each, share in _several(view, herd)]
            },
        )

    @app.get("/v1/tracks", response_model=replies.TracksReply)
    @open_to(*READERS)
    async def tracks(
        request: Request,
        herd: Herds,
        animal: str | None = None,
        hours: Annotated[float, Query(gt=0, le=31 * 24)] = 1,
        end: Time = None,
    ) -> Response:
        """Thinned tracks over some hours. Those of large herds with fast collars are cut to their newest part."""
        end_us = microseconds(end) + 1 if end else None
        return await queries.answer(request, lambda view: _tracks(view, herd, animal, hours, end_us))

    @app.get("/v1/layers/{kind}", response_model=replies.FeatureCollection)
    @open_to(*READERS)
    async def layer(request: Request, kind: str, herd: Herd) -> Response:
        """What the published steps, clusters or jsmm model says of a herd now, as GeoJSON."""
        return await queries.answer(request, lambda view: _layer(view, _one(view, herd), kind))


def add_page_routes(app: FastAPI, queries: Queries) -> None:
    @app.get("/v1/herd", response_model=replies.HerdReply)
    @open_to(*READERS)
    async def herd(request: Request, herd: Herd, days: Days = 2, end: Time = None) -> Response:
        """A herd's activity budget, group measures, correlation and environment estimates."""
        end_us = microseconds(end) if end else None
        return await queries.answer(request, lambda view: herd_page(view, _one(view, herd), days, end_us))

    @app.get("/v1/animals", response_model=replies.AnimalsReply)
    @open_to(*READERS)
    async def animals(request: Request, herd: Herd) -> Response:
        """A herd's animals, each with its last day beside its usual one."""
        return await queries.answer(request, lambda view: animal_list(view, _one(view, herd)))

    @app.get("/v1/animal", response_model=replies.AnimalReply)
    @open_to(*READERS)
    async def animal(request: Request, herd: Herd, animal: str, days: Days = 2, end: Time = None) -> Response:
        """One animal against its own past and against the rest of its herd."""
        end_us = microseconds(end) if end else None
        return await queries.answer(
            request, lambda view: animal_page(view, _one(view, herd), animal, days, end_us)
        )

    @app.get("/v1/data-health", response_model=replies.HealthReply)
    @open_to(*READERS)
    async def data_health(request: Request, herd: Herds) -> Response:
        """Silent collars, batteries, flags and unknown collars. An admin of every herd also gets dead letters."""
        return await queries.answer(
            request,
            lambda view: {
                "herds": [herd_health(view, each, share) for each, share in _several(view, herd)],
                "dead_letters": dead_letters(view),
            },
        )


def _site(view: View, settings: Dashboard) -> replies.SiteReply:
    grant = view.grant
    published = {} if grant.is_veiled else Registry(view.snapshot.store).active()
    return {
        "name": settings.name,
        "timezone": view.timezone,
        "now": as_time(view.now_us),
        "you": {
            "name": grant.name,
            "role": grant.role,
            "is_operator": grant.is_operator,
            "coarse_m": grant.coarse_m,
            "delay": grant.delay,
        },
        "herds": [_herd_entry(view, herd_id) for herd_id in view.current_herds],
        "base_map": {"tiles": settings.base_map, "credit": settings.base_map_credit}
        if settings.base_map
        else None,
        "kinds": {name: {"title": kind.title, "about": kind.about} for name, kind in KINDS.items()},
        "layers": [kind for kind in FOLLOWER_KINDS if kind in published],
    }


def _herd_entry(view: View, herd_id: str) -> replies.HerdEntry:
    extent, heard = view.extent(herd_id), view.latest(herd_id)
    step = step_s(view, herd_id, extent) if extent and len(view.herds) <= MAX_HERDS_AT_ONCE else None
    members = view.members(herd_id, extent.end_us - 1 if extent else None)
    return {
        "herd_id": herd_id,
        "animals": len({each.animal_id for each in members}) or len(heard.fixes if heard else ()),
        "species": sorted({each.species for each in members if each.species}),
        "live": view.is_live(herd_id),
        "simulated": herd_id.startswith(SIMULATED_PREFIX),
        "step_s": step,
        "silent_after_s": silent_after_s(step),
        "first": as_time(extent.start_us) if extent else None,
        "last": as_time(extent.end_us) if extent else None,
    }


def _paddocks(view: View) -> replies.FeatureCollection:
    roster = Roster() if view.grant.is_veiled else view.snapshot.census.resolver.roster
    alerts = roster.alerts or Alerts()
    levels = (alerts, *alerts.herds.values(), *alerts.species.values())
    kinds = dict.fromkeys(roster.paddocks, "paddock") | {
        name: "keep_out" for each in levels for name in each.keep_out or ()
    }
    features = [
        {
            "type": "Feature",
            "geometry": geometry,
            "properties": {"name": name, "kind": kinds.get(name, "zone")},
        }
        for name, geometry in (roster.paddocks | roster.zones).items()
    ]
    return {"type": "FeatureCollection", "features": features}


def _tracks(
    view: View, herds: list[str], animal_id: str | None, hours: float, end_us: int | None
) -> replies.TracksReply:
    found = []
    for herd_id, share in _several(view, herds):
        if animal_id is not None:
            herd_id, animal_id = as_now_known(view, herd_id, animal_id)
        until_us = end_us or page_span(view, herd_id, 1, None).end_us
        if animal_id is not None:
            # Where a silent animal was last is what its searchers want.
            until_us = 1 + (last_fix_time_us(view, herd_id, animal_id, until_us) or until_us - 1)
        found += herd_tracks(
            view, herd_id, Span(until_us - round(hours * HOUR_US), until_us), animal_id, share
        )
    return {"tracks": found}


def _layer(view: View, herd_id: str, kind: str) -> dict[str, Any]:
    view.check_unveiled("a model's layers")
    if kind not in FOLLOWER_KINDS:
        raise InputError(f"the layers are: {', '.join(FOLLOWER_KINDS)}")
    alone = view.grant.herds is not None
    return herd_layer(view.snapshot, herd_id, kind, alone) or {"type": "FeatureCollection", "features": []}
