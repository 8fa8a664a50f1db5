"""What a webhook is told. Every message has a `text` in Slack's markup."""

import html
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from sqlalchemy import Connection, Row

from opboard.gate_report import case_name, difference, short
from opboard.models import clip
from opboard_server.projects.store import get_project, main_branch
from opboard_server.regressions.store import get_cause, list_regressions
from opboard_server.regressions.where import Where
from opboard_server.runs.store import Run
from opboard_server.schema import webhooks
from opboard_server.webhooks.store import enqueue

_MOST_SENT = 50
_MOST_IN_TEXT = 5


def announce(connection: Connection, run: Run, cause_ids: Sequence[int]) -> None:
    """Queue one message for each new cause on the main branch."""
    if cause_ids and run.branch == main_branch(connection, get_project(connection, run.project)):
        for id in cause_ids:
            enqueue(connection, webhooks.c.project == run.project, partial(_new_cause, connection, run.project_id, id))


def ping(connection: Connection, webhook_id: int) -> None:
    def message(webhook: Row[Any]) -> dict[str, Any]:
        text = f"opboard will report new regressions of {_code(webhook.project)} here."
        return {"event": "ping", "project": webhook.project, "text": text}

    enqueue(connection, webhooks.c.id == webhook_id, message)


def _new_cause(connection: Connection, project_id: int, id: int, webhook: Row[Any]) -> dict[str, Any]:
    cause = get_cause(connection, id)
    regressions = list_regressions(connection, Where(project_id, cause=id), _MOST_SENT)
    url = f"{webhook.board_url}/p/{quote(cause['project'], safe='')}/regressions?cause={id}"
    revisions = f"{_code(short(cause['last_good_revision'] or '?'))} → {_code(short(cause['revision']))}"
    lines = [
        f"{_link(url, 'Regression')} in {_code(cause['project'])}: {_code(cause['title'])}",
        f"{revisions} on {_code(cause['hardware'])}"
        + (f" ({_link(cause['commits'], 'commits')})" if cause["commits"] else ""),
        *(f"• {_code(case_name(one))} {difference(one)}" for one in regressions[:_MOST_IN_TEXT]),
        *(
            "Changed: {} {} → {}".format(*(_code(str(value)) for value in change.values()))
            for change in cause["environment"][:_MOST_IN_TEXT]
        ),
    ]
    facts = {"project": cause["project"], "url": url, "cause": cause, "regressions": regressions}
    return {"event": "regression", "text": "\n".join(lines), **facts}


def _code(text: str) -> str:
    """Text that can mention nobody and link nowhere."""
    return "`{}`".format(html.escape(" ".join(clip(text, 300).replace("`", "'").split()), quote=False))


def _link(url: str, label: str) -> str:
    return f"<{quote(url, safe=':/?=%[]')}|{label}>"
