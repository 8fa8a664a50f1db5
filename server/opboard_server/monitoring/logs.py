"""The server's log: one JSON object a line, on stderr."""

import logging
import os
import re
from datetime import UTC, datetime

from opboard.models import clip, dumps


class JsonFormatter(logging.Formatter):
    """A record's `fields` join the object. Nothing logs a token on purpose; one that slips in is blanked."""

    def __init__(self) -> None:
        super().__init__()
        admin_token = os.environ.get("OPBOARD_ADMIN_TOKEN", "").strip()
        self._tokens = re.compile(
            r"opb_[\w-]{20,}" + (rf"|(?<!\w){re.escape(admin_token)}(?!\w)" if admin_token else "")
        )

    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": record.getMessage(), **getattr(record, "fields", {})}
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        for name, value in fields.items():
            if isinstance(value, str):
                fields[name] = clip(self._tokens.sub("[token]", value))
        time = datetime.fromtimestamp(record.created, UTC)
        return dumps({"time": time, "level": record.levelname.lower(), "logger": record.name, **fields}).decode()


def log_as_json(level: str) -> None:
    """`level` is for the server's own records. Libraries say warnings only: httpx would name webhooks' URLs."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("opboard_server").setLevel(level.upper())
