"""Detection through a real server, on both databases."""

import random
import signal
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.analysis.made import suite, timed
from tests.support.agents import eventually
from tests.support.servers import result, serve


def regressions(board, **params):
    return board.items("/regressions", project=board.project, **params)


def causes(board, **params):
    return board.items("/causes", project=board.project, **params)


def triage(board, cause, action, **fields):
    return board.call("POST", f"/causes/{cause}/triage", {"action": action, **fields})


def test_all_four_kinds_open_and_close_by_themselves(board):
    bad = {"sum": {"status": "fail"}, "exp": {"max_abs_error": 1e-12}, "cat": None, "mm": {"times_ns": [1500]}}
    for _ in range(6):
        last_good = board.run(suite())
    first_bad, *_ = (board.run(suite(**bad)) for _ in range(5))
    found = regressions(board)
    assert sorted((one["kind"], one["op"], one["before"], one["after"]) for one in found) == [
        ("accuracy", "exp", 1e-13, 1e-12),
        ("missing", "cat", "pass", None),
        ("status", "sum", "pass", "fail"),
        ("time", "mm", 1000, 1500),
    ]
    facts = ("run", "last_good_run", "state", "backend", "hardware")
    assert {tuple(map(one.get, facts)) for one in found} == {(first_bad, last_good, "open", "eager:cpu", "Xeon")}
    assert len({one["cause"] for one in found}) == 1
    assert regressions(board, limit=1) == found
    assert [one["op"] for one in regressions(board, op="sum", dtype="fp32")] == ["sum"]

    for _ in range(4):
        board.run(suite())
    assert regressions(board) == []
    assert len(regressions(board, state="fixed")) == 4
    assert {one["kind"] for one in regressions(board, state="improved")} == {"status", "accuracy", "time"}


def test_a_cause_says_what_is_shared_and_what_else_changed(board):
    def results(broken):
        return [
            result(op, dtype, case, "fail" if broken and dtype == "bfloat16" and op != "add" else "pass")
            for op in ("sum", "mean", "amax", "var", "add")
            for dtype in ("float32", "bfloat16")
            for case in ("rows", "columns")
        ]

    where = {"repository": "https://github.com/example/kernels"}
    board.run(results(False), backend="inductor:cuda", environment={**where, "torch": "2.12", "gpu": {"driver": 550}})
    board.run(results(True), backend="inductor:cuda", environment={**where, "torch": "2.12", "gpu": {"driver": 570}})
    (cause,) = causes(board)
    assert cause["title"] == "every bfloat16 reduction on inductor:cuda: 8 not passing"
    assert cause["commits"] == "https://github.com/example/kernels/compare/r1...r2"
    assert cause["environment"] == [{"key": "gpu.driver", "before": 550, "after": 570}]


def test_other_branches_suites_and_selections_leave_a_series_alone(board):
    board.run(suite(), suite="core")
    on_branch = [
        board.run(results, suite="core", branch="idea") for results in (suite(), suite(sum={"status": "fail"}))
    ]
    board.run([result("other")], suite="perf")
    board.run(suite()[:1], suite="core", selection={"op": [suite()[0]["op"]]})
    board.run([], suite="core")
    board.run(suite(sum={"status": "fail"}), suite="core", finish=False)
    board.run(suite(), suite="core")
    assert regressions(board, state="all") == []
    assert [one["run"] for one in regressions(board, branch="idea")] == on_branch[1:]


def test_a_suite_that_runs_in_many_selections_has_regressions_too(board):
    def run(op, **fields):
        board.run([result(op, **{"max_abs_error": 1e-7, **fields})], selection={"op": [op]})

    for op in ("sum", "exp", *(f"op{number}" for number in range(22))):
        run(op)
    run("sum", status="fail")
    run("exp", max_abs_error=1e-5)
    assert [(one["kind"], one["op"]) for one in regressions(board)] == [("accuracy", "exp"), ("status", "sum")]


@pytest.mark.parametrize("cases", [3, 600])
def test_filters_by_name_choose_causes_by_their_members_in_that_state(board, cases):
    def run(**failing):
        board.run(
            result(op, case=str(n), status="fail" if n in failing.get(op, ()) else "pass")
            for op in ("sum", "exp")
            for n in range(cases)
        )

    run()
    run(sum=[1], exp=[1, 2])
    run(exp=[1, 2])
    assert [len(causes(board, op=op)) for op in ("sum", "exp", "absent")] == [0, 1, 0]
    assert [len(causes(board, op=op, state="fixed")) for op in ("sum", "exp")] == [1, 0]
    assert [one["case"] for one in regressions(board, op="exp", limit=1)] == ["2", "1"]
    assert [one["op"] for one in regressions(board, case="1", state=["open", "fixed"])] == ["exp", "sum"]


def test_causes_count_what_is_on_record_whatever_happens(board):
    rng, ids = random.Random(3), []
    for commit in rng.sample(range(16), 16):
        changed = {op: rng.choice([{}, {"status": "fail"}, {"max_abs_error": 1e-11}, None]) for op in ("sum", "exp")}
        ids.append(board.run(suite(**changed), commit=commit))
        if found := causes(board):
            triage(board, rng.choice(found)["id"], rng.choice(["acknowledge", "accept"]))
        if len(ids) % 4 == 0:
            board.call("POST", f"/projects/{board.project}/delete-runs", {"ids": [rng.choice(ids)], "force": True})
            eventually(lambda: not board.items("/runs", project=board.project, state="analysing"))
        for field in ("state", "kind"):
            listed = Counter((one["cause"], one[field]) for one in regressions(board, state="all", limit=7))
            every = causes(board, state="all")
            assert {(one["id"], name): count for one in every for name, count in one[f"{field}s"].items()} == listed


