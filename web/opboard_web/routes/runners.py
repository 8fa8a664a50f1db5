"""Is the fleet alive, and what is it working on?"""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from fastapi import APIRouter, Response

from opboard.jobs import ACTIVE, JOB_REQUEST
from opboard.models import Segment
from opboard_server.access.guards import Writer
from opboard_server.fleet import agents, jobs, schedules
from opboard_server.fleet.dispatch import Dispatch
from opboard_server.http import Form, PathId, Store
from opboard_web import links
from opboard_web.filter import Filter
from opboard_web.routes.visit import Visit, checked, go_to

router = APIRouter()

_JOBS_SHOWN = 30


@router.get("/p/{project}/runners")
def runners_page(visit: Visit, project: Segment) -> Response:
    """Agents may come before the project's first run."""
    visit.caller.check_project(project)
    filter = visit.filter("backend", "hardware", "suite")
    most = min(visit.rows or _JOBS_SHOWN, 10_000)
    with visit.database.read() as connection:
        busy = jobs.jobs_by_agent(connection, project)
        fleet = [{**agent.public(), "job": busy.get(agent.id)} for agent in agents.list_agents(connection, project)]
        latest = jobs.list_jobs(connection, project, most + 1)
        planned = schedules.list_schedules(connection, project)
    live = [agent for agent in fleet if agent["alive"]]
    server = str(visit.request.base_url).rstrip("/")
    shown_agents = [agent for agent in fleet if _matches(filter, agent["offers"], agent["suites"])]
    shown_jobs = [job for job in latest[:most] if _matches(filter, job["shares"], [job["suite"]])]
    return visit.answer(
        "runners.html",
        {"agents": lambda: shown_agents, "jobs": lambda: shown_jobs, "schedules": lambda: planned},
        project=project,
        agents=shown_agents,
        any_alive=bool(live),
        jobs=shown_jobs,
        has_more=len(latest) > most,
        schedules=planned,
        suites=sorted({suite for agent in live for suite in agent["suites"]}),
        backends=sorted({offer["backend"] for agent in live for offer in agent["offers"]}),
        start_agent=shlex.join(["opboard", "agent", "--server", server, "--project", project]),
        live=any(job["state"] in ACTIVE for job in latest) or not live,
    )


def _matches(filter: Filter, places: Iterable[Mapping[str, Any]], suites: Iterable[str]) -> bool:
    is_placed = any(filter.allows_row(place, "backend", "hardware") for place in places)
    return not filter or (is_placed and any(filter.allows("suite", suite) for suite in suites))


@router.post("/p/{project}/runners")
def submit_job(caller: Writer, database: Store, project: Segment, fields: Form) -> Response:
    caller.check_project(project)
    given: dict[str, Any] = {name: fields.get(name) for name in ("suite", "revision")}
    given["selection"] = {name: fields[name].split() for name in ("op", "dtype") if name in fields} or None
    request = checked(JOB_REQUEST, {**given, "project": project, "backends": fields.get("backends", "").split()})
    with database.write() as connection:
        if "cron" in fields:
            new = checked(schedules.NEW_SCHEDULE, {"cron": fields["cron"], "job": request})
            schedules.create_schedule(connection, new, caller.name)
        else:
            Dispatch(connection, project).submit(request, caller.name)
    return go_to(links.project(project, "runners"))


@router.post("/p/{project}/runners/jobs/{id}/cancel")
def cancel_job(caller: Writer, database: Store, project: Segment, id: PathId) -> Response:
    caller.check_project(project)
    with database.write() as connection:
        Dispatch(connection, project).cancel(id)
    return go_to(links.project(project, "runners"))


@router.post("/p/{project}/runners/schedules/{id}/delete")
def delete_schedule(caller: Writer, database: Store, project: Segment, id: PathId) -> Response:
    with database.write() as connection:
        caller.check_project(schedules.get_schedule(connection, id)["job"]["project"])
        schedules.delete_schedule(connection, id)
    return go_to(links.project(project, "runners"))
