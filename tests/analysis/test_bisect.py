"""`opboard bisect` in a real repository, with real runs."""

import subprocess
from dataclasses import replace

import pytest

from opboard_cli.bisecting.probe import Probe, Untestable
from tests.support.commands import opboard
from tests.support.servers import result

CASES = """
import time
from opboard_worker import case

def kernel(x):
    {body}

inputs = lambda make: (make.tensor(64),)
case(op="mine", name="{name}", dtypes=["float32"], inputs=inputs, reference=lambda x: 3 * x)(kernel)
# {note}
"""
SOUND, SLOPPY, WRONG = "return 3 * x", "return x * 1.1 * 1.3 * 1.7 * (3 / 1.1 / 1.3 / 1.7)", "return 2 * x"


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()


def write(folder, body, name="triple", note=""):
    (folder / "cases.py").write_text(CASES.format(body=body, name=name, note=note))


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "kernels"
    folder.mkdir()
    git(folder, "init", "--initial-branch=main")
    return folder


def commit(folder, *bodies):
    for body in bodies:
        write(folder, body, note=git(folder, "rev-list", "--all", "--count"))
        git(folder, "add", "cases.py")
        git(folder, "commit", "--message", "Change the kernel")
    return git(folder, "rev-list", "--reverse", "HEAD").split()


def bisect(server, folder, revisions, *results, options=()):
    for revision, fields in zip(revisions, results, strict=True):
        server.run([result("mine", case="triple", **fields)], revision=revision, environment={"source": ["cases.py"]})
    id = server.items("/regressions", project=server.project)[0]["id"]
    done = opboard("bisect", id, *options, env={**server.env, "OPBOARD_SERVER": server.url}, cwd=folder)
    assert git(folder, "symbolic-ref", "--short", "HEAD") == "main"
    assert not (folder / ".git" / "BISECT_START").exists()
    return done


def test_finds_the_commit_that_lost_accuracy(server, repository):
    commits = commit(repository, SOUND, SOUND, SLOPPY, SLOPPY)
    done = bisect(server, repository, (commits[0], commits[-1]), {"max_ulp_error": 0.5}, {"max_ulp_error": 2})
    assert (done.returncode, f"first bad commit: {commits[2]}" in done.stdout) == (0, True), done
    assert len(server.items("/runs", project=server.project)) == 2


def test_names_no_commit_without_proof(server, repository):
    commits = commit(repository, SOUND, SOUND)
    done = bisect(server, repository, commits, {}, {"status": "fail"})
    assert (done.returncode, "does not show here" in done.stderr) == (2, True), done
    assert "the build failed" in bisect(server, repository, (), options=["--build=false"]).stderr
    assert "no_vendor" in bisect(server, repository, (), options=["--import=no_vendor"]).stderr
    assert "no commit 'nowhere'" in bisect(server, repository, (), options=["--good=nowhere"]).stderr
    write(repository, WRONG)
    assert "uncommitted" in bisect(server, repository, ()).stderr
    assert WRONG in (repository / "cases.py").read_text()


def test_each_kind_has_its_own_criterion(tmp_path):
    probe = Probe("status", None, ["--case=triple", "cases.py"], str(tmp_path), None)
    write(tmp_path, WRONG)
    assert probe.value() == 1
    write(tmp_path, SOUND, name="renamed")
    assert replace(probe, kind="missing").value() == 1
    write(tmp_path, "return (")
    with pytest.raises(Untestable, match=r"cases\.py"):
        replace(probe, kind="missing").value()
