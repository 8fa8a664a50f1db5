"""The headers that every answer carries."""

import base64
import hashlib
import re

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from opboard_web.rendering import plotly_script


def _plotly_styles() -> str:
    """Hashes of the <style> elements that Plotly adds: empty ones that it fills by script, and one for its maps."""
    sheets = [b"", *re.findall(rb"textContent=`(\.maplibregl-[^`]*)`", plotly_script().read_bytes())]
    return " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(sheet).digest()).decode()}'" for sheet in sheets)


_SHARED = (
    "default-src 'none'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_POLICY = f"{_SHARED}; script-src 'self'; style-src 'self' {_plotly_styles()}"
# Swagger UI starts from an inline script. That page shows nothing that a user wrote.
_DOCS_POLICY = f"{_SHARED}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"


class SafeHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                lasting = scope["path"].startswith("/static/") and message["status"] in (200, 304)
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _DOCS_POLICY if scope["path"] == "/docs" else _POLICY
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Referrer-Policy"] = "same-origin"
                headers.setdefault("Cache-Control", "max-age=31536000, immutable" if lasting else "no-store")
            await send(message)

        await self._app(scope, receive, send_with_headers)
