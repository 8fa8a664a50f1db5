"""Counts and logs each request. Its query, headers and body are left out: they may hold secrets."""

import logging
import time
from http import HTTPMethod

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from opboard_server.monitoring.metrics import Metrics

log = logging.getLogger(__name__)


class Observer:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, start = 500, time.perf_counter()

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            if scope["type"] == "http":
                self._note(scope, status, time.perf_counter() - start)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from a fixed set, so that no caller can make the metrics grow.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "other")
        if scope["path"].startswith("/api/v1/") and route.startswith("/") and not route.startswith("/api/"):
            route = f"/api/v1{route}"
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.seconds.labels(method, route).observe(seconds)
        level = logging.WARNING if status >= 500 else logging.INFO
        if log.isEnabledFor(level):
            caller = getattr(scope.get("state", {}).get("caller"), "name", None)
            fields = {"method": method, "path": scope["path"], "status": status, "caller": caller}
            log.log(level, "request", extra={"fields": {**fields, "ms": round(seconds * 1000, 1)}})
