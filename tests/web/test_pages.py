"""The pages over plain HTTP, on both database engines."""

import csv
import html
import io
import re
import shlex
import uuid
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from opboard.results_file import RunHeader, result_line
from opboard_web import commands, failures, figures, formats, links
from tests.support.commands import opboard
from tests.support.servers import Board, result
from tests.web import story


def get(board, path, status=200):
    response = board.http.get(board.url + path, follow_redirects=True)
    assert response.status_code == status, (path, response.text[-600:])
    return response


def table(board, path):
    return get(board, f"{path}{'&' if '?' in path else '?'}format=json").json()["items"]


def squares(board, **params):
    page = get(board, links.project(board.project, **params)).text
    return {
        html.unescape(label): look
        for look, label in re.findall(r'<a class="([^"]*)" href="[^"]*" aria-label="([^"]*)" tab', page)
    }


@pytest.fixture(scope="module")
def told(shared_server):
    board = Board(shared_server.url, shared_server.token, f"told ü?#%{uuid.uuid4().hex[:6]}")
    with board.http:
        board.runs = story.tell(board)
        board.runs["branch"] = board.run(story.results("inductor:cpu", 9), branch="topic", suite="core")
        yield board


def pages(board):
    name = board.project
    return [
        *(links.project(name, page) for page in ("", "ops/softmax", "regressions", "runs", "settings")),
        links.project(name, "badge.svg", backend="eager:cpu"),
        links.case(name, result("softmax", "bfloat16", "two rows")),
        links.run(board.runs["branch"]),
        links.compare(base=board.runs["eager:cpu", 1], head=board.runs["inductor:cpu", 12]),
    ]


def test_every_link_on_every_page_leads_somewhere(told):
    seen = set()
    for path in ["/", *pages(told)]:
        response = get(told, path)
        assert "script-src 'self';" in response.headers["content-security-policy"]
        for link in re.findall(r'(?:href|src)="([/?][^"]*)"', response.text):
            address = response.url.join(html.unescape(link))
            kind = (re.sub(r"[0-9a-f-]{36}", "", address.path), address.params.get("table"), *address.params)
            if kind not in seen and (told.project in address.path or not address.path.startswith("/p/")):
                seen.add(kind)
                get(told, address.raw_path.decode())
    assert len(seen) > 40


def test_pages_refuse_no_token_and_another_projects(told):
    other = {"Authorization": f"Bearer {told.new_token('admin', 'another')}"}
    for path in pages(told):
        for headers, status in (({}, 401), (other, 403)):
            response = httpx.get(told.url + path, headers=headers)
            assert response.status_code == status, path
            assert "Xeon" not in response.text
    assert "told" not in httpx.get(told.url, headers=other).text


def hidden(page, name):
    return re.search(f'name="{name}" value="(.*?)"', page.text)[1]


def signed_in(board, token, next="/"):
    browser = httpx.Client(base_url=board.url)
    fields = {"token": token, "csrf": hidden(browser.get("/login"), "csrf"), "next": next}
    return browser, browser.post("/login", data=fields)


def test_a_session_needs_its_csrf_value_and_its_role_for_every_change(told):
    cause = told.items("/causes", project=told.project)[0]["id"]
    own = (f"causes/{cause}/triage", "settings", "settings/branch", "settings/webhooks/1/delete")
    changes = [*(links.project(told.project, page) for page in own), "/settings", "/settings/tokens/1/revoke"]
    changes.append(f"/api/v1/runs/{told.runs['branch']}/finish")
    for role, right_value in (("admin", False), ("read", True)):
        browser, answer = signed_in(told, told.new_token(role))
        assert "HttpOnly" in answer.headers["set-cookie"]
        csrf = hidden(browser.get("/"), "csrf") if right_value else "0" * 64
        for path in changes:
            assert browser.post(path, data={"csrf": csrf, "action": "accept"}).status_code == 403, path
    assert httpx.post(f"{told.url}/login", data={"token": told.token}).status_code == 403


def test_a_session_ends_with_its_token_or_by_signing_out(board):
    token = board.call("POST", "/tokens", {"name": "short", "role": "read"})
    first, second = (signed_in(board, token["token"])[0] for _ in range(2))
    cookies = dict(first.cookies)
    first.post("/logout", data={"csrf": hidden(first.get("/"), "csrf")})
    assert httpx.get(board.url, cookies=cookies).status_code == 401
    assert second.get("/api/v1/projects").status_code == 200
    board.call("DELETE", f"/tokens/{token['id']}")
    assert second.get("/").status_code == 401


