import os
import subprocess
from contextlib import contextmanager

import pytest

from opboard.destination import Destination
from opboard.errors import BadInput
from opboard.reporter import Reporter
from opboard.results_file import read_results_file
from opboard.resuming import progress_of
from tests.support.agents import Cases, eventually
from tests.support.commands import OPBOARD, opboard
from tests.support.servers import result

RUN = ("run", "some.py", "--no-timing", "--jobs", "1")


@contextmanager
def killed_afterwards(cases, *options, env=None):
    with subprocess.Popen([OPBOARD, *RUN, *options], cwd=cases.folder, env={**os.environ, **(env or {})}) as process:
        try:
            eventually(cases.held)
            yield
        finally:
            process.kill()
    eventually(lambda: not cases.held())
    cases.release()


def test_a_killed_run_resumes_from_its_file(tmp_path):
    cases, output = Cases(tmp_path, 7, free=4), tmp_path / "out.jsonl"
    with killed_afterwards(cases, "--output", output):
        eventually(lambda: output.exists() and output.read_text().count("\n") == 5)
    before = list(read_results_file(output))
    output.write_text(output.read_text() + '{"op": "neg", "dty')
    done = opboard(*RUN, "--output", output, "--resume", cwd=tmp_path)
    assert (done.returncode, "7 pass" in done.stdout) == (0, True)
    assert list(read_results_file(output))[:5] == before
    assert cases.ran() == sorted(one["case"] for one in list(read_results_file(output))[1:]) == sorted(cases.names)


def test_a_killed_run_resumes_on_the_server_under_its_id(tmp_path, server):
    cases, spool = Cases(tmp_path, 7, free=4), tmp_path / "spool"
    options, env = ("--server", server.url, "--run-id", "nightly"), {**server.env, "OPBOARD_SPOOL": str(spool)}
    with killed_afterwards(cases, *options, env=env):
        eventually(lambda: sum(file.read_text().count("\n") for file in spool.glob("*/*.jsonl")) == 5)
    assert opboard(*RUN, *options, env=env, cwd=tmp_path).returncode == 0
    assert (server.wait("nightly")["counts"]["pass"], cases.ran()) == (7, sorted(cases.names))


def interrupted(destination, **fields):
    header = destination.header("eager:cpu", "Xeon", expected=2, **fields)
    with Reporter(destination) as reporter:
        reporter.begin(header)
        reporter.add([result(status="fail", max_ulp_error=float("inf"))])
    return header


def test_only_the_same_run_of_the_same_code_is_continued(server):
    def progress(resume, revision="r1", run_id=None, torch="2"):
        where = Destination(None, server.url, server.token, "kernels", revision, run_id=run_id)
        return progress_of([where.header("eager:cpu", "Xeon", environment={"torch": torch})], where, resume)[0]

    id = interrupted(Destination(None, server.url, server.token, "kernels", "r1"), environment={"torch": "2"}).id
    assert progress(True).header.id == id
    assert list(progress(False, run_id=id).results.values()) == [result(status="fail", max_ulp_error=float("inf"))]
    assert not any(one.results for one in (progress(False), progress(True, "r2"), progress(True, torch="3")))
    server.finish(id)
    assert not progress(False, run_id=id).results


def test_a_file_of_another_run_is_not_resumed_or_overwritten(tmp_path):
    interrupted(Destination(tmp_path / "out.jsonl", revision="r1"))
    later = Destination(tmp_path / "out.jsonl", revision="r2")
    with pytest.raises(BadInput, match="another id, revision"):
        progress_of([later.header("eager:cpu", "Xeon")], later, True)
