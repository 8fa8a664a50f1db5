from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from opboard_server.access.guards import Reader

router = APIRouter(tags=["server"])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(caller: Reader, request: Request) -> Response:
    """In Prometheus's text format. They span projects, so a token that is tied to one is refused."""
    caller.check_project(None)
    return Response(generate_latest(request.app.state.metrics.registry), media_type="text/plain; version=0.0.4")