def test_a_late_run_takes_the_blame_and_the_triage_stays(board):
    failing = suite(sum={"status": "fail"})
    board.run(suite(), commit=1)
    board.run(failing, commit=4)
    (first,) = causes(board)
    triage(board, first["id"], "acknowledge", ticket="KERN-7")
    board.run(failing, commit=3)
    board.run(suite(), commit=2)
    (cause,) = causes(board, state="all")
    assert (cause["id"], cause["state"], cause["ticket"]) == (first["id"], "acknowledged", "KERN-7")
    assert (cause["last_good_revision"], cause["revision"]) == ("r2", "r3")


@pytest.mark.parametrize("seed", range(2))
def test_the_order_of_arrival_makes_no_difference(board, seed):
    rng = random.Random(seed)
    story, now = [], {}
    for _ in range(14):
        op = rng.choice(["sum", "exp", "cat"])
        now[op] = rng.choice([{}, {"status": "fail"}, {"max_abs_error": 1e-11}, None])
        story.append(suite(**now, mm={"times_ns": [1000 if len(story) < 7 else 1600]}))
    outcomes = []
    for order in (range(14), rng.sample(range(14), 14)):
        backend = f"eager:{len(outcomes)}"
        for commit in order:
            board.run(story[commit], commit=commit, backend=backend)
        facts = ("kind", "op", "state", "revision", "last_good_revision", "before", "after")
        found = [[str(one[fact]) for fact in facts] for one in regressions(board, state="all", backend=backend)]
        titles = [
            (one["revision"], one["title"].replace(backend, "")) for one in causes(board, state="all", backend=backend)
        ]
        outcomes.append((sorted(found), sorted(titles)))
    assert outcomes[0] == outcomes[1]
    assert len(outcomes[0][0]) > 4


def test_a_run_from_long_ago_leaves_later_findings_as_they_were(server):
    for commit in range(2, 30):
        statuses = ["fail" if 4 <= commit < 28 else "pass", "fail" if commit >= 26 else "pass"]
        server.run([result(op, status=status) for op, status in zip("ab", statuses, strict=True)], commit=commit)
    before = regressions(server, state="all")
    server.run([result("a"), result("b")], commit=1)
    assert regressions(server, state="all") == before
    assert [(one["op"], one["state"]) for one in before] == [("a", "improved"), ("b", "open"), ("a", "fixed")]


def test_a_flaky_case_is_shown_as_such(board):
    for status in ("pass", "fail", "pass", "fail"):
        last = board.run(suite(sum={"status": status}))
    assert regressions(board) == []
    assert [one["op"] for one in regressions(board, state="flaky")] == ["sum"]
    assert board.items(f"/runs/{last}/flaky") == [{"op": "sum", "dtype": "float32", "case": "plain"}]


def test_triage_keeps_who_and_when_and_a_mute_ends(board):
    board.run(suite())
    board.run(suite(sum={"status": "fail"}, cat=None))
    cause = causes(board)[0]["id"]
    assert triage(board, cause, "accept", kind="missing")["states"] == {"accepted": 1, "open": 1}
    until = datetime.now(UTC) + timedelta(seconds=1.5)
    muted = triage(board, cause, "mute", kind="status", reason="driver bug", until=until)
    assert (muted["state"], regressions(board)) == ("muted", [])
    assert [(entry["action"], entry["reason"]) for entry in muted["triage"]] == [
        ("accept", None),
        ("mute", "driver bug"),
    ]
    assert muted["triage"][1]["who"]
    assert abs(datetime.fromisoformat(muted["triage"][1]["at"]) - until) < timedelta(seconds=30)
    time.sleep(max((until - datetime.now(UTC)).total_seconds(), 0) + 0.05)
    assert [(one["op"], one["state"]) for one in regressions(board)] == [("sum", "open")]
    assert triage(board, cause, "reopen")["states"] == {"open": 2}

    path = f"/causes/{cause}/triage"
    for body, field in [
        ({"action": "mute", "until": "2999-01-01T00:00:00Z"}, "reason"),
        ({"action": "mute", "reason": "x", "until": "2020-01-01T00:00:00Z"}, "until"),
        ({"action": "link"}, "ticket"),
        ({"action": "forget"}, "action"),
    ]:
        answer = board.http.post(path, json=body)
        assert (answer.status_code, answer.json()["detail"].partition(":")[0]) == (422, field)

    stranger = {"Authorization": f"Bearer {board.new_token('admin', 'another')}"}
    one = regressions(board)[0]
    assert board.http.post(path, json={"action": "accept"}, headers=stranger).status_code == 403
    for path in (f"/causes/{cause}", f"/regressions/{one['id']}", f"/regressions?project={board.project}"):
        assert board.http.get(path, headers=stranger).status_code == 403


def test_a_doubling_of_the_whole_run_is_one_regression(board):
    ids = [board.run(timed([factor] * 12)) for factor in [1] * 5 + [2] * 5]
    (found,) = regressions(board)
    assert (found["kind"], found["op"], found["dtype"], found["case"], found["run"]) == (
        "time",
        None,
        None,
        None,
        ids[5],
    )
    assert causes(board)[0]["shared"] == "the whole run"


def test_analysis_is_resumed_after_a_kill(database_url):
    results = [result(case=f"case{index}") for index in range(20_000)]
    with serve(database_url) as board:
        board.run(results)
        id = board.run([{**one, "status": "fail"} for one in results], finish=False)
        assert board.call("POST", f"/runs/{id}/finish", {})["state"] == "analysing"
        board.process.send_signal(signal.SIGKILL)
    with serve(database_url) as board:
        board.wait(id)
        assert [(cause["shared"], cause["kinds"]) for cause in causes(board)] == [
            ("every float32 add case", {"status": 20_000})
        ]
