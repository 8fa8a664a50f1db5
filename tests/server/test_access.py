import re
import subprocess

import httpx
import pytest

from tests.support.commands import OPBOARD, opboard
from tests.support.servers import result, serve


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_every_call_refuses_no_token_a_wrong_one_and_too_low_a_role(board):
    reader = board.new_token("read")
    paths = httpx.get(f"{board.url}/openapi.json").json()["paths"]
    calls = [(method, re.sub("{.*?}", "1", path)) for path in paths if path != "/healthz" for method in paths[path]]
    assert len(calls) > 10
    with httpx.Client(base_url=board.url) as http:
        for method, path in calls:
            assert http.request(method, path).status_code == 401, (method, path)
            assert http.request(method, path, headers=bearer("wrong")).status_code == 401, (method, path)
            if method != "get":
                assert http.request(method, path, headers=bearer(reader)).status_code == 403, (method, path)
        assert http.get("/healthz").json() == {"status": "ok"}
        assert http.get("/api/v1/tokens", headers=bearer(board.new_token("write"))).status_code == 403


def test_a_token_for_one_project_reaches_no_other(board):
    id = board.run([result()], finish=False)
    query = f"project={board.project}"
    calls = [
        (
            "PUT",
            f"/runs/{id}",
            board.info(1, committed_at=None),
        ),
        ("POST", f"/runs/{id}/results", {"results": []}),
        ("GET", f"/runs/{id}", None),
        ("GET", f"/runs/{id}/results", None),
        ("GET", f"/runs?{query}", None),
        ("GET", f"/matrix?{query}", None),
        ("GET", f"/history?{query}&op=add&dtype=float32&case=plain", None),
        ("POST", f"/runs/{id}/finish", {}),
        ("POST", "/tokens", {"name": "more", "role": "read", "project": board.project}),
    ]
    own, other = (bearer(board.new_token("admin", project)) for project in (board.project, "another"))
    for method, path, body in calls:
        assert board.http.request(method, path, json=body, headers=other).status_code == 403, path
        assert board.http.request(method, path, json=body, headers=own).status_code == 200, path
    assert board.http.get("/projects", headers=other).json()["items"] == []
    assert {token["project"] for token in board.http.get("/tokens", headers=own).json()["items"]} == {board.project}
    assert board.http.post("/tokens", json={"name": "all", "role": "read"}, headers=own).status_code == 403
    assert board.http.delete("/tokens/1", headers=own).status_code == 403


def test_public_opens_reading_only(tmp_path):
    with serve(f"sqlite:///{tmp_path}/board.db", "--public") as board:
        run = f"{board.url}/api/v1/runs/{board.run([result()])}"
        assert httpx.get(run).status_code == 200
        assert httpx.get(run, headers=bearer("wrong")).status_code == 401
        assert httpx.post(f"{run}/finish").status_code == 401
        assert httpx.get(f"{board.url}/api/v1/tokens").status_code == 401


def test_tokens_from_the_command_line(board):
    def token(*arguments):
        return opboard("token", *arguments, "--database", board.database_url)

    secret = token("create", "--name", board.project, "--role", "read", "--project", "kernels").stdout.strip()
    assert board.http.get("/projects", headers=bearer(secret)).status_code == 200
    assert token("revoke", board.project).returncode == 0
    assert board.http.get("/projects", headers=bearer(secret)).status_code == 401
    listed = token("list").stdout
    assert re.search(rf"{board.project} +read +kernels .* revoked", listed)
    assert secret not in listed


@pytest.mark.parametrize(
    ("arguments", "named"), [(["create", "--role", "root"], "--role"), (["revoke", "7"], "no valid token")]
)
def test_token_commands_explain_bad_input(tmp_path, arguments, named):
    done = opboard("token", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert named in done.stderr


def test_only_the_first_start_shows_a_token_and_none_is_stored(tmp_path):
    def start():
        command = [OPBOARD, "serve", "--port=0"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            httpx.get(f"{url}/healthz", timeout=30)
            server.terminate()
            return server.stdout.read()

    link, token = re.search(r"/login\?link=(\S+)\n.*: (opb_\S+)", start()).groups()
    assert start() == ""
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert link.encode() not in stored
    assert token.encode() not in stored