@pytest.mark.parametrize("next", ["//example.org", "https://example.org", "/\\example.org", "/\t/example.org"])
def test_signing_in_never_leads_to_another_site(board, next):
    assert signed_in(board, board.token, next)[1].headers["location"] == "/"


def test_the_first_link_is_good_once(server):
    link = server.process.stdout.readline().split()[-1]
    assert [httpx.get(link, follow_redirects=True).status_code for _ in range(2)] == [200, 401]


def test_no_filter_or_colouring_turns_a_red_cell_green(board):
    board.run([result(case="a", budget_used=0, times_ns=[1]), result(case="b", status="fail")])
    for params in ({"q": "status:pass"}, {"q": "case:a"}, {"colour": "accuracy"}, {"colour": "speed"}):
        assert list(squares(board, **params).values()) == ["fail"]


def test_speed_is_a_geometric_mean_over_the_same_inputs(board):
    def timed(**times):
        return [
            result(case=case, times_ns=[time, 2 * time], input_digest=str(time > 999)) for case, time in times.items()
        ]

    board.run(timed(a=10, b=10, c=10, d=10), backend="one")
    board.run(timed(a=20, b=80, c=1000, e=500), backend="two")
    assert squares(board, colour="speed", against="one")["add float32 on two: 4 pass; 4× the time"] == "t4"
    assert squares(board, colour="speed", against="two")["add float32 on one: 4 pass; 0.25× the time"] == "t0"


def test_a_backend_without_fresh_results_never_looks_healthy(board):
    board.run([result()], backend="fresh")
    board.run([result()], backend="old+nightly", suite="core", started_at=datetime.now(UTC) - timedelta(days=8))
    board.run([], backend="empty")
    board.run([result()], backend="halfway", finish=False)
    short = board.run([result()], backend="short", planned=2)
    board.run([result(), result("mul", status="skip")], backend="partial")
    board.run([result(status="timeout")], backend="broken")
    expected = {"fresh": "100% pass", "old+nightly": "stale", "empty": "no data", "absent": "no data"}
    expected |= {"halfway": "unfinished", "short": "unfinished", "partial": "50.0% pass", "broken": "1 failing"}
    for backend, text in expected.items():
        assert (
            f'aria-label="{backend}: {text}"'
            in get(board, links.project(board.project, "badge.svg", backend=backend)).text
        )
    assert squares(board)["add float32 on old+nightly: 1 pass; stale"] == "pass stale"
    page = get(board, links.project(board.project)).text
    assert "opboard run core --backend old --variant nightly" in page
    assert "no results" in page
    assert [
        one["backend"] for one in table(board, links.project(board.project, table="backends")) if one["unfinished"]
    ] == ["halfway", "short"]
    page = get(board, links.run(short)).text
    assert "1 of its 2 planned results" in page and "Every case passed" not in page


def test_each_backend_has_columns_for_its_own_dtypes_only(board):
    board.run([result(dtype=dtype) for dtype in ("int8", "float32")], backend="one")
    board.run([result(dtype="int8", status="fail")], backend="two")
    board.run([], backend="void")
    page = get(board, links.project(board.project)).text
    assert re.findall(r'<span title="(\w+)">', page) == ["float32", "int8", "int8"]
    assert list(squares(board).values()) == ["pass", "pass", "fail"]


def test_a_plot_tells_a_fallback_from_a_pass_and_keeps_a_wild_error_apart():
    shares = {"pass": 0.5, "fallback": 0.1, "fail": 1e15}
    common = {"dtype": "float32", "slot": 0, "label": "", "place": "", "link": ""}
    points = [{**common, "status": status, "budget_used": share} for status, share in shares.items()]
    figure = figures.errors_by_dtype(points, "budget_used")
    assert figure["data"][0]["marker"]["color"] == ["--series-0", "--edge", "--fail"]
    axis = figure["layout"]["yaxis"]
    assert (axis["ticktext"][-1], axis["tickvals"][-1]) == ("≥ 10,000×", figure["data"][0]["y"][-1])
    assert axis["range"][1] < 1


