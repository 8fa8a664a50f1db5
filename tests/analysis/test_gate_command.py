"""The gate on a real server and on files, and through the command."""

import json
from xml.etree import ElementTree

import pytest

from opboard.models import dumps
from tests.analysis.made import INFO, suite
from tests.support.commands import opboard
from tests.support.servers import result

FAILING = suite(sum={"status": "fail", "message": "expected 1,\ngot <b>2</b> \x1b[0m"})


def gate(board, id, **params):
    return board.get(f"/runs/{id}/gate", **params)


def write(path, *runs):
    """Each run is its results, or those and fields of its header."""
    described = [run if isinstance(run, tuple) else (run, {}) for run in runs]
    lines = [line for results, fields in described for line in ({"run": {**INFO, **fields}}, *results)]
    path.write_bytes(b"".join(dumps(line) + b"\n" for line in lines))
    return path


def test_the_base_is_the_main_branch_at_the_merge_base_or_before_it(board):
    first = board.run(suite(), commit=1)
    board.run(suite(), commit=2, backend="inductor:cpu")
    board.run(suite(), commit=2, suite="perf")
    board.run(suite(), commit=2, hardware="Epyc")
    board.run(suite(), commit=2, finish=False)
    third = board.run(FAILING, commit=3)
    board.run(suite()[1:2], commit=4, selection={"op": ["exp"]})
    board.run([], commit=4)
    board.run(suite(), commit=4, branch="other")
    board.run(suite(), commit=9)
    for base_revision, base, verdict in [
        ("r1", first, "fail"),
        ("r2", first, "fail"),
        ("r3", third, "pass"),
        (None, third, "pass"),
    ]:
        report = gate(board, board.run(FAILING, commit=5, branch="idea", base_revision=base_revision))
        assert (report["base"], report["verdict"]) == (base, verdict), base_revision
    assert gate(board, report["run"], base=first)["findings"][0]["message"] == FAILING[0]["message"]


def test_trying_again_does_not_make_a_failure_known(board):
    board.run(suite(), commit=1)
    assert [gate(board, board.run(FAILING, commit=2))["verdict"] for _ in range(2)] == ["fail", "fail"]
    assert gate(board, board.run(FAILING, commit=3))["verdict"] == "pass"


def test_nor_do_many_tries_or_a_merge_base_that_is_the_revision_itself(server):
    first = server.run(suite(), commit=1)
    tries = [server.run(FAILING, commit=2, base_revision="r2") for _ in range(23)]
    reports = [gate(server, id) for id in (tries[1], tries[-1])]
    assert [(report["base"], report["verdict"]) for report in reports] == [(first, "fail")] * 2


def test_a_run_that_is_short_of_its_results_is_no_base(board):
    whole = board.run(suite(), planned=6)
    board.run(suite()[:2], planned=6)
    report = gate(board, board.run(suite(mm={"status": "fallback"}), planned=6))
    assert (report["base"], report["verdict"]) == (whole, "fail")


def test_what_cannot_be_judged_is_incomplete_and_says_why(board):
    def summary(id, **params):
        report = gate(board, id, **params)
        assert report["verdict"] == "incomplete"
        return report["summary"]

    assert "no run on main or master" in summary(board.run(suite(), branch="idea"))
    assert "--base" in summary(board.run(suite()))
    unfinished = board.run(suite(), finish=False, shards=2)
    board.call("POST", f"/runs/{unfinished}/finish", {"shard": 1})
    assert "1 of its 2 shards" in summary(unfinished)
    assert "the base has not finished" in summary(board.run(suite()), base=unfinished)
    assert "empty" in summary(board.run([]))
    assert "no case in common" in summary(board.run([result("other")], branch="idea"))


def test_triage_excuses_the_regression_and_no_further_one(board):
    board.run(suite())
    drifted = suite(exp={"max_abs_error": 1e-12})
    bad = board.run(drifted)
    assert gate(board, bad)["verdict"] == "fail"
    (cause,) = board.items("/causes", project=board.project)
    board.call("POST", f"/causes/{cause['id']}/triage", {"action": "accept"})
    assert [finding["why"] for finding in gate(board, bad)["excused"]] == ["accepted"]
    further = suite(exp={"max_abs_error": 1e-11})
    for base_revision in ("r1", "r2"):
        head = board.run(further, branch=f"after-{base_revision}", base_revision=base_revision)
        assert gate(board, head)["verdict"] == "fail"
    mute = {"action": "mute", "reason": "being rewritten", "until": "2999-01-01T00:00:00Z"}
    board.call("POST", f"/causes/{cause['id']}/triage", mute)
    assert gate(board, head)["verdict"] == "pass"


