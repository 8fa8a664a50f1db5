"""The runners page and the retention setting, in real Chromium."""

from contextlib import closing

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from opboard_server.serving import Server
from opboard_web.app import create_app
from tests.support.servers import Board, result

MARKUP = "<img src=x onerror=alert(1)>"
OFFER = {"backend": "eager:cuda", "hardware": "H100", "build": "1"}
AGENT = {"project": "kernels", "name": MARKUP, "offers": [OFFER], "suites": ["core"], "revision": "r1"}
AGENT |= {"branch": "main", "prepares": False, "lease_s": 600}


@pytest.fixture
def site(tmp_path, tab):
    tab.on("dialog", lambda dialog: dialog.accept())
    with Server(create_app(f"sqlite:///{tmp_path}/board.db")).in_background() as server:
        board = Board(server.url, server.token("ada", "admin"))
        with closing(board.http):
            tab.goto(server.sign_in_link("/p/kernels/runners", "ada"))
            yield board


def test_a_job_is_submitted_followed_and_cancelled_and_a_schedule_is_kept(site, tab):
    expect(tab.locator("#agents")).to_contain_text(f"opboard agent --server {site.url} --project kernels")
    site.call("PUT", "/agents/1", AGENT)
    expect(tab.locator("#agents")).to_contain_text(MARKUP, timeout=30_000)
    tab.get_by_label("Operators").fill("conv* cat")
    tab.get_by_role("button", name="Submit job").click()
    expect(tab.locator("#jobs")).to_contain_text("queued")
    lease = site.call("PUT", "/agents/1", AGENT)["lease"]
    assert (lease["backend"], lease["selection"]) == ("eager:cuda", {"op": ["conv*", "cat"]})
    site.run([result()], id=lease["run"], planned=3, finish=False)
    expect(tab.locator("#jobs")).to_contain_text("1 of 3", timeout=30_000)

    tab.get_by_label("Filter").fill("backend:*npu")
    expect(tab.locator("#agents")).to_contain_text("No agent matches")
    expect(tab.locator("#jobs")).to_contain_text("No recent job matches")
    tab.get_by_label("Filter").fill("cuda hardware:H100 suite:core")
    expect(tab.locator("#agents")).to_contain_text(MARKUP)
    expect(tab.locator("#jobs")).to_contain_text("1 of 3")

    tab.get_by_label("Schedule, in UTC").fill("0 0 29 2 *")
    tab.get_by_role("button", name="Submit job").click()
    expect(tab.locator("#schedules")).to_contain_text("0 0 29 2 *")
    tab.set_viewport_size({"width": 380, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 380
    assert [
        one["id"] for one in Axe().run(tab).response["violations"] if one["impact"] in ("serious", "critical")
    ] == []
    tab.get_by_role("button", name="Cancel job 1").click()
    expect(tab.locator("#jobs")).to_contain_text("cancelled")
    tab.get_by_role("button", name="Delete").click()
    expect(tab.locator("#schedules")).to_have_count(0)


def test_retention_is_set_and_unset(site, tab):
    site.run([result()])
    tab.goto(f"{site.url}/p/kernels/settings")
    for typed, days, words in (("90", 90, "Runs are deleted 90 days"), ("", None, "Runs are kept for good")):
        tab.get_by_label("Days to keep").fill(typed)
        tab.get_by_role("button", name="Set retention").click()
        expect(tab.locator("main")).to_contain_text(words)
        assert site.get("/projects/kernels/retention") == {"days": days}
