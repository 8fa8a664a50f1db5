import math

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


@pytest.mark.parametrize("answer", ["Run", "Point", "Cell", "Project"])
def test_the_server_sends_the_fields_that_the_types_promise(board, client, answer):
    run = board.run([result()])
    sent = {
        "Run": lambda: client.run(run),
        "Point": lambda: next(client.history(board.project, "add", "float32", "plain")),
        "Cell": lambda: next(client.matrix(board.project)),
        "Project": lambda: next(client.projects()),
    }[answer]()
    assert getattr(opboard, answer).__required_keys__ <= sent.keys()


def test_errors_name_their_cause(board, client):
    run = board.run(finish=False)
    with pytest.raises(OpboardError, match="still open"):
        client.wait(run, timeout=0)
    with pytest.raises(Refused, match=r"results\[0\].status") as caught:
        client.post_results(run, [result(status="fine")])
    assert caught.value.status == 422


@pytest.mark.parametrize("server", [None, "board:8000", "http://bot:secret@127.0.0.1"])
def test_what_is_not_a_servers_url(server):
    with pytest.raises(BadInput, match="URL") as caught:
        Client(server)
    assert "secret" not in str(caught.value)
