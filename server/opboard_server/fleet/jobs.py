"""Jobs as callers see them."""

from collections import defaultdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from opboard.jobs import ACTIVE, JobRun, JobState
from opboard_server.errors import NotFound
from opboard_server.fleet.shares import Share
from opboard_server.runs.store import RUNS, fetch_runs
from opboard_server.schema import jobs, runs, shares


def get_job(connection: Connection, id: int) -> dict[str, Any]:
    found = _read(connection, 1, jobs.c.id == id)
    if not found:
        raise NotFound(f"there is no job {id}")
    return found[0]


def list_jobs(
    connection: Connection, project: str, most: int, before: int | None = None, state: JobState | None = None
) -> list[dict[str, Any]]:
    """The newest first."""
    conditions = [jobs.c.project == project]
    conditions += [jobs.c.id < before] if before is not None else []
    conditions += [jobs.c.state == state] if state else []
    return _read(connection, most, *conditions)


def jobs_by_agent(connection: Connection, project: str) -> dict[str, int]:
    """The job that each busy agent works on."""
    held = (jobs.c.project == project, jobs.c.state.in_(ACTIVE), shares.c.state == "running")
    return dict(connection.execute(select(shares.c.agent_id, jobs.c.id).join(jobs).where(*held)).all())


def _read(connection: Connection, most: int, *conditions: ColumnElement[bool]) -> list[dict[str, Any]]:
    rows = connection.execute(select(jobs).where(*conditions).order_by(jobs.c.id.desc()).limit(most)).all()
    theirs = shares.c.job_id.in_([row.id for row in rows])
    shares_of = defaultdict(list)
    for share in connection.execute(select(shares).where(theirs).order_by(shares.c.id)).mappings():
        shares_of[share["job_id"]].append(Share(**share))
    opened = fetch_runs(connection, RUNS.where(runs.c.id.in_(select(shares.c.run_id).where(theirs))))
    summaries = {(run.project, run.id): {name: getattr(run, name) for name in JobRun.__annotations__} for run in opened}
    answers = []
    for row in rows:
        own = shares_of[row.id]
        keys = dict.fromkeys((row.project, share.run_id or "") for share in own)
        answers.append(
            {
                "id": row.id,
                **row.request,
                "state": row.state,
                "problem": "; ".join(dict.fromkeys(share.problem for share in own if share.problem)) or None,
                "created_by": row.created_by,
                "created_at": row.created_at,
                "ended_at": row.ended_at,
                "shares": list(map(_public, own)),
                "runs": [summaries[key] for key in keys if key in summaries],
            }
        )
    return answers


def _public(share: Share) -> dict[str, Any]:
    same = {name: getattr(share, name) for name in ("backend", "hardware", "shard", "shards", "state", "problem")}
    return {**same, "run": share.run_id, "agent": None if share.state == "queued" else share.agent_name}
