"""Sends what waits in the outbox: at least once, from whichever process gets to it first."""

import hashlib
import hmac
import logging
import threading
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from sqlalchemy import Row, select, update

from opboard_server.database import Database
from opboard_server.errors import Unavailable
from opboard_server.periodic import Periodic
from opboard_server.schema import deliveries, webhooks

log = logging.getLogger(__name__)

MOST_ATTEMPTS = 36  # about a day
_TIMEOUT_S = 10
_LEASE = timedelta(seconds=60)  # after which another process takes over from one that died
_LONGEST_PAUSE_S = 3600


def signature(secret: str, body: bytes) -> str:
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


class Courier(Periodic):
    pause_s = 0.5

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._senders: dict[int, threading.Thread] = {}  # one for each webhook, so that none waits for another

    def stop(self) -> None:
        super().stop()
        for sender in list(self._senders.values()):
            sender.join(2)

    def work(self) -> None:
        self._senders = {id: sender for id, sender in self._senders.items() if sender.is_alive()}
        with self.database.read() as connection:
            due = select(deliveries.c.webhook_id).where(deliveries.c.due_at <= datetime.now(UTC))
            waiting = set(connection.scalars(due))
        for id in waiting - self._senders.keys():
            self._senders[id] = threading.Thread(target=self._send_due, args=(id,), name="webhook", daemon=True)
            self._senders[id].start()

    def _send_due(self, webhook_id: int) -> None:
        try:
            while not self.stopping and (delivery := self._claim(webhook_id)):
                self._record(delivery, _post(delivery))
        except Unavailable as error:
            log.warning("%s", error)

    def _claim(self, webhook_id: int) -> Row[Any] | None:
        now = datetime.now(UTC)
        query = select(deliveries, webhooks.c.url, webhooks.c.secret).join(webhooks)
        query = query.where(deliveries.c.webhook_id == webhook_id, deliveries.c.due_at <= now).order_by(deliveries.c.id)
        with self.database.write() as connection:
            delivery = connection.execute(query.limit(1).with_for_update(of=deliveries, skip_locked=True)).first()
            if delivery:
                connection.execute(update(deliveries).where(deliveries.c.id == delivery.id).values(due_at=now + _LEASE))
        return delivery

    def _record(self, delivery: Row[Any], error: str | None) -> None:
        now, attempts = datetime.now(UTC), delivery.attempts + 1
        again = error and attempts < MOST_ATTEMPTS
        due_at = now + timedelta(seconds=min(2**delivery.attempts, _LONGEST_PAUSE_S)) if again else None
        if error and not again:
            log.warning("gave up on a message to webhook %d: %s", delivery.webhook_id, error)
        values = {"attempts": attempts, "error": error, "due_at": due_at, "delivered_at": None if error else now}
        with self.database.write() as connection:
            connection.execute(update(deliveries).where(deliveries.c.id == delivery.id).values(values))


def _post(delivery: Row[Any]) -> str | None:
    """What went wrong, in words that give away neither the URL nor the answer, whose body is never read."""
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "opboard",
        "X-Opboard-Delivery": str(delivery.id),
        "X-Opboard-Signature": signature(delivery.secret, delivery.body),
    }
    try:
        with httpx.stream("POST", delivery.url, content=delivery.body, headers=headers, timeout=_TIMEOUT_S) as response:
            return None if response.is_success else f"it answered {response.status_code}"
    except (httpx.HTTPError, UnicodeError) as error:
        return f"it did not answer ({type(error).__name__})"
