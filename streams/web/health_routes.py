"""How the service is doing: for a load balancer, for its admin and for Prometheus."""

from collections.abc import Callable
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from herdstream.streams.incidents.desk import Desk
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.web.gate import READERS, grant_of, open_to, told
from herdstream.streams.web.metrics import ServiceCollector
from herdstream.streams.web.openapi import Liveness, ServiceStatus


def add_health_routes(
    app: FastAPI, ingest: Ingest, input_failures: Callable[[], dict[str, str]], desk: Desk | None
) -> None:
    registry = CollectorRegistry()
    registry.register(ServiceCollector(ingest, desk))
    ProcessCollector(registry=registry)

    @app.get("/healthz", response_model=Liveness)
    @open_to("anyone")
    async def health() -> Response:
        """200 while the log can be written and every partition is being read, else 503."""
        return (
            JSONResponse({"status": "unavailable"}, 503)
            if ingest.problem()
            else JSONResponse({"status": "ok"})
        )

    @app.get("/v1/status", response_model=ServiceStatus)
    @open_to(*READERS)
    async def status(request: Request) -> dict[str, Any]:
        """Whether there is a problem. An admin of every herd is also told its cause, and what else is failing."""
        reply: dict[str, Any] = {"problem": told(request, ingest.problem())}
        if grant_of(request).is_operator:
            failures = input_failures() | {"Recomputation and compaction": ingest.reviser.failure}
            reply["failures"] = {part: told(request, cause) for part, cause in failures.items() if cause}
            reply["partitions"] = msgspec.to_builtins(list(ingest.log.statuses().values()))
        return reply

    @app.get("/metrics", response_class=PlainTextResponse)
    @open_to("metrics", "operator")
    async def metrics() -> Response:
        """Metrics for Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
