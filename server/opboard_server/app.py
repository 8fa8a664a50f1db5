"""The API as an ASGI application. `opboard_web` adds the pages to it."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from typing_extensions import TypedDict

from opboard_server.access import endpoints as access
from opboard_server.database import Database
from opboard_server.errors import Problem
from opboard_server.fleet import endpoints as fleet
from opboard_server.fleet.upkeep import Upkeep
from opboard_server.gate import endpoints as gate
from opboard_server.http import Json, Store
from opboard_server.matrix import endpoints as matrix
from opboard_server.monitoring import endpoints as monitoring
from opboard_server.monitoring.metrics import Metrics
from opboard_server.monitoring.observer import Observer
from opboard_server.projects import endpoints as projects
from opboard_server.regressions import endpoints as regressions
from opboard_server.results import endpoints as results
from opboard_server.retention import endpoints as retention
from opboard_server.retention.policy import Pruner
from opboard_server.runs import endpoints as runs
from opboard_server.runs.finisher import Finisher
from opboard_server.runs.lifecycle import ABANDONED_AFTER
from opboard_server.webhooks import endpoints as webhooks
from opboard_server.webhooks.courier import Courier

API = "/api/v1"
_ROUTERS = (
    runs.router,
    results.router,
    matrix.router,
    gate.router,
    regressions.router,
    webhooks.router,
    fleet.router,
    retention.router,
    projects.router,
    access.router,
)
# Each takes memory, and more threads would only share one interpreter.
_UPLOADS_AT_ONCE = 2


class Error(TypedDict):
    detail: str


def create_api(database: Database, *, public: bool = False, abandon_after: timedelta = ABANDONED_AFTER) -> FastAPI:
    finisher = Finisher(database, abandon_after)
    workers = (finisher, Courier(database), Upkeep(database), Pruner(database))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.uploads = ThreadPoolExecutor(_UPLOADS_AT_ONCE, "upload")
        for worker in workers:
            worker.start()
        yield
        app.state.uploads.shutdown()
        for worker in workers:
            worker.stop()
        database.close()  # SQLite then moves its log into the one file that people copy

    app = FastAPIOffline(
        title="opboard",
        summary="Is this operator right on that backend, how fast is it, and which change made it worse?",
        version=version("opboard"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=lifespan,
    )
    app.state.database, app.state.public, app.state.finisher = database, public, finisher
    for router in _ROUTERS:
        app.include_router(router, prefix=API, responses={"4XX": {"model": Error}, "5XX": {"model": Error}})
    app.add_api_route("/healthz", healthz, tags=["server"])
    app.state.metrics = Metrics(database)
    app.include_router(monitoring.router)
    app.add_middleware(Observer, metrics=app.state.metrics)
    for kind in HANDLED:
        app.add_exception_handler(kind, error_answer)
    return app


def healthz(database: Store) -> dict[str, str]:
    """200 while the server can reach its database. It needs no token."""
    with database.read() as connection:
        connection.exec_driver_sql("SELECT 1")
    return {"status": "ok"}


HANDLED = (Problem, RequestValidationError, HTTPException, ClientDisconnect, Exception)


def describe(error: Exception) -> tuple[int, str]:
    """An error's status, and its one line."""
    if isinstance(error, Problem):
        return error.status, str(error)
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, ClientDisconnect):
        return 400, "the body was cut short"
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        reason = "is not valid" if first["type"] == "string_pattern_mismatch" else first["msg"]
        return 422, f"{first['loc'][:2][-1]}: {reason}"
    return 500, "the server met a fault of its own: its log has the details"


async def error_answer(request: Request, error: Exception) -> Json:
    status, detail = describe(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else getattr(error, "headers", None)
    return Json({"detail": detail}, status, headers)