def test_downloads_hold_every_filtered_row_and_no_formula(board):
    sent = [result("=cmd()", case=f"@{n}", status="fail", message='-1+2,"x"\nü', budget_used="inf") for n in range(120)]
    path = links.run(board.run([*sent, result()]), q="status:fail")
    assert table(board, path) == sent
    rows = list(csv.DictReader(io.StringIO(get(board, f"{path}&format=csv").content.decode("utf-8-sig"), newline="")))
    assert len(rows) == 120
    assert rows[0] == {**sent[0], "op": "'=cmd()", "case": "'@0", "message": "'" + sent[0]["message"]}


def test_compare_finds_runs_by_revision_backend_or_branch(told):
    def found(base, head):
        params = get(told, links.compare(project=told.project, base=base, head=head)).url.params
        return params["base"], params["head"]

    runs = told.runs
    assert found("eager:cpu", "inductor:cpu") == (runs["eager:cpu", 12], runs["inductor:cpu", 12])
    assert found("r3", runs["inductor:cpu", 9]) == (runs["inductor:cpu", 3], runs["inductor:cpu", 9])
    assert found("main", "topic") == (runs["eager:cpu", 12], runs["branch"])
    assert found(None, None) == (runs["inductor:cpu", 11], runs["inductor:cpu", 12])
    assert "nowhere" in get(told, links.compare(project=told.project, base="nowhere", head="main"), 404).text


def test_regressions_follow_the_filter(told):
    def ops(q):
        return {one["op"] for one in table(told, links.project(told.project, "regressions", q=q))}

    assert (ops(""), ops("op:soft*"), ops("kind:accuracy"), ops("backend:eager*")) == (
        {"exp", "softmax"},
        {"softmax"},
        {"exp"},
        set(),
    )


def test_a_branch_run_shows_its_gate(told):
    assert re.search(r"Gate <span[^>]*>fail<", get(told, links.run(told.runs["branch"])).text)


def test_an_operators_mean_time_ignores_a_case_that_joins(board):
    board.run([result(case="a", times_ns=[100])])
    board.run([result(case="a", times_ns=[100]), result(case="b", times_ns=[10_000])])
    board.run([result(case="a", times_ns=[100]), result(case="b", times_ns=[10_000], status="fail")])
    page = get(board, links.operator(board.project, "add")).text
    assert re.findall(r"of \d pass\\u003cbr\\u003eeager:cpu\\u003cbr\\u003e([^\"]*)", page) == ["1 µs"] * 3


def test_the_main_branch_and_webhooks_are_set_on_the_settings_page(board):
    board.run([result(status="fail")], branch="trunk")
    board.run([result()], branch="topic")
    settings = board.url + links.project(board.project, "settings")
    board.http.post(f"{settings}/branch", data={"branch": "trunk"})
    assert list(squares(board).values()) == ["fail"]
    assert board.http.post(settings, data={"url": "nonsense"}).status_code == 422
    assert "signed with this secret" in board.http.post(settings, data={"url": f"{board.url}/hook"}).text
    (hook,) = board.items("/webhooks", project=board.project)
    board.http.post(f"{settings}/webhooks/{hook['id']}/delete")
    assert board.items("/webhooks", project=board.project) == []


ODD = [
    {"status": "fail", **dict.fromkeys(("budget_used", "max_ulp_error", "max_abs_error"), "nan"), "times_ns": [0]},
    {"max_ulp_error": 1.7e308, "max_abs_error": 5e-324, "times_ns": [1e18, 1e-300], "elements": 0},
    {"max_ulp_error": "inf", "budget_used": 5e-324, "times_ns": [], "elements": 2**62, "message": " "},
    {"status": "fail", "evidence": {"property": [], "inputs": "all", "allowed": {}, "bad": None, "items": 1}},
    {"status": "crash", "evidence": {"inputs": [{"items": 1}, {}], "of": 2, "allowed": -1.5, "actual": None}},
    {"max_ulp_error": 0, "max_abs_error": 0, "budget_used": 0, "times_ns": [3]},
    {},
]


