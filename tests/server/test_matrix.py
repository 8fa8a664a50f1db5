import itertools

import pytest

from tests.support.servers import result


def statuses(board, **params):
    cells = board.items("/matrix", project=board.project, **params)
    return {cell["op"]: cell["status"] for cell in cells}


def results(**status_by_op):
    return [result(op, status=status) for op, status in status_by_op.items()]


def test_a_cell_sums_up_its_cases(board):
    sent = [
        result(case="a", max_ulp_error=0.5, budget_used=0.25),
        result(case="b", status="fail", max_ulp_error="inf", budget_used=4),
        result(case="c", status="skip"),
    ]
    id = board.run(sent)
    matrix = board.get("/matrix", project=board.project)
    place = {"op": "add", "dtype": "float32", "backend": "eager:cpu", "hardware": "Xeon"}
    worst = {"status": "fail", "max_ulp_error": "inf", "budget_used": 4, "run": id}
    assert matrix["items"] == [{**place, **worst, "counts": {"pass": 1, "fail": 1, "skip": 1}}]
    assert (matrix["branch"], matrix["columns"][0]["runs"]) == ("main", [id])


@pytest.mark.parametrize("other", ["fail", "error", "crash", "timeout", "unsupported", "fallback", "skip"])
def test_only_passes_make_a_pass(board, other):
    board.run([result(case="a"), result(case="b", status=other)])
    assert statuses(board) == {"add": other}


def test_arrival_does_not_matter(board):
    runs = [
        (results(a="pass", b="pass", c="pass", d="fail"), {"commit": 1}),
        (results(a="fail", b="pass", d="pass"), {"commit": 2}),
        (results(b="error"), {"commit": 3, "selection": {"op": ["b"]}}),
    ]
    for number, order in enumerate(itertools.permutations(runs)):
        for sent, info in order:
            board.run(sent, hardware=str(number), **info)
            statuses(board)  # fills the caches
        assert statuses(board, hardware=number) == {"a": "fail", "b": "error", "c": "missing", "d": "pass"}


def test_the_later_start_wins_at_one_revision(board):
    board.run(results(a="fail"), commit=1, started_at="2026-02-02T00:00:00Z")
    board.run(results(a="pass"), commit=1, started_at="2026-02-01T00:00:00Z")
    assert statuses(board) == {"a": "fail"}


def test_a_branch_has_its_own_matrix(board):
    board.run(results(a="fail"))
    board.run(results(a="pass"), branch="fix")
    assert (statuses(board), statuses(board, branch="fix")) == ({"a": "fail"}, {"a": "pass"})


def test_the_default_branch_is_named(board):
    def shown():
        return board.get("/matrix", project=board.project)["branch"]

    board.run(results(a="pass"), branch="old")
    board.run(results(a="pass"), branch="topic")
    assert shown() == "topic"
    board.run(results(a="fail"), branch="master", commit=0)
    assert (shown(), statuses(board)) == ("master", {"a": "fail"})
    board.run(results(a="error"), branch="main")
    assert shown() == "main"


def test_a_selection_speaks_only_for_its_part(board):
    board.run([*results(conv1d="pass", conv2d="pass", add="fail"), result("conv3d", "float16", status="fail")])
    selection = {"op": ["conv*"], "dtype": ["float32"]}
    board.run(results(conv1d="fail"), selection=selection)
    assert statuses(board) == {"conv1d": "fail", "conv2d": "missing", "add": "fail", "conv3d": "fail"}
    for _ in range(3):
        board.run(results(conv1d="pass", conv2d="pass"), selection=selection)
    assert statuses(board) == {"conv1d": "pass", "conv2d": "pass", "add": "fail", "conv3d": "fail"}
    board.run(results(add="pass", conv1d="error", conv2d="pass"))
    assert statuses(board) == {"conv1d": "error", "conv2d": "pass", "add": "pass", "conv3d": "missing"}


def test_one_case_run_again_does_not_hide_its_neighbour(board):
    board.run([result(case="a", status="fail"), result(case="b", status="fail")])
    board.run([result(case="a")], selection={"case": ["a"]})
    assert board.items("/matrix", project=board.project)[0]["counts"] == {"pass": 1, "fail": 1}


def test_suites_add_up(board):
    board.run([result(case="wide", status="fail"), result("mul")], suite="opinfo")
    for _ in range(3):
        board.run([result(case="plain")], suite="core")
    assert statuses(board) == {"add": "fail", "mul": "pass"}


def test_a_vanished_case_is_missing_and_then_gone(board):
    board.run([result(case="a"), result(case="b", status="fail"), result("mul")])
    board.run([result(case="a")])
    assert statuses(board) == {"add": "missing", "mul": "missing"}
    board.run([result(case="a")])
    assert statuses(board) == {"add": "pass"}
    board.run([])
    assert statuses(board) == {"add": "missing"}


def test_an_open_run_shows_what_it_has_and_takes_nothing_away(board):
    board.run(results(a="pass", b="fail", c="pass"))
    id = board.run(results(a="fail"), shards=2, finish=False)
    board.call("POST", f"/runs/{id}/finish", {"shard": 1})
    assert statuses(board) == {"a": "fail", "b": "fail", "c": "pass"}
    board.post(id, results(b="pass"))
    assert statuses(board) == {"a": "fail", "b": "pass", "c": "pass"}
    board.finish(id, shard=2)
    assert statuses(board) == {"a": "fail", "b": "pass", "c": "missing"}


def test_an_old_open_run_is_superseded(board):
    board.run(results(a="pass"), finish=False)
    board.run(results(a="fail"))
    assert statuses(board) == {"a": "fail"}


def test_hardware_has_its_own_column_and_pages_cover_all(board):
    for hardware in "abc":
        board.run([result(f"op{n}", dtype) for n in range(4) for dtype in ("float32", "bf16")], hardware=hardware)
    board.run(hardware="silent", finish=False)
    whole = board.get("/matrix", project=board.project)
    assert len(whole["items"]) == 24
    assert board.items("/matrix", project=board.project, limit=5) == whole["items"]
    assert len(board.items("/matrix", project=board.project, limit=2, op="op1", dtype="bf16")) == 3
    assert sum(whole["columns"][3]["counts"].values()) == 0