def test_compare_pages_and_keeps_to_one_project(board):
    base, head = board.run(suite()), board.run(suite(sum={"status": "fail"}, exp={"max_abs_error": float("inf")}))
    items = board.items("/compare", base=base, head=head, limit=1)
    assert [(one["op"], one["after"]) for one in items] == [("sum", "fail"), ("exp", "inf")]
    other = board.run(suite(), project=f"{board.project}-other")
    assert board.http.get("/compare", params={"base": other, "head": head}).status_code == 422
    own = {"Authorization": f"Bearer {board.new_token('read', board.project)}"}
    assert board.http.get(f"/runs/{head}/gate", params={"base": other}, headers=own).status_code == 403


def test_the_command_on_a_server(server, tmp_path):
    def run(*arguments):
        return opboard("gate", *arguments, "--server", server.url, env=server.env)

    first = server.run(suite())
    assert (run(first).returncode, run(server.run(suite())).returncode, run("nothing").returncode) == (2, 0, 2)
    head = server.run(FAILING, branch="idea", finish=False)
    assert "has not finished" in run(head).stderr
    server.call("POST", f"/runs/{head}/finish", {})
    done = run(head, "--junit", tmp_path / "gate.xml", "--markdown", tmp_path / "gate.md")
    assert done.returncode == 1
    assert "- status: `sum float32 plain` pass → fail `expected 1, got <b>2</b> [0m`" in done.stdout
    assert (tmp_path / "gate.md").read_text() == done.stdout
    tests = ElementTree.parse(tmp_path / "gate.xml").find("testsuite")
    assert (tests.get("tests"), tests.get("failures")) == ("2", "2")
    assert tests[1].get("name") == "sum float32 plain (status)"
    assert run(write(tmp_path / "head.jsonl", ([], {"id": head}))).returncode == 1


@pytest.mark.parametrize(
    ("runs", "options", "status", "words"),
    [
        ([suite()], [], 0, "Nothing got worse"),
        ([FAILING], [], 1, "1 not passing"),
        ([suite(cat=None)], ["--allow", "missing:c*"], 0, "allowed (1)"),
        ([suite(cat=None)], ["--allow", "missing:sum", "--allow", "time"], 1, "1 missing"),
        ([suite()], ["--allow", "everything"], 2, "KIND"),
        ([(suite(), {"expected": 7})], [], 2, "interrupted"),
        ([(suite(), {"id": "a", "shard": 1, "shards": 2})], [], 2, "1 of its 2 shards"),
        ([(suite()[at::2], {"id": "a", "shard": at + 1, "shards": 2}) for at in (0, 1)], [], 0, "base: 6"),
        ([suite(), (suite(), {"backend": "inductor:cpu"})], [], 2, "no base"),
        ([[]], [], 2, "empty"),
        ([], [], 2, "holds no run"),
    ],
)
def test_the_command_on_files(tmp_path, runs, options, status, words):
    done = opboard(
        "gate", write(tmp_path / "head.jsonl", *runs), "--base", write(tmp_path / "base.jsonl", suite()), *options
    )
    assert (done.returncode, words in done.stdout + done.stderr) == (status, True), done


def test_a_base_file_with_many_runs_is_a_history(tmp_path):
    base = write(tmp_path / "base.jsonl", FAILING, suite(), FAILING, suite())
    done = opboard("gate", write(tmp_path / "head.jsonl", FAILING), "--base", base)
    assert (done.returncode, "flaky (1)" in done.stdout) == (0, True)


def test_run_gates_in_one_step(server, tmp_path):
    source = tmp_path / "kernels.py"
    inputs = "dtypes=['float32'], inputs=lambda make: (make.tensor(9),)"
    case = "case(op='neg', name={!r}, " + inputs + ", reference=lambda x: -x)({})\n"

    def run(*arguments, neg="lambda x: -x"):
        source.write_text("from opboard_worker import case\n" + case.format("known", "abs") + case.format("neg", neg))
        return opboard("run", source, "--no-timing", "--jobs=1", "--gate", *arguments, env=server.env, cwd=tmp_path)

    assert "needs a base" in run().stderr
    to_server = ("--server", server.url, "--project", "kernels")
    assert run(*to_server, "--revision=a", "--output=base.jsonl").returncode == 2
    assert json.loads((tmp_path / "base.jsonl").read_text().splitlines()[0])["run"]["planned"] == 2
    on_branch = (*to_server, "--revision=b", "--branch=idea", "--run-id=twice", "--output=head.jsonl")
    assert run(*on_branch).returncode == 0
    again = run(*on_branch, neg="lambda x: x")
    for done in (again, opboard("gate", "head.jsonl", "--server", server.url, env=server.env, cwd=tmp_path)):
        assert (done.returncode, "give a new --run-id" in done.stderr) == (2, True), done
    assert "overwrite" in run("--base=base.jsonl", "--output=./base.jsonl").stderr
    done = run("--base=base.jsonl", neg="lambda x: x")
    assert (done.returncode, "`neg float32 neg` pass → fail" in done.stdout) == (1, True)
