import math

import numpy as np
import pytest

import opboard
from opboard import BadInput, Client, OpboardError, Refused
from tests.support.servers import result


@pytest.fixture
def client(board):
    with Client(board.url, board.token) as client:
        yield client


def test_every_public_name_exists():
    assert all(getattr(opboard, name) for name in opboard.__all__)


def test_a_large_run_goes_in_batches_and_comes_back_in_pages(board, client):
    results = [result(case=f"n{number}") for number in range(10_500)]
    run = client.report(board.info(), iter(results), run_id=f"{board.project} #1?")
    assert client.wait(run["id"])["counts"]["pass"] == len(results)
    assert list(client.results(run["id"])) == results


def test_reading(board, client):
    base = board.run([result(), result(op="mul")])
    head = board.run([result(status="fail", max_abs_error="inf"), result(op="mul")])
    assert board.project in [project["name"] for project in client.projects()]
    assert [run["id"] for run in client.runs(board.project)] == [head, base]
    assert [run["id"] for run in client.runs(board.project, revision="r1")] == [base]
    assert list(client.results(head, status="fail")) == [result(status="fail", max_abs_error=math.inf)]
    assert len(list(client.results(head, op=["add", "mul"], dtype="fp32"))) == 2
    assert [point["status"] for point in client.history(board.project, "add", "float32", "plain")] == ["pass", "fail"]
    assert {cell["op"]: cell["status"] for cell in client.matrix(board.project)} == {"add": "fail", "mul": "pass"}


def test_a_regression_is_seen_by_every_call_with_the_fields_that_the_types_promise(board, client):
    base, head = board.run([result()]), board.run([result(status="fail")])
    gate = client.gate(head, base)
    [difference], [regression] = client.compare(base, head), client.regressions(board.project)
    assert (gate["verdict"], difference["after"], regression["run"]) == ("fail", "fail", head)
    assert not list(client.regressions(board.project, state="fixed"))
    answers = {
        opboard.GateReport: gate,
        opboard.Finding: gate["findings"][0],
        opboard.Difference: difference,
        opboard.Regression: regression,
        opboard.Run: client.run(head),
        opboard.Point: next(client.history(board.project, "add", "float32", "plain")),
        opboard.Cell: next(client.matrix(board.project)),
        opboard.Project: next(client.projects()),
    }
    for promised, sent in answers.items():
        assert promised.__required_keys__ <= sent.keys(), promised


def test_errors_name_their_cause(board, client):
    run = board.run(finish=False)
    with pytest.raises(OpboardError, match="still open"):
        client.wait(run, timeout=0)
    with pytest.raises(BadInput, match=r"results\[1\]: status"):
        client.report(board.info(), [result(), result(status="fine")], run_id=board.project)
    with pytest.raises(Refused, match=board.project) as caught:
        client.run(board.project)
    assert caught.value.status == 404


def test_numpys_numbers_may_be_reported(board, client):
    run = client.report(board.info(), [result(max_abs_error=np.float32(0.5), times_ns=np.array([3, 4]))])
    assert list(client.results(run["id"])) == [result(max_abs_error=0.5, times_ns=[3, 4])]


@pytest.mark.parametrize("server", [None, "board:8000", "http://bot:secret@127.0.0.1"])
def test_what_is_not_a_servers_url(server):
    with pytest.raises(BadInput, match="URL") as caught:
        Client(server)
    assert "secret" not in str(caught.value)
