"""The whole application: the API, with the pages added."""

from datetime import timedelta

from fastapi import FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from opboard_server.app import HANDLED, create_api, describe, error_answer
from opboard_server.database import Database
from opboard_server.runs.lifecycle import ABANDONED_AFTER
from opboard_web.headers import SafeHeaders
from opboard_web.rendering import STATIC, STATIC_URL, compile_templates, plotly_script
from opboard_web.routes import (
    badge,
    case,
    compare,
    home,
    operator,
    overview,
    regressions,
    run,
    runners,
    settings,
    sign_in,
)
from opboard_web.routes.visit import page

_PAGES = (sign_in, home, overview, operator, case, run, compare, regressions, runners, settings, badge)


def create_app(database_url: str, *, public: bool = False, abandon_after: timedelta = ABANDONED_AFTER) -> FastAPI:
    app = create_api(Database(database_url), public=public, abandon_after=abandon_after)
    for module in _PAGES:
        app.include_router(module.router, include_in_schema=False)
    app.add_route(f"{STATIC_URL}/plotly.min.js", lambda _: FileResponse(plotly_script()), include_in_schema=False)
    app.mount(STATIC_URL, StaticFiles(directory=STATIC))
    for kind in HANDLED:
        app.add_exception_handler(kind, _error)
    app.add_middleware(GZipMiddleware, minimum_size=4096, compresslevel=1)
    app.add_middleware(SafeHeaders)
    compile_templates()
    return app


async def _error(request: Request, error: Exception) -> Response:
    if request.url.path.startswith(("/api/", "/healthz", "/metrics")) or "format" in request.query_params:
        return await error_answer(request, error)
    status, detail = describe(error)
    if status == 401:
        here = f"{request.scope['raw_path'].decode('latin-1')}?{request.url.query}".rstrip("?")
        return sign_in.form(request, here if request.method == "GET" else "/", 401)
    return page(request, "error.html", status, detail=detail)
