"""What people do on the pages, in real Chromium."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from opboard.results_file import RunHeader, result_line
from opboard_server.serving import Server
from opboard_web import links
from opboard_web.app import create_app
from tests.support.commands import opboard
from tests.support.servers import Board, result
from tests.web import story
from tests.web.story import MARKUP

expect.set_options(timeout=20_000)
RED_CELL = "softmax bfloat16 on inductor:cpu: 1 pass, 1 fail"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Server(create_app(f"sqlite:///{tmp_path_factory.mktemp('site')}/board.db")).in_background() as server:
        board = Board(server.url, server.token("ada", "admin"))
        with closing(board.http):
            board.runs = story.tell(board)
            board.run([result()], backend="old:npu", commit=1, started_at=datetime.now(UTC) - timedelta(days=30))
            board.server = server
            yield board


@pytest.fixture
def visit(site, tab):
    def visit(path):
        tab.goto(site.server.sign_in_link(path, "ada"))
        return tab

    return visit


def drawn(tab):
    expect(tab.locator("figure.plot:not(:has(.main-svg))")).to_have_count(0)


def operators(tab):
    return tab.get_by_role("rowheader").locator("css=:scope.op > a")


def test_signing_in_and_out(site, tab):
    tab.goto(f"{site.url}/p/kernels?q=op%3Aadd")
    tab.get_by_label("Token").fill("wrong")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_have_text("That token is unknown or revoked.")
    tab.get_by_label("Token").fill(site.token)
    tab.keyboard.press("Enter")
    expect(operators(tab)).to_have_text(["add"])
    tab.get_by_role("button", name="Sign out").click()
    tab.goto(f"{site.url}/p/kernels")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_from_a_red_cell_to_the_command_in_three_clicks(visit):
    tab = visit("/p/kernels")
    tab.get_by_role("link", name=RED_CELL).click()
    case = tab.get_by_role("link", name="two rows").first
    expect(case).to_be_in_viewport()
    case.click()
    tab.get_by_role("button", name="Copy the command that runs this case").click()
    expect(tab.get_by_text("Copied")).to_be_visible()
    command = "opboard run core --backend inductor:cpu --op softmax --dtype bfloat16 --case 'two rows'"
    assert tab.evaluate("navigator.clipboard.readText()") == command
    expect(tab.locator(".timeline li")).to_have_text(
        [re.compile(r"fail since r9\s+4 runs"), re.compile("pass from r1")]
    )
    expect(tab.locator("main")).to_contain_text("3 of 2145")


def test_the_filter_lives_in_the_address(visit):
    tab = visit("/p/kernels")
    expect(operators(tab)).to_have_count(6)
    tab.keyboard.press("/")
    tab.keyboard.type("op:conv* dtype:bf16")
    expect(tab.locator(".dtypes").first).to_have_text("bf16")
    expect(operators(tab)).to_have_text(["conv1d", "conv2d"])
    tab.get_by_role("link", name="Speed").click()
    expect(tab.get_by_role("link", name=re.compile(r"conv1d bfloat16 on inductor.*0\.\d+× the time"))).to_be_visible()
    tab.reload()
    expect(tab.get_by_role("searchbox")).to_have_value("op:conv* dtype:bf16")
    expect(tab.get_by_role("link", name="Speed")).to_have_attribute("aria-current", "true")
    tab.go_back()
    expect(tab.get_by_role("link", name="Status")).to_have_attribute("aria-current", "true")
    tab.go_back()
    expect(operators(tab)).to_have_count(6)
    tab.get_by_role("searchbox").fill("differs")
    expect(operators(tab)).to_have_text(["softmax"])
    tab.get_by_role("searchbox").fill("colour:red")
    expect(tab.get_by_role("alert")).to_contain_text("“colour:red” means nothing on this page")


def test_the_matrix_works_by_keyboard(visit):
    tab = visit(links.project("kernels", q="op:softmax,exp"))
    operators(tab).first.focus()
    for key in ("ArrowDown", *["ArrowRight"] * 4, "ArrowUp"):
        tab.keyboard.press(key)
    expect(tab.locator("#tip")).to_have_text(RED_CELL)
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("heading", level=1)).to_have_text("softmax")


def test_plots_show_zero_infinity_and_regressions_and_click_through(site, visit):
    tab = visit("/p/kernels/ops/add")
    expect(tab.get_by_role("figure", name="Error by dtype")).to_contain_text("exact")
    expect(tab.locator(".agreement")).to_contain_text("all 4")
    tab.goto(f"{site.url}/p/kernels/ops/softmax")
    drawn(tab)
    errors, history = (tab.get_by_role("figure", name=name) for name in ("Error by dtype", "Largest error"))
    expect(errors).to_contain_text("∞, NaN")
    expect(errors).to_contain_text("allowed")
    ring = history.locator(".trace").last.locator(".point")
    expect(ring).to_have_count(1)
    ring.hover(force=True)
    expect(history.locator(".hovertext")).to_contain_text("r9: 3 of 4 pass")
    ring.click(force=True)
    expect(tab).to_have_url(re.compile(site.runs["inductor:cpu", 9]))
    expect(tab.locator(".cause summary")).to_contain_text("Wrong values, on the wide draw")


def test_from_a_regression_to_its_commits_and_differences(visit):
    tab = visit("/p/kernels")
    tab.get_by_role("link", name="softmax bfloat16 two rows").click()
    expect(tab.get_by_role("link", name="the commits")).to_have_attribute("href", f"{story.REPOSITORY}/compare/r8...r9")
    expect(tab.get_by_role("article")).to_contain_text("2.12 → 2.13")
    tab.get_by_role("link", name="all differences").click()
    expect(tab.locator(".lines li")).to_have_text([re.compile(r"worse\s*softmax bfloat16 two rows.*pass.*fail", re.S)])
    tab.get_by_role("link", name="Swap base and head").click()
    expect(tab.locator(".lines li")).to_contain_text("better")


def test_triage_in_place(site, visit):
    for commit, status in enumerate(("pass", "fail"), 1):
        site.run([result(status=status)], project="triage", commit=commit)
    tab = visit("/p/triage/regressions")
    tab.get_by_role("button", name="Acknowledge").click()
    expect(tab.locator(".log")).to_contain_text("ada acknowledged it")
    tab.get_by_text("Link a ticket…").click()
    tab.get_by_label("Its URL or name").fill("https://tickets.example.org/7")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("link", name="tickets.example.org/7")).to_be_visible()
    tab.get_by_text("Mute…").click()
    tab.get_by_label("Why", exact=True).fill("the driver is at fault")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("is now muted")).to_be_visible()
    expect(tab.get_by_role("article")).to_have_count(0)
    tab.get_by_role("link", name="Set aside").click()
    expect(tab.locator(".log")).to_contain_text("the driver is at fault")
    tab.get_by_role("button", name="Reopen").click()
    expect(tab.get_by_text("is now open")).to_be_visible()
    assert [one["state"] for one in site.items("/regressions", project="triage")] == ["open"]


def test_an_empty_page_fills_as_results_arrive(site, visit):
    tab = visit("/p/arriving")
    expect(tab.locator("code").last).to_have_text(
        f"opboard run core --backend eager:cpu --server {site.url} --project arriving"
    )
    id = site.run([result("add")], project="arriving", planned=3, finish=False)
    expect(tab.locator(".progress")).to_contain_text("1 of 3")
    site.post(id, [result("mul", status="crash")])
    expect(operators(tab)).to_have_text(["mul", "add"])


def test_a_page_says_when_its_server_is_gone(server, tab):
    server.run([result()], finish=False)
    tab.set_extra_http_headers({"Authorization": f"Bearer {server.token}"})
    tab.goto(f"{server.url}/p/kernels")
    server.process.kill()
    expect(tab.get_by_role("status")).to_contain_text("may be out of date")


def test_a_token_is_made_and_revoked(site, visit):
    tab = visit("/settings")
    tab.get_by_label("Name").fill("nightly")
    tab.get_by_role("button", name="Create").click()
    headers = {"Authorization": f"Bearer {tab.locator('.notice code').inner_text()}"}
    assert site.http.get("/projects", headers=headers).status_code == 200
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.get_by_role("button", name="Revoke nightly").click()
    expect(tab.get_by_role("row", name="nightly")).to_contain_text("revoked")
    assert site.http.get("/projects", headers=headers).status_code == 401


def test_users_text_stays_text_in_a_plot(visit):
    tab = visit(links.operator("kernels", MARKUP))
    drawn(tab)
    expect(tab.get_by_role("heading", level=1)).to_have_text(MARKUP)
    plot = tab.get_by_role("figure", name="Error by dtype")
    expect(plot.locator(".xtick")).to_have_text(MARKUP)
    plot.locator(".point").first.hover(force=True)
    expect(plot.locator(".hovertext")).to_contain_text(MARKUP)


def serious_findings(tab):
    violations = Axe().run(tab).response["violations"]
    return [(v["id"], v["nodes"][0]["html"]) for v in violations if v["impact"] in ("serious", "critical")]


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 380)])
def test_every_page_is_accessible_fits_its_screen_and_keeps_text_as_text(site, visit, theme, width):
    head, base = site.runs["inductor:cpu", 9], site.runs["eager:cpu", 8]
    paths = [
        *(links.project("kernels", colour=colour) for colour in ("status", "accuracy", "speed")),
        *(links.project("kernels", page) for page in ("ops/softmax", "regressions", "runs", "settings")),
        links.case("kernels", result("softmax", "bfloat16", "two rows")),
        links.case("kernels", result(MARKUP, MARKUP, MARKUP)),
        links.run(head),
        links.compare(base=base, head=head),
        *("/", "/settings", "/login", "/p/absent"),
    ]
    tab = visit("/")
    tab.emulate_media(color_scheme=theme)
    tab.set_viewport_size({"width": width, "height": 800})
    findings = []
    for path in paths:
        tab.goto(site.url + path)
        drawn(tab)
        findings += [(path, *finding) for finding in serious_findings(tab)]
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, path
        assert tab.locator("img[src=x]").count() == 0, path
    assert findings == []


def test_the_theme_can_be_chosen_and_is_kept(visit):
    tab = visit("/")
    tab.get_by_role("button", name="Switch between light and dark").click()
    tab.reload()
    expect(tab.locator("html")).to_have_css("color-scheme", "dark")


def test_the_api_docs_draw(site, tab):
    tab.goto(f"{site.url}/docs")
    tab.locator(".opblock-summary", has_text="Post Results").click()
    expect(tab.locator(".opblock.is-open")).to_contain_text("max_ulp_error")


def test_a_report_stands_alone(tab, tmp_path):
    for backend in ("eager:cpu", "inductor:cpu"):
        info = {"project": "kernels", "backend": backend, "hardware": "Xeon", "revision": "r9", "suite": "core"}
        header = RunHeader(backend, {**info, "started_at": "2020-01-01T00:00:00Z"})
        (tmp_path / f"{backend[0]}.jsonl").write_bytes(
            header.line() + b"".join(map(result_line, story.results(backend, 9)))
        )
    assert opboard("report", "e.jsonl", "i.jsonl", cwd=tmp_path).returncode == 0
    requests = []
    tab.on("request", requests.append)
    tab.goto((tmp_path / "report.html").as_uri())
    expect(tab.get_by_role("img", name=RED_CELL, exact=True)).to_have_css("background-color", "rgb(207, 42, 60)")
    expect(tab.locator("figure.plot:has(.point)")).to_have_count(2)
    tab.get_by_text("Wrong values, on the wide draw").click()
    expect(tab.get_by_text("--op softmax --dtype bfloat16")).to_be_visible()
    assert (len(requests), serious_findings(tab)) == (1, [])
