"""The server's side of jobs. The test speaks the agents' protocol itself."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import update

from opboard_server.database import Database
from opboard_server.schema import schedules
from tests.support.agents import eventually
from tests.support.commands import opboard
from tests.support.servers import result

ONE, OTHER = "a" * 40, "b" * 40


class Runner:
    def __init__(self, board, name="lab", hardware="Xeon", build="1", **info):
        self.board, self.path = board, f"/agents/{uuid.uuid4()}"
        offers = [{"backend": "eager:cpu", "hardware": hardware, "build": build}]
        usual = {"suites": ["core"], "revision": ONE, "branch": "main", "prepares": False, "lease_s": 600}
        self.info = {"project": board.project, "name": name, "offers": offers, **usual, **info}
        self.beat()

    def beat(self):
        self.lease = self.board.call("PUT", self.path, self.info)["lease"]
        return self.lease

    def report(self, status="pass"):
        lease = self.lease
        info = {name: lease[name] for name in ("backend", "hardware", "revision", "shards")}
        self.board.call("PUT", f"/runs/{lease['run']}", {"project": self.board.project, **info})
        self.board.post(lease["run"], [result(case=str(lease["shard"]), status=status)])
        self.board.call("POST", f"/runs/{lease['run']}/finish", {"shard": lease["shard"]})
        self.done()

    def done(self, error=None):
        self.board.call("POST", f"{self.path}/done", {"lease": self.lease["id"], "error": error})


def request(board, **fields):
    return {"project": board.project, "suite": "core", "backends": ["eager:cpu"], **fields}


def submit(board, **fields):
    id = board.call("POST", "/jobs", request(board, **fields))["id"]
    return lambda: board.get(f"/jobs/{id}")


def test_a_job_is_split_by_hardware_and_among_agents(board):
    runners = [Runner(board, "a"), Runner(board, "b"), Runner(board, "c", hardware="EPYC")]
    job = submit(board, selection={"dtype": ["bf16"]})
    leases = [runner.beat() for runner in runners]
    assert [(one["hardware"], one["shard"], one["shards"]) for one in leases] == [
        ("Xeon", 1, 2),
        ("Xeon", 2, 2),
        ("EPYC", 1, 1),
    ]
    assert leases[0]["selection"] == {"dtype": ["bfloat16"]}
    assert runners[0].beat() == leases[0]
    for runner in runners:
        assert job()["state"] == "running"
        runner.report()
    assert (job()["state"], [run["counts"]["pass"] for run in job()["runs"]]) == ("finished", [2, 1])
    assert runners[0].beat() is None


def test_no_share_is_lent_twice(board):
    runners = [Runner(board, str(n)) for n in range(12)]
    submit(board, shards=8)
    with ThreadPoolExecutor(12) as pool:
        assert sorted(lease["shard"] for lease in pool.map(Runner.beat, runners) if lease) == list(range(1, 9))


def test_a_runs_shards_go_only_to_agents_with_the_same_code(board):
    first, elsewhere, upgraded = Runner(board), Runner(board, revision=OTHER), Runner(board, build="2")
    preparing = Runner(board, revision=OTHER, prepares=True)
    submit(board)
    assert (first.beat()["revision"], elsewhere.beat(), upgraded.beat()) == (ONE, None, None)
    assert preparing.beat()["revision"] == ONE


def test_a_silent_agents_share_is_handed_on_and_its_late_answer_does_no_harm(board):
    job = submit(board)
    silent, heir = Runner(board, "silent", lease_s=1), Runner(board, "heir")
    assert eventually(heir.beat)["run"] == silent.lease["run"]
    silent.done("too late")
    assert [(share["state"], share["agent"]) for share in job()["shares"]] == [("running", "heir")]
    heir.report()
    silent.report("fail")
    assert (job()["state"], job()["runs"][0]["counts"]["pass"], job()["problem"]) == ("finished", 1, None)


def test_an_agents_word_does_not_finish_a_share_and_tries_are_bounded(board):
    job, runner = submit(board), Runner(board)
    for _ in range(5):
        assert job()["state"] == "running"
        runner.beat()
        runner.done()
    assert (job()["state"], job()["problem"]) == ("failed", "lab did not deliver all of its results (try 5 of 5)")


def test_a_share_fails_once_it_has_failed_on_every_agent(board):
    job, first, second = submit(board), Runner(board, "first"), Runner(board, "second")
    first.done("no driver")
    assert (first.beat(), job()["state"]) == (None, "running")
    second.beat()
    second.done("no \0 disk")
    assert (job()["state"], job()["problem"]) == ("failed", "second: no \0 disk")


@pytest.mark.parametrize(
    ("fields", "lacking"),
    [
        ({"backends": ["eager:npu"]}, "backend eager:npu"),
        ({"hardware": "H100"}, "hardware H100"),
        ({"suite": "perf"}, "suite perf"),
        ({"revision": OTHER}, f"revision {OTHER}"),
        ({"branch": "next"}, "branch next"),
    ],
)
def test_a_job_that_no_agent_matches_says_so(board, fields, lacking):
    runner, job = Runner(board), submit(board, **fields)
    assert (job()["state"], runner.beat()) == ("queued", None)
    assert job()["problem"].startswith("no connected agent has") and job()["problem"].endswith(lacking)


def test_submit_says_why_it_waits_and_gives_up_in_time(board):
    done = opboard(
        "submit", "--wait", "--patience", 1, "--server", board.url, "--project", board.project, env=board.env
    )
    why = f"no agent of project {board.project} is connected"
    assert (done.returncode, f"waits: {why}" in done.stderr, f"failed: {why}" in done.stderr) == (2, True, True)


def test_cancelling_takes_the_lease_away(board):
    job, runner = submit(board, shards=2), Runner(board)
    board.run([result()], id=runner.lease["run"], shards=2, finish=False)
    assert "is cancelled" in opboard("cancel", job()["id"], "--server", board.url, env=board.env).stdout
    assert board.get(f"/runs/{runner.lease['run']}")["state"] == "abandoned"
    assert (runner.beat(), {share["state"] for share in job()["shares"]}) == (None, {"cancelled"})


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        ("/jobs", {"revision": "main"}, "revision: must be a commit hash"),
        ("/jobs", {"revision": f"{ONE}\n"}, "revision: must be a commit hash"),
        ("/jobs", {"suite": "cases/mine.py"}, "suite"),
        ("/jobs", {"backends": []}, "backends"),
        ("/schedules", {"cron": "daily"}, "cron"),
        ("/schedules", {"cron": "0 25 * * *"}, "cron: bad hour"),
        ("/schedules", {"cron": "0 0 31 2 *"}, "cron"),
    ],
)
def test_a_bad_job_is_refused(board, path, fields, named):
    body = request(board, **fields) if path == "/jobs" else {"job": request(board), **fields}
    answer = board.http.post(path, json=body)
    assert (answer.status_code, named in answer.json()["detail"]) == (422, True)


def test_a_schedule_makes_one_job_at_a_time(board):
    def come_due():
        with closing(Database(board.database_url)) as database, database.write() as connection:
            connection.execute(update(schedules).values(due_at=datetime(2020, 1, 1, tzinfo=UTC)))
        eventually(lambda: board.items("/schedules", project=board.project)[0]["due_at"] > "2021")
        return board.items("/jobs", project=board.project)

    far = f"0 0 1 {(time.gmtime().tm_mon + 5) % 12 + 1} *"
    opboard("submit", "perf", "--schedule", far, "--server", board.url, "--project", board.project, env=board.env)
    (job,) = come_due()
    assert (job["suite"], len(come_due())) == ("perf", 1)
    board.call("POST", f"/jobs/{job['id']}/cancel")
    assert len(come_due()) == 2
    board.call("DELETE", f"/schedules/{board.items('/schedules', project=board.project)[0]['id']}")
    assert board.items("/schedules", project=board.project) == []
