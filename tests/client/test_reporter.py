import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from opboard import Destination, OpboardError, Refused, Reporter, Unreachable, reporter
from opboard.results_file import RunHeader, read_results_file
from tests.support.servers import result, serve

TOKEN = "an-admin-token-for-tests"
INFO = {"project": "p", "backend": "eager:cpu", "hardware": "Xeon", "revision": "r1"}


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    monkeypatch.setenv("OPBOARD_SPOOL", str(tmp_path / "spool"))
    monkeypatch.setattr(reporter, "_LAST_TRIES_AFTER_S", (0, 0))
    return lambda: [path for path in (tmp_path / "spool").rglob("*") if path.is_file() and path.suffix != ".lock"]


def to(board, **fields):
    return Reporter(Destination(server=board.url, **{"token": board.token, **fields}))


def report(reporting, header, *results):
    with reporting:
        reporting.begin(header)
        reporting.add(results)
        reporting.finish()


def test_a_run_reaches_both_the_file_and_the_server(board, spool, tmp_path):
    header = RunHeader(board.project, INFO)
    report(to(board, output=tmp_path / "new/out.jsonl"), header, result())
    assert board.wait(header.id)["counts"]["pass"] == 1
    assert list(read_results_file(tmp_path / "new/out.jsonl")) == [header, result()]
    assert not spool()


def test_a_wrong_token_is_refused_before_anything_is_measured_or_overwritten(board, spool, tmp_path):
    (tmp_path / "out").write_text("earlier")
    with pytest.raises(Refused, match="OPBOARD_TOKEN"), to(board, token="wrong", output=tmp_path / "out") as reporting:
        reporting.begin(RunHeader(board.project, INFO))
    assert not spool() and (tmp_path / "out").read_text() == "earlier"


def test_an_output_that_cannot_be_written_opens_no_run(board, tmp_path):
    with pytest.raises(OpboardError, match="cannot write"):
        report(to(board, output=tmp_path), RunHeader(board.project, INFO))
    assert board.http.get(f"/runs/{board.project}").status_code == 404


def test_an_interrupted_run_is_delivered_but_not_finished(board):
    with pytest.raises(KeyboardInterrupt), to(board) as reporting:
        reporting.begin(RunHeader(board.project, INFO))
        reporting.add([result(case="a")])
        reporting.add([result(case="b")])
        raise KeyboardInterrupt
    run = board.get(f"/runs/{board.project}")
    assert (run["state"], run["counts"]["pass"]) == ("open", 2)


def test_results_wait_for_a_server_that_is_away(tmp_path, spool):
    database = f"sqlite:///{tmp_path}/board.db"
    with socket.socket() as held:  # bound but not listening, so nobody else answers there
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        destination = Destination(server=f"http://127.0.0.1:{port}", token=TOKEN)
        with pytest.raises(Unreachable, match="kept in") as caught:
            report(Reporter(destination), RunHeader("while-away", INFO), result())
        assert str(spool()[0]) in str(caught.value)
    with ExitStack() as running:
        board = running.enter_context(serve(database, "--port", port))
        with Reporter(destination) as reporting:
            assert board.wait("while-away")["counts"]["pass"] == 1
            reporting.begin(RunHeader("restarted", INFO))
            reporting.add([result(case="before")])
            running.close()
            reporting.add([result(case="during")])
            reporting.finish()
            board = running.enter_context(serve(database, "--port", port))
        assert board.wait("restarted")["counts"]["pass"] == 2
    assert not spool()


def test_a_killed_process_leaves_its_whole_lines_to_the_next(board, spool):
    script = f"""
import os
from opboard import Destination, Reporter
from opboard.results_file import RunHeader
with Reporter(Destination(server={board.url!r}, token={board.token!r})) as reporter:
    reporter.begin(RunHeader({board.project!r}, {INFO!r}))
    reporter.add([{result(case="a")!r}])
    reporter.add([{result(case="b")!r}])
    reporter.add_lines(b'{{"op": "ad')
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert spool()
    with to(board):
        run = board.get(f"/runs/{board.project}")
    assert (run["state"], run["counts"]["pass"]) == ("open", 2) and not spool()


def test_a_live_spool_is_left_to_its_writer(board, spool):
    with to(board) as first:
        first.begin(RunHeader(board.project, INFO))
        with to(board):
            assert len(spool()) == 1
        first.add([result()])
        first.finish()
    assert board.wait(board.project)["counts"]["pass"] == 1


def test_results_refused_for_good_are_kept_but_not_offered_again(board, spool, caplog):
    header = RunHeader(board.project, INFO)
    report(to(board), header, result())
    with pytest.raises(Refused, match=r"409.*opboard import"):
        report(to(board), header, result(case="late"))
    with to(board):
        [kept] = spool()
    assert list(read_results_file(kept)) == [header, result(case="late")]
    assert not caplog.records


def test_another_services_ok_is_not_taken_for_delivery():
    class Agreeable(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Agreeable) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        with pytest.raises(Refused, match="not an opboard server"):
            report(Reporter(Destination(server=f"http://127.0.0.1:{other.server_port}")), RunHeader("a", INFO))


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_runs_side_by_side_reach_the_server_and_follow_each_other_in_the_file(board, spool, tmp_path, is_interrupted):
    headers = [RunHeader(f"{board.project}-{number}", INFO) for number in range(3)]
    with suppress(KeyboardInterrupt), to(board, output=tmp_path / "out") as reporting:
        for header in headers:
            reporting.begin(header)
        for name in "ab":
            for header in headers:
                reporting.add([result(case=name, message=header.id)], header.id)
        if is_interrupted:
            raise KeyboardInterrupt
        reporting.finish()
    lines = [line for header in headers for line in (header, *(result(case=name, message=header.id) for name in "ab"))]
    assert list(read_results_file(tmp_path / "out")) == lines
    runs = [board.get(f"/runs/{header.id}") for header in headers]
    assert [(run["state"] == "open", run["counts"]["pass"]) for run in runs] == [(is_interrupted, 2)] * 3
    assert not spool()


def test_results_outside_a_run_are_refused():
    with pytest.raises(OpboardError, match="between"), Reporter(Destination()) as reporting:
        reporting.add([result()])
