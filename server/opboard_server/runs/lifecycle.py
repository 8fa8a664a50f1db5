"""A run's life: open → analysing → finished, or abandoned until its client is heard from again."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, select, update

from opboard.models import STATUSES, RunInfo, dumps
from opboard_server.database import insert_if_absent
from opboard_server.errors import Conflict, Invalid
from opboard_server.projects.store import ensure_project
from opboard_server.runs.store import Run, get_run, update_run
from opboard_server.schema import runs, streams

ABANDONED_AFTER = timedelta(hours=6)
_IDENTITY = ("project", "backend", "hardware", "revision", "branch", "suite", "shards")


def open_run(connection: Connection, run_id: str, info: RunInfo) -> Run:
    """The run with this id, new if there is none. Its first description stands."""
    now = datetime.now(UTC)
    project_id = ensure_project(connection, info["project"]).id
    started_at = info.get("started_at") or now
    insert_if_absent(
        connection,
        runs,
        id=run_id,
        project_id=project_id,
        stream_id=_stream_id(connection, project_id, info),
        revision=info["revision"],
        base_revision=info.get("base_revision"),
        committed_at=info.get("committed_at") or started_at,
        started_at=started_at,
        updated_at=now,
        state="open",
        shards=info.get("shards") or 1,
        finished_shards=[],
        planned=info.get("planned"),
        batches=0,
        counts=dict.fromkeys(STATUSES, 0),
        environment=info.get("environment") or {},
    )
    run = get_run(connection, run_id)
    given = {**info, "branch": info.get("branch") or "main", "shards": info.get("shards") or 1}
    for name in _IDENTITY:
        if given.get(name) != getattr(run, name):
            # The caller may have no right to read the other project.
            held = "another project" if name == "project" else f"{name} {getattr(run, name)!r}"
            raise Conflict(f"{name}: run {run_id!r} exists with {held}, not {given.get(name)!r}")
    return run


def _stream_id(connection: Connection, project_id: int, info: RunInfo) -> int:
    chosen: Mapping[str, Any] = info.get("selection") or {}
    stream = {
        "project_id": project_id,
        "branch": info.get("branch") or "main",
        "backend": info["backend"],
        "hardware": info["hardware"],
        "suite": info.get("suite"),
        "selection": {key: sorted(set(names)) for key, names in sorted(chosen.items()) if names} or None,
    }
    digest = hashlib.sha256(dumps(stream)).hexdigest()
    query = select(streams.c.id).where(streams.c.digest == digest)
    if connection.scalar(query) is None:
        insert_if_absent(connection, streams, digest=digest, **stream)
    stream_id: int = connection.execute(query).scalar_one()
    return stream_id


def finish_shard(connection: Connection, run: Run, shard: int | None) -> None:
    """Note that a shard is done. After the last one, the run waits for its analysis."""
    if shard is None and run.shards > 1:
        raise Invalid(f"shard: run {run.id!r} has {run.shards} shards, so say which one has finished")
    if shard is not None and shard > run.shards:
        raise Invalid(f"shard: run {run.id!r} has {run.shards}, so there is no shard {shard}")
    if run.is_complete:
        return
    now = datetime.now(UTC)
    finished = sorted({*run.finished_shards, shard or 1})
    ending = {"state": "analysing", "finished_at": now} if len(finished) == run.shards else {"state": "open"}
    update_run(connection, run, finished_shards=finished, updated_at=now, **ending)


def abandon_silent_runs(connection: Connection, after: timedelta) -> None:
    silent = (runs.c.state == "open", runs.c.updated_at < datetime.now(UTC) - after)
    connection.execute(update(runs).where(*silent).values(state="abandoned"))
