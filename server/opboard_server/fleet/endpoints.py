from datetime import datetime

from fastapi import APIRouter
from typing_extensions import TypedDict

from opboard.jobs import AGENT_INFO, JOB_REQUEST, LEASE_END, AgentInfo, Job, JobState, Lease
from opboard.models import Segment
from opboard_server.access.guards import Reader, Writer
from opboard_server.fleet import agents, jobs, schedules
from opboard_server.fleet.dispatch import Dispatch, lease_for, lock_fleet
from opboard_server.fleet.schedules import NEW_SCHEDULE, Schedule
from opboard_server.http import Json, PathId, SmallBody, Store, takes
from opboard_server.paging import Page, Paged

router = APIRouter(tags=["fleet"])


class Orders(TypedDict):
    lease: Lease | None


class PublicAgent(AgentInfo):
    id: str
    seen_at: datetime
    alive: bool


@router.post("/jobs", response_model=Job, openapi_extra=takes(JOB_REQUEST))
def submit_job(caller: Writer, database: Store, body: SmallBody) -> Json:
    """Have the project's agents run a suite. If none matches, `problem` says why."""
    request = body.parse(JOB_REQUEST)
    caller.check_project(request["project"])
    with database.write() as connection:
        return Json(jobs.get_job(connection, Dispatch(connection, request["project"]).submit(request, caller.name)))


@router.get("/jobs", response_model=Page[Job])
def list_jobs(caller: Reader, database: Store, paging: Paged, project: Segment, state: JobState | None = None) -> Json:
    """A project's jobs, the newest first."""
    caller.check_project(project)
    with database.read() as connection:
        found = jobs.list_jobs(connection, project, paging.limit + 1, paging.after, state)
    return Json(paging.page(found, [job["id"] for job in found]))


@router.get("/jobs/{id}", response_model=Job)
def get_job(caller: Reader, database: Store, id: PathId) -> Json:
    with database.read() as connection:
        job = jobs.get_job(connection, id)
    caller.check_project(job["project"])
    return Json(job)


@router.post("/jobs/{id}/cancel", response_model=Job)
def cancel_job(caller: Writer, database: Store, id: PathId) -> Json:
    """Its agents stop at their next heartbeat, and its results stay. A job that has ended is left as it is."""
    with database.write() as connection:
        project = jobs.get_job(connection, id)["project"]
        caller.check_project(project)
        Dispatch(connection, project).cancel(id)
        return Json(jobs.get_job(connection, id))


@router.put("/agents/{id}", response_model=Orders, openapi_extra=takes(AGENT_INFO))
def heartbeat(caller: Writer, database: Store, id: Segment, body: SmallBody) -> Json:
    """Register an agent, or keep it alive. It is to work on the lease in the answer, and on no other."""
    info = body.parse(AGENT_INFO)
    caller.check_project(info["project"])
    with database.write() as connection:
        lock_fleet(connection, info["project"])
        agent = agents.hear_from(connection, id, info)
        return Json({"lease": lease_for(connection, agent)})


@router.post("/agents/{id}/done", response_model=PublicAgent, openapi_extra=takes(LEASE_END))
def end_lease(caller: Writer, database: Store, id: Segment, body: SmallBody) -> Json:
    """Give a lease back. One that has gone to another agent meanwhile is not touched."""
    end = body.parse(LEASE_END)
    with database.write() as connection:
        agent = agents.get_agent(connection, id)
        caller.check_project(agent.project)
        Dispatch(connection, agent.project).end_lease(agent, end["lease"], end.get("error"))
    return Json(agent.public())


@router.delete("/agents/{id}", response_model=PublicAgent)
def remove_agent(caller: Writer, database: Store, id: Segment) -> Json:
    """Its share is handed on at once."""
    with database.write() as connection:
        agent = agents.get_agent(connection, id)
        caller.check_project(agent.project)
        Dispatch(connection, agent.project).release(agent)
        agents.forget(connection, agent)
    return Json(agent.public())


@router.get("/agents", response_model=Page[PublicAgent])
def list_agents(caller: Reader, database: Store, paging: Paged, project: Segment) -> Json:
    """A project's agents, by name."""
    caller.check_project(project)
    with database.read() as connection:
        every = [agent.public() for agent in agents.list_agents(connection, project)]
    places = paging.part(len(every))
    return Json(paging.page([every[at] for at in places], places))


@router.post("/schedules", response_model=Schedule, openapi_extra=takes(NEW_SCHEDULE))
def create_schedule(caller: Writer, database: Store, body: SmallBody) -> Json:
    """Have a job submitted at the times of a cron line, in UTC."""
    new = body.parse(NEW_SCHEDULE)
    caller.check_project(new["job"]["project"])
    with database.write() as connection:
        return Json(schedules.create_schedule(connection, new, caller.name))


@router.get("/schedules", response_model=Page[Schedule])
def list_schedules(caller: Reader, database: Store, paging: Paged, project: Segment) -> Json:
    caller.check_project(project)
    with database.read() as connection:
        found = schedules.list_schedules(connection, project, paging.after)
    return Json(paging.page(found, [schedule["id"] for schedule in found]))


@router.delete("/schedules/{id}", response_model=Schedule)
def delete_schedule(caller: Writer, database: Store, id: PathId) -> Json:
    with database.write() as connection:
        schedule = schedules.get_schedule(connection, id)
        caller.check_project(schedule["job"]["project"])
        schedules.delete_schedule(connection, id)
    return Json(schedule)
