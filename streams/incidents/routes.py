"""The inbox over HTTP."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from fastapi import FastAPI, HTTPException, Query, Request

from herdstream.models.units import microseconds
from herdstream.records.errors import InputError
from herdstream.streams.credentials import without_secrets
from herdstream.streams.incidents.describing import Json
from herdstream.streams.incidents.handling import State
from herdstream.streams.incidents.inbox import Inbox, Wanted
from herdstream.streams.incidents.ledger import Ledger
from herdstream.streams.incidents.replies import IncidentDetails, IncidentList
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.web.gate import READERS, STAFF, grant_of, open_to
from herdstream.streams.web.grants import Forbidden
from herdstream.streams.web.limits import Admission

MOST_LISTED, MAX_NOTE_CHARACTERS = 500, 2000
_NOTE_BODY = {
    "requestBody": {
        "content": {
            "application/json": {"schema": {"type": "object", "properties": {"note": {"type": "string"}}}}
        }
    }
}


class _Note(msgspec.Struct, forbid_unknown_fields=True):
    note: Annotated[str, msgspec.Meta(max_length=MAX_NOTE_CHARACTERS)] | None = None


def add_incident_routes(app: FastAPI, ingest: Ingest, admission: Admission) -> None:
    ledger = Ledger(ingest.store, lambda: ingest.options.site)

    @contextmanager
    def inbox_of(request: Request) -> Iterator[Inbox]:
        with ledger.database.transaction() as connection:
            yield Inbox(connection, grant_of(request), ledger.clock_us())

    @app.get("/v1/incidents", response_model=IncidentList)
    @open_to(*READERS)
    def list_incidents(
        request: Request,
        state: Annotated[list[Literal[State, ""]] | None, Query()] = None,
        herd: Annotated[list[str] | None, Query()] = None,
        animal: str = "",
        limit: Annotated[int, Query(ge=1, le=MOST_LISTED)] = 50,
        before: Annotated[str, Query(description="A time, or the `next` of the page before.")] = "",
    ) -> Json:
        """Incidents, the newest first, and how many there are in each state."""
        states, herds = tuple(each for each in state or () if each), tuple(filter(None, herd or ()))
        with inbox_of(request) as inbox:
            place = (inbox.place_of(before) or _place_at(before)) if before else None
            return inbox.listing(Wanted(states, herds, animal or None, limit, place))

    @app.get("/v1/incidents/{incident_id}", response_model=IncidentDetails)
    @open_to(*READERS)
    def read_incident(request: Request, incident_id: str) -> Json:
        """An incident with its alerts, their evidence, and its history."""
        with inbox_of(request) as inbox:
            if not (details := inbox.details(incident_id)):
                raise _absent(request)
        return details

    async def handle(request: Request, incident_id: str, event: Literal["acknowledged", "resolved"]) -> Json:
        def take(body: bytes) -> Json:
            with inbox_of(request) as inbox:
                if not (found := inbox.visible(incident_id)):
                    raise _absent(request)
            if not found[2]:
                raise Forbidden("this incident also concerns herds that are not this token's")
            ledger.handle(incident_id, event, grant_of(request).name, _note_in(body))
            return read_incident(request, incident_id)

        return await admission.handle(request, 16 * MAX_NOTE_CHARACTERS, take)

    @app.post(
        "/v1/incidents/{incident_id}/acknowledge", response_model=IncidentDetails, openapi_extra=_NOTE_BODY
    )
    @open_to(*STAFF)
    async def acknowledge_incident(request: Request, incident_id: str) -> Json:
        """Say that someone is on it, which stops its escalation."""
        return await handle(request, incident_id, "acknowledged")

    @app.post("/v1/incidents/{incident_id}/resolve", response_model=IncidentDetails, openapi_extra=_NOTE_BODY)
    @open_to(*STAFF)
    async def resolve_incident(request: Request, incident_id: str) -> Json:
        """Close an incident by hand. Those who were told of it hear so."""
        return await handle(request, incident_id, "resolved")


def _absent(request: Request) -> Exception:
    """A limited token cannot tell another herd's incident from none."""
    grant = grant_of(request)
    if grant.herds is not None or grant.is_veiled:
        return Forbidden("this token may read no incident with that id")
    return HTTPException(404, "there is no incident with that id")


def _place_at(time: str) -> tuple[int, str]:
    try:
        moment = datetime.fromisoformat(time)
    except ValueError:
        raise InputError("before: give a time such as 2026-05-10T08:00:00Z, or an incident's id") from None
    return microseconds(moment), ""


def _note_in(body: bytes) -> str:
    try:
        return without_secrets(msgspec.json.decode(body.strip() or b"{}", type=_Note).note or "").strip()
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f'the body must be empty, or like {{"note": "Vet called"}}: {error}') from None
