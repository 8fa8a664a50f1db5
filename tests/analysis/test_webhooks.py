"""Webhooks, against a receiver on loopback."""

import hashlib
import hmac
import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.analysis.made import suite
from tests.support.servers import result, serve


@pytest.fixture
def receiver():
    """`.calls` is a queue of (path, headers, body); `.statuses` are its next answers, and then 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            server.calls.put((self.path, self.headers, body))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.statuses, server.url = queue.Queue(), [], f"http://127.0.0.1:{server.server_port}/s3cret"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def add(board, receiver, **fields):
    return board.call("POST", "/webhooks", {"project": board.project, "url": receiver.url, **fields})


def until(board, condition):
    deadline = time.monotonic() + 30
    while not condition(webhook := board.items("/webhooks", project=board.project)[0]):
        assert time.monotonic() < deadline, webhook
        time.sleep(0.02)
    return webhook


def test_one_signed_message_for_a_cause_on_the_main_branch(board, receiver):
    secret = add(board, receiver)["secret"]
    failing = suite(sum={"status": "fail"}, exp={"status": "fail"})
    for commit, results in [(1, suite()), (3, failing), (4, failing), (2, failing), (5, suite())]:
        board.run(results, commit=commit)
    for results in (suite(), failing):
        board.run(results, branch="idea")
    webhook = until(board, lambda webhook: not webhook["waiting"])
    assert receiver.calls.qsize() == 1
    _, headers, body = receiver.calls.get()
    assert headers["X-Opboard-Signature"] == "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    message = json.loads(body)
    assert (message["event"], message["cause"]["kinds"], len(message["regressions"])) == (
        "regression",
        {"status": 2},
        2,
    )
    assert message["url"].startswith(f"{board.url}/p/{board.project}/regressions")
    assert "secret" not in webhook
    assert "s3cret" not in webhook["url"]


def test_slack_gets_text_that_mentions_nobody(board, receiver):
    add(board, receiver, format="slack")
    for status in ("pass", "fail"):
        board.run([result(case="<!channel> `&", status=status)])
    message = json.loads(receiver.calls.get(timeout=30)[2])
    assert list(message) == ["text"]
    assert "`add float32 &lt;!channel&gt; '&amp;` pass → fail" in message["text"]


def test_a_refused_message_is_sent_again_after_a_restart(database_url, receiver):
    receiver.statuses = [500, 307]
    with serve(database_url) as board:
        board.call("POST", f"/webhooks/{add(board, receiver)['id']}/ping")
        assert until(board, lambda webhook: webhook["last_error"])["last_delivered_at"] is None
    with serve(database_url) as board:
        assert until(board, lambda webhook: webhook["last_delivered_at"])["last_error"] is None
    calls = [receiver.calls.get(timeout=5) for _ in range(3)]
    assert len({(path, headers["X-Opboard-Delivery"], body) for path, headers, body in calls}) == 1


def test_only_the_projects_admin_sets_webhooks(board, receiver):
    id = add(board, receiver)["id"]
    for token in (board.new_token("write"), board.new_token("admin", "another")):
        headers = {"Authorization": f"Bearer {token}"}
        body = {"project": board.project, "url": receiver.url}
        assert board.http.post("/webhooks", json=body, headers=headers).status_code == 403
        assert board.http.get("/webhooks", params={"project": board.project}, headers=headers).status_code == 403
        assert board.http.post(f"/webhooks/{id}/ping", headers=headers).status_code == 403
        assert board.http.delete(f"/webhooks/{id}", headers=headers).status_code == 403
    for url in ("not a url", "http://", receiver.url.replace("http", "ftp")):
        assert board.http.post("/webhooks", json={"project": board.project, "url": url}).status_code == 422
    board.call("DELETE", f"/webhooks/{id}")
    assert board.items("/webhooks", project=board.project) == []
