"""What staff enter by hand: field measurements and labels of activity."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import msgspec
import pandas as pd
from fastapi import FastAPI, HTTPException, Query, Request, Response

from herdstream.models.flags import CLOCK_TOLERANCE_US
from herdstream.models.units import as_time, microseconds
from herdstream.records.checks import check_id
from herdstream.records.errors import InputError
from herdstream.records.reading.json_rows import read_rows
from herdstream.records.reading.options import ReadOptions
from herdstream.records.storage.labels import Label, add_label, read_labels, remove_label
from herdstream.streams.dashboard.animals import check_animal
from herdstream.streams.dashboard.replies import LabelEntry, LabelsReply
from herdstream.streams.dashboard.routes import Queries
from herdstream.streams.dashboard.view import View
from herdstream.streams.history.importing import import_sources
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.progress import no_progress
from herdstream.streams.web.gate import STAFF, open_to
from herdstream.streams.web.grants import Forbidden
from herdstream.streams.web.limits import SMALL_BODY_BYTES, Admission
from herdstream.streams.web.openapi import Accepted, Created, decoded, takes_json

LocalTime = Annotated[str, msgspec.Meta(description="ISO 8601. With no zone, it is in the site's.")]


class NewMeasurement(msgspec.Struct, forbid_unknown_fields=True):
    variable: str
    value: float
    # The default is now.
    time: LocalTime | None = None
    herd_id: str | None = None
    paddock: str | None = None


class NewLabel(msgspec.Struct, forbid_unknown_fields=True):
    herd_id: str
    animal_id: str
    start: LocalTime
    end: LocalTime
    activity: str


def add_form_routes(app: FastAPI, ingest: Ingest, queries: Queries, admission: Admission) -> None:
    @app.post("/v1/measurements", openapi_extra=takes_json(NewMeasurement))
    @open_to(*STAFF)
    async def measure(request: Request) -> Accepted:
        """Enter one field measurement, of a herd or of a paddock."""
        ingest.check_writable()
        return await admission.handle(
            request,
            SMALL_BODY_BYTES,
            lambda body: _measure(queries.view(request), ingest, decoded(body, NewMeasurement)),
        )

    @app.get("/v1/labels", response_model=LabelsReply)
    @open_to(*STAFF)
    async def labels(request: Request, limit: Annotated[int, Query(ge=1, le=10_000)] = 100) -> Response:
        """The labels of the token's animals, the last entered first."""
        return await queries.answer(
            request, lambda view: {"labels": list(map(_entry, _own_labels(view)[::-1][:limit]))}
        )

    @app.post("/v1/labels", status_code=201, openapi_extra=takes_json(NewLabel))
    @open_to(*STAFF)
    async def label(request: Request) -> Created:
        """Say what an animal did over a stretch of time, for training the activity model."""
        return await admission.handle(
            request, SMALL_BODY_BYTES, lambda body: _label(queries.view(request), decoded(body, NewLabel))
        )

    @app.delete("/v1/labels/{label_id}", status_code=204)
    @open_to(*STAFF)
    def unlabel(label_id: str, request: Request) -> None:
        """Withdraw a label."""
        if all(each.id != label_id for each in _own_labels(queries.view(request))):
            raise HTTPException(404, "there is no such label")
        remove_label(ingest.store, label_id)


def _past_time_us(view: View, text: str, key: str) -> int:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{key}: {text[:40]!r} is no time; write it like 2026-05-10T08:00") from None
    if time.tzinfo is None:
        time = time.replace(tzinfo=ZoneInfo(view.timezone))
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            raise InputError(
                f"{key}: the clocks in {view.timezone} change at {text}, so it is not one moment"
            )
    time_us = microseconds(time)
    if not 0 <= time_us <= view.now_us + CLOCK_TOLERANCE_US:
        raise InputError(f"{key}: {text} is {'before 1970' if time_us < 0 else 'in the future'}")
    return time_us


def _measure(view: View, ingest: Ingest, entered: NewMeasurement) -> Accepted:
    check_id(entered.variable, "variable")
    if entered.herd_id is None and entered.paddock is None:
        raise InputError("say where it was taken: give a herd_id or a paddock")
    if entered.herd_id is not None:
        view.chosen([entered.herd_id])
    if entered.paddock is not None and entered.paddock not in view.snapshot.census.resolver.roster.paddocks:
        raise InputError(f"paddock: the site has none named {entered.paddock[:200]!r}")
    time_us = view.now_us if entered.time is None else _past_time_us(view, entered.time, "time")
    row = msgspec.structs.asdict(entered) | {"time": as_time(time_us)}
    row = {key: value for key, value in row.items() if value is not None}
    # The service's own options describe its collars' tables, and would rename these columns or give a herd.
    observations, rejections = read_rows(msgspec.json.encode([row]), ReadOptions())
    if rejections:
        raise InputError(rejections[0].reason)
    if entered.herd_id and (heard := view.latest(entered.herd_id)) and heard.played:
        # A live row would put the herd on the wall's clock, by which all its collars have long been silent.
        import_sources(ingest.store, [pd.DataFrame([row])], ReadOptions(), no_progress, view.grant.herds)
    else:
        ingest.accept(observations, (), view.grant.herds)
    return {"accepted": 1}


def _foreign_animals(view: View) -> set[str]:
    """A label names no herd, so it also applies to a namesake in another."""
    members = view.snapshot.members
    return {
        each.animal_id for herd_id in members if not view.grant.covers(herd_id) for each in members[herd_id]
    }


def _own_labels(view: View) -> list[Label]:
    labels = read_labels(view.snapshot.store)
    if view.grant.herds is None:
        return labels
    own = {each.animal_id for herd_id in view.herds for each in view.members(herd_id)} - _foreign_animals(
        view
    )
    return [each for each in labels if each.animal_id in own]


def _label(view: View, entered: NewLabel) -> Created:
    check_animal(view, view.chosen([entered.herd_id])[0], entered.animal_id)
    if entered.animal_id in _foreign_animals(view):
        raise Forbidden("that animal's id is also used outside this token's herds")
    start_us, end_us = _past_time_us(view, entered.start, "start"), _past_time_us(view, entered.end, "end")
    return {"id": add_label(view.snapshot.store, entered.animal_id, start_us, end_us, entered.activity)}


def _entry(label: Label) -> LabelEntry:
    return {
        "id": label.id,
        "animal_id": label.animal_id,
        "start": as_time(label.start_us),
        "end": as_time(label.end_us),
        "activity": label.activity,
    }