def test_odd_results_break_no_page(board):
    environment = {"source": [1, None], "repository": 3, "items": [], "against": {}}
    runs = [
        board.run(
            [result("a/b", case=str(n), **ODD[(n + shift) % len(ODD)]) for n in range(len(ODD))],
            environment=environment,
        )
        for shift in (0, 1, 4)
    ]
    runs.append(board.run([]))
    for error in formats.MEASURE_NAMES:
        get(board, links.operator(board.project, "a/b", error=error))
    runs.append(board.run([result("a/b", case=str(n), **fields) for n, fields in enumerate(ODD)]))
    paths = [links.project(board.project, colour=colour) for colour in ("accuracy", "speed")]
    paths += [links.project(board.project, "regressions", state=state) for state in ("open", "closed", "improved")]
    paths += [links.operator(board.project, "a/b", error=error) for error in formats.MEASURE_NAMES]
    paths += [links.case(board.project, result("a/b", case=str(n)), error="max_ulp_error") for n in range(len(ODD))]
    paths += [links.case(board.project, result("a/b", case="0"), run=run) for run in runs]
    paths += [*map(links.run, runs), *(links.compare(base=runs[1], head=run) for run in runs)]
    for path in paths:
        get(board, path)
        table(board, path)


def test_a_rate_is_100_only_for_all():
    assert (formats.rate(99_999, 100_000), formats.rate(3, 3), formats.rate(0, 0)) == ("99.9%", "100%", "–")


def test_a_command_keeps_each_name_one_word():
    run = {"suite": "mine", "backend": "eager:cuda+nightly", "environment": {"source": ["core", "my dir/mine.py"]}}
    line = commands.for_case("run", run, result("-x", case="$(date); 'a'"))
    expected = ["my dir/mine.py", "--backend", "eager:cuda", "--op=-x", "--dtype", "float32", "--case", "$(date); 'a'"]
    assert shlex.split(line)[2:] == expected
    vendors = {**run, "environment": {"source": ["core"], "import": ["acme", "acme.npu"]}}
    assert "core --import acme --import acme.npu --backend" in commands.for_case("repro", vendors, result())
    assert commands.for_case("run", {**run, "environment": {}}, result()) is None


def test_messages_that_differ_only_in_detail_have_one_cause():
    messages = ["size 5==4 (at c55z5f.py:69)", "size 12==3 (at cva7bx.py:68)", "out of memory"]
    groups = failures.by_cause([result(status="error", message=message) for message in messages], ("error",))
    assert [len(group.results) for group in groups] == [2, 1]


@pytest.mark.parametrize(("content", "named"), [(b"", "is empty"), (b"{", "line 1"), (None, "no such file")])
def test_a_report_explains_a_bad_file_and_writes_nothing(tmp_path, content, named):
    if content is not None:
        (tmp_path / "results.jsonl").write_bytes(content)
    done = opboard("report", "results.jsonl", cwd=tmp_path)
    assert (done.returncode, named in done.stderr, (tmp_path / "report.html").exists()) == (2, True, False)


def test_a_report_shows_a_failure_that_a_namesake_precedes(tmp_path):
    header = RunHeader("run", {"project": "kernels", "backend": "eager:cpu", "hardware": "Xeon", "revision": "r1"})
    (tmp_path / "twice.jsonl").write_bytes(header.line() + result_line(result()) + result_line(result(status="fail")))
    (tmp_path / "junit.xml").write_text('<testsuite><testcase name="test_mul_npu_f16"><error/></testcase></testsuite>')
    assert opboard("report", ".", cwd=tmp_path).returncode == 0
    page = (tmp_path / "report.html").read_text()
    assert "add float32 on eager:cpu: 1 pass, 1 fail" in page
    assert "mul float16 on imported:npu: 1 error" in page
    assert "<script" not in page


def test_a_report_joins_shards_and_says_when_one_is_lacking(tmp_path):
    info = {"project": "kernels", "backend": "eager:cpu", "hardware": "Xeon", "revision": "r1", "shards": 2}
    for shard in (1, 2):
        (tmp_path / f"{shard}.jsonl").write_bytes(
            RunHeader("run", info, shard).line() + result_line(result(case=str(shard)))
        )

    def report(*files):
        assert opboard("report", *files, cwd=tmp_path, env={"OPBOARD_OUTPUT": "1.jsonl"}).returncode == 0
        return (tmp_path / "report.html").read_text()

    assert ">unfinished<" in report("1.jsonl")
    whole = report("1.jsonl", "2.jsonl", "1.jsonl")
    assert ">unfinished<" not in whole
    assert "add float32 on eager:cpu: 2 pass" in whole
