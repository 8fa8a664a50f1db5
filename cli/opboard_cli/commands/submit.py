"""`opboard submit` and `opboard cancel`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from opboard.errors import BadInput, OpboardError, Unreachable
from opboard_cli import options
from opboard_cli.commands.run import Cases, Dtypes, Ops, selection
from opboard_cli.options import option

if TYPE_CHECKING:
    from opboard.client import Client
    from opboard.jobs import Job

_POLL_S = 0.5
_LONGEST_OUTAGE_S = 900


def register(app: typer.Typer) -> None:
    app.command()(submit)
    app.command()(cancel)


def submit(
    suite: Annotated[str, typer.Argument(help="A suite that the agents allow; for a file, its name's stem.")] = "core",
    backend: Annotated[list[str] | None, option("--backend", "Default: eager:cpu.", metavar="B")] = None,
    op: Ops = None,
    dtype: Dtypes = None,
    case: Cases = None,
    revision: Annotated[str | None, option("--revision", "Default: what the agents have.", metavar="HASH")] = None,
    branch: Annotated[str | None, option("--branch", "Default: what git says on the agent.")] = None,
    hardware: Annotated[str | None, option("--hardware", "Default: each kind that has the backend.")] = None,
    shards: Annotated[int | None, option("--shards", "Default: one for each agent that matches.")] = None,
    no_timing: Annotated[bool, option("--no-timing", "Judge the cases, but do not time them.")] = False,
    patience: Annotated[
        float, option("--patience", "Fail once no agent has matched for this long.", metavar="SECONDS")
    ] = 3600,
    wait: Annotated[bool, option("--wait", "Follow the job, and exit as `opboard run` would.")] = False,
    schedule: Annotated[str | None, option("--schedule", "Submit it at these times, in UTC.", metavar="CRON")] = None,
    server: options.Server = None,
    project: options.Project = None,
) -> None:
    """Have a server's agents run a suite."""
    from opboard import provenance
    from opboard.client import Client
    from opboard.models import dumps

    if wait and schedule:
        raise BadInput("--wait and --schedule do not go together")
    request = {
        "project": project or provenance.project_name(),
        "suite": suite,
        "backends": backend or ["eager:cpu"],
        "selection": selection(op, dtype, case) or None,
        "revision": revision,
        "branch": branch,
        "hardware": hardware,
        "shards": shards,
        "timing": not no_timing,
        "patience_s": patience,
    }
    with Client(server) as client:
        if schedule:
            made = client.request("POST", "/schedules", body=dumps({"cron": schedule, "job": request}))
            typer.echo(f"Schedule {made['id']}: first at {made['due_at']}")
            return
        job: Job = client.request("POST", "/jobs", body=dumps(request))
        typer.echo(f"Job {job['id']}")
        if wait:
            _conclude(client, _follow(client, job))
        elif job["state"] == "failed":
            _conclude(client, job)
        else:
            _say_why_it_waits(job)


def cancel(job: Annotated[int, typer.Argument(help="The job's number.")], server: options.Server = None) -> None:
    """Stop a job. The results that it has made stay."""
    from opboard.client import Client

    with Client(server) as client:
        typer.echo(f"Job {job} is {client.request('POST', f'/jobs/{job}/cancel')['state']}")


def _say_why_it_waits(job: "Job") -> None:
    if job["problem"]:
        typer.echo(f"Job {job['id']} waits: {job['problem']}", err=True)


def _follow(client: "Client", job: "Job") -> "Job":
    from opboard.jobs import ACTIVE

    said, heard_at = None, time.monotonic()
    while job["state"] in ACTIVE:
        if job["problem"] != said:
            _say_why_it_waits(job)
            said = job["problem"]
        time.sleep(_POLL_S)
        try:
            job, heard_at = client.request("GET", f"/jobs/{job['id']}"), time.monotonic()
        except Unreachable:
            if time.monotonic() - heard_at > _LONGEST_OUTAGE_S:
                raise
    return job


def _conclude(client: "Client", job: "Job") -> None:
    from opboard.client import run_path
    from opboard.models import FAILURES
    from opboard.wording import counted

    for run in job["runs"]:
        counts = counted(run["counts"]) or "no result"
        typer.echo(f"{run['backend']} on {run['hardware']}: {counts}  {client.server}{run_path(run['id'])}")
    if job["state"] != "finished":
        raise OpboardError(
            f"job {job['id']} " + (f"failed: {job['problem']}" if job["state"] == "failed" else "was cancelled")
        )
    for run in job["runs"]:
        client.wait(run["id"], _LONGEST_OUTAGE_S)  # so that what follows sees its regressions
    raise typer.Exit(1 if any(run["counts"][status] for run in job["runs"] for status in FAILURES) else 0)
