"""Real agents, running real cases."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import orjson
import pytest

from tests.support.agents import Cases, agent, eventually, variable_of
from tests.support.commands import opboard
from tests.worker.backends.test_accelerators import stand_in  # noqa: F401

OPTIONS = ("--backend", "eager:cpu", "--suite", "some.py", "--lease", 6)


def submit(board, **fields):
    request = {"project": board.project, "suite": "some", "backends": ["eager:cpu"], "timing": False, **fields}
    id = board.call("POST", "/jobs", request)["id"]
    return lambda: board.get(f"/jobs/{id}")


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def test_cancelling_and_sigterm_stop_the_work_and_lose_nothing(server, tmp_path):
    cases = Cases(tmp_path, 6, free=0)
    with agent(server, tmp_path, *OPTIONS) as process:
        job = submit(server)
        eventually(cases.held)
        server.call("POST", f"/jobs/{job()['id']}/cancel")
        eventually(lambda: not cases.held())

        cases.path.write_text(cases.path.read_text().replace(">= 0:", ">= 4:"))
        job = submit(server)
        eventually(cases.held)
        process.terminate()
        assert process.wait(60) == 0
    eventually(lambda: not cases.held())
    assert (job()["shares"][0]["state"], job()["runs"][0]["counts"]["pass"]) == ("queued", 4)
    assert server.items("/agents", project=server.project) == []


def test_the_owners_command_prepares_a_revision_and_the_true_one_is_reported(server, tmp_path):
    cases = Cases(tmp_path, 2)
    git(tmp_path, "init", "--initial-branch=main")
    git(tmp_path, "add", "some.py")
    git(tmp_path, "commit", "-m", "Sound")
    cases.path.write_text(cases.path.read_text().replace("profiles=[]", "profiles=[], reference=lambda x: x"))
    git(tmp_path, "commit", "-am", "Wrong")
    wrong = git(tmp_path, "rev-parse", "HEAD")
    git(tmp_path, "checkout", "HEAD~")
    build = tmp_path / "build.sh"
    build.write_text('git checkout -q "$1"; echo "$@" >> builds; test -e ready || { echo no compiler; exit 3; }')

    def run(revision):
        where = ("--server", server.url, "--project", server.project)
        return opboard("submit", "some", "--wait", "--revision", revision, *where, env=server.env)

    with agent(server, tmp_path, *OPTIONS, "--prepare", "sh build.sh"):
        broken = run(wrong[:10])
        assert (broken.returncode, "exited with status 3\nno compiler" in broken.stderr) == (2, True)
        (tmp_path / "ready").touch()
        assert f"it has revision {wrong}, not 0123456" in run("0123456").stderr
        done = run(wrong[:10])
    assert (done.returncode, "2 fail" in done.stdout) == (1, True)
    assert (tmp_path / "builds").read_text().split() == [wrong[:10], "0123456", wrong[:10]]
    (stored,) = server.items("/runs", project=server.project)
    assert (stored["revision"], stored["branch"], stored["suite"]) == (wrong, "main", "some")


def test_an_agent_holds_to_its_own_settings_whatever_the_server_says(tmp_path):
    cases, errors = Cases(tmp_path, 1), []
    git(tmp_path, "init")
    git(tmp_path, "commit", "--allow-empty", "-m", "Start")
    usual = {"job": 1, "run": "r", "suite": "some", "selection": None, "backend": "eager:cpu", "hardware": "Xeon"}
    usual |= {"shard": 1, "shards": 1, "revision": git(tmp_path, "rev-parse", "HEAD"), "branch": None, "timing": False}
    odd = [{"suite": "core"}, {"suite": str(cases.path)}, {"backend": "inductor:cpu"}, {"revision": "--help"}]

    class Orders(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
            errors.extend([body["error"]] if "error" in body else [])
            lease = {"id": str(len(errors)), **usual, **odd[len(errors)]} if len(errors) < len(odd) else None
            self.send_response(200)
            self.end_headers()
            self.wfile.write(orjson.dumps({"lease": lease}))

        do_POST = do_PUT

    with HTTPServer(("127.0.0.1", 0), Orders) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        board = SimpleNamespace(url=f"http://127.0.0.1:{http.server_port}", project="kernels", env={})
        with agent(board, tmp_path, *OPTIONS, "--prepare", "sh -c 'touch prepared'"):
            eventually(lambda: len(errors) == len(odd))
        http.shutdown()
    assert all("it is not set up to run" in error for error in errors[:3]) and "not --help" in errors[3]
    assert (cases.ran(), (tmp_path / "prepared").exists()) == ([], False)


def test_each_device_gets_a_process_that_sees_only_that_device(server, tmp_path, stand_in):  # noqa: F811
    cases = Cases(tmp_path, 8, free=0)
    (tmp_path / "two_chips.py").write_text("import torch, torch_npu\ntorch.npu.device_count = lambda: 2")
    options = ("--backend", "eager:npu", "--suite", "some.py", "--import", "two_chips", "--name", "lab", "--lease", 6)
    with agent(server, tmp_path, *options, env={**stand_in, "ASCEND_RT_VISIBLE_DEVICES": "4,6"}):
        eventually(lambda: len(server.items("/agents", project=server.project)) == 2)
        job = submit(server, backends=["eager:npu"])
        eventually(lambda: len(cases.held()) == 2)
        assert sorted(variable_of(pid, "ASCEND_RT_VISIBLE_DEVICES") for pid in cases.held()) == ["4", "6"]
        assert {variable_of(pid, "OPBOARD_TOKEN") for pid in cases.held()} == {None}
        cases.release()
        eventually(lambda: job()["state"] == "finished")
    assert sorted(share["agent"] for share in job()["shares"]) == ["lab/npu:0", "lab/npu:1"]
    assert cases.ran() == sorted(cases.names)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--suite", "absent.py"], "--suite absent.py"),
        (["--prepare", "make"], "needs a git checkout"),
        (["--backend", "eager:cpu"], "401"),
    ],
)
def test_an_agent_that_cannot_work_says_why(server, tmp_path, options, named):
    done = opboard("agent", "--server", server.url, *options, cwd=tmp_path)
    assert (done.returncode, named in done.stderr) == (2, True)
