"""Each cause's changes, counted by how they stand, so that a cause reads as fast with 50,000 of them as with one."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, func, insert, select

from opboard_server.schema import changes, tallies

_ALIKE = ("cause_id", "stream_id", "kind", "state", "triage", "muted_until")


def recount(connection: Connection, cause_ids: Collection[int | None]) -> None:
    """Whatever writes to `changes` calls this, with every cause that it touched."""
    if cause_ids := {id for id in cause_ids if id}:
        connection.execute(delete(tallies).where(tallies.c.cause_id.in_(cause_ids)))
        alike = [changes.c[name] for name in _ALIKE]
        counted = select(*alike, func.max(changes.c.key), func.count()).where(changes.c.cause_id.in_(cause_ids))
        connection.execute(insert(tallies).from_select([*_ALIKE, "last_key", "members"], counted.group_by(*alike)))
