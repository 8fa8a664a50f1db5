import json

import httpx
from prometheus_client.parser import text_string_to_metric_families

from opboard.client import Client
from opboard.models import MAX_MESSAGE
from tests.support.servers import result, serve


def test_metrics_count_and_the_log_holds_no_token(tmp_path, capfd):
    with serve(f"sqlite:///{tmp_path}/board.db", "--log-level", "info") as board:
        id, token = board.run([result(), result(case="other")], finish=False), board.new_token("read")
        board.post(id, [result()])
        for path in (f"/login?link={token}", f"/runs/{token}", f"/{board.token}"):
            httpx.get(board.url + path, headers={"Authorization": f"Bearer {token}"})
        families = text_string_to_metric_families(board.http.get(f"{board.url}/metrics").text)
        values = {(one.name, *sorted(one.labels.values())): one.value for each in families for one in each.samples}
    assert values["opboard_requests_total", "/api/v1/runs/{id}/results", "200", "POST"] == 2
    assert values["opboard_requests_total", "404", "GET", "other"] == 1
    assert (values["opboard_results_stored_total",], values["opboard_runs", "open"]) == (2, 1)
    log = capfd.readouterr().err
    assert token not in log and board.token not in log
    requests = [(line["path"], line["status"], line["caller"]) for line in map(json.loads, log.splitlines())]
    assert {(f"/api/v1/runs/{id}", 200, "admin"), ("/runs/[token]", 404, "test")} <= set(requests)


def test_the_client_cuts_a_long_message(board):
    with Client(board.url, board.token) as client:
        run = client.report(board.info(), [result(message="first" + "." * 10**6 + "last")])
        (message,) = (one["message"] for one in client.results(run["id"]))
    assert (message[:5], message[-4:], len(message) <= MAX_MESSAGE) == ("first", "last", True)
