"""What must hold for each route, the ones still to be written included."""

import re
from contextlib import closing

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from opboard_server.app import API
from opboard_server.serving import Server
from opboard_web import app as web
from tests.support.databases import empty_database
from tests.support.servers import Board, result

PROJECT = "kernels"
JOB = {"project": PROJECT, "suite": "core", "backends": ["eager:cpu"]}
OFFER = {"backend": "eager:cpu", "hardware": "Xeon", "build": "1"}
AGENT = {"project": PROJECT, "name": "lab", "offers": [OFFER], "suites": ["core"], "revision": "r1", "branch": "main"}
AGENT |= {"prepares": False, "lease_s": 600}
QUERY = {"project": PROJECT, "op": "add", "dtype": "float32", "case": "plain", "base": "0", "head": "1"}
QUERY |= {"backend": "eager:cpu"}

OPEN = {("GET", "/healthz"), ("GET", "/login"), ("POST", "/login"), ("POST", "/logout")}
FILTERED = {"/", "/settings", f"{API}/projects", f"{API}/tokens"}  # each token is shown only what is its own
ADMINS_ONLY = re.compile(r"tokens|webhooks|^/settings|delete-runs")
ADMINS_CHANGE = re.compile(r"settings|retention")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def site(request):
    """A server on which a thing of every kind has the id 1, and is of one project."""
    with empty_database(request) as url, Server(web.create_app(url)).in_background() as server:
        server.token("first")
        board = Board(server.url, server.token("admin", "admin"))
        with closing(board.http):
            board.run([result()], id="0")
            board.run([result(status="fail")], id="1")
            board.call("POST", "/jobs", JOB)
            board.call("PUT", "/agents/1", AGENT)
            board.call("POST", "/schedules", {"cron": "0 0 29 2 *", "job": JOB})
            board.hook = {"project": PROJECT, "url": f"{board.url}/healthz", "format": "json"}
            board.call("POST", "/webhooks", board.hook)
            board.server = server
            yield board


def routes(board):
    api = board.http.get(f"{board.url}/openapi.json").json()["paths"]
    pages = [route for module in web._PAGES for route in module.router.routes]
    found = [(method.upper(), path) for path in api for method in api[path]]
    return [*found, *((method, route.path) for route in pages for method in route.methods)]


def test_every_route_refuses_no_token_too_low_a_role_and_another_projects_token(site):
    bodies = {
        f"{API}/runs/{{id}}": {"project": PROJECT, "backend": "b", "hardware": "h", "revision": "r"},
        f"{API}/runs/{{id}}/results": {"results": []},
        f"{API}/jobs": JOB,
        f"{API}/agents/{{id}}": AGENT,
        f"{API}/agents/{{id}}/done": {"lease": "1"},
        f"{API}/schedules": {"cron": "0 0 29 2 *", "job": JOB},
        f"{API}/webhooks": site.hook,
        f"{API}/tokens": {"name": "more", "role": "read", "project": PROJECT},
        f"{API}/projects/{{project}}/retention": {"days": 1},
        f"{API}/causes/{{id}}/triage": {"action": "acknowledge"},
        f"{API}/regressions/{{id}}/triage": {"action": "acknowledge"},
    }
    form = {**site.hook, "name": "more", "role": "read", "action": "acknowledge"}
    tokens = {role: site.new_token(role) for role in ("read", "write")} | {"other": site.new_token("admin", "another")}

    def call(method, path, token=None):
        address = re.sub(r"{(\w+).*?}", lambda name: {**QUERY, "action": "ping"}.get(name[1], "1"), path)
        body = {"json": bodies.get(path, {})} if path.startswith(API) else {"data": form}
        headers = {"Authorization": f"Bearer {tokens[token]}"} if token else {}
        return http.request(method, address, params=QUERY, headers=headers, **({} if method == "GET" else body))

    guarded, wrong = set(routes(site)) - OPEN, []
    assert len(guarded) > 55
    with httpx.Client(base_url=site.url) as http:
        for method, path in sorted(guarded):
            is_admins = ADMINS_ONLY.search(path) or (method != "GET" and ADMINS_CHANGE.search(path))
            expected = {None: 401, "other": 200 if method == "GET" and path in FILTERED else 403}
            expected |= {"write": 403} if is_admins else {"read": 403} if method != "GET" else {}
            for token, status in expected.items():
                answer = call(method, path, token)
                if answer.status_code != status or (
                    status == 200 and PROJECT in answer.text.replace("project=kernels", "")
                ):
                    wrong.append((method, path, token, answer.status_code))
    assert wrong == []


def test_schemathesis_finds_no_server_error(site):
    schema = schemathesis.openapi.from_url(f"{site.url}/openapi.json")
    answered = set()

    def aim(case, at_real_things):
        if at_real_things:
            for part in (case.path_parameters, case.query, case.body):
                if isinstance(part, dict):
                    part.update({name: value for name, value in {**QUERY, "id": "1"}.items() if name in part})
        # The server calls a webhook's URL, so it must never be one that was made up.
        if isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
            case.body["url"] = site.hook["url"]

    for operation in sorted((one.ok() for one in schema.get_all_operations()), key=lambda one: one.method == "delete"):
        cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])
        headers = {"Authorization": f"Bearer {site.server.token('each', 'admin')}"}

        @settings(max_examples=12, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(case=cases, at_real_things=st.booleans())
        def check(headers, case, at_real_things):
            aim(case, at_real_things)
            answer = case.call(headers=headers, allow_redirects=False)
            assert answer.status_code < 500, case.as_curl_command()
            answered.update([case.operation.label] if answer.status_code == 200 else [])

        check(headers)
    assert len(answered) > 20
