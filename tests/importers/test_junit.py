import sys
import tracemalloc
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opboard.errors import BadInput
from opboard.importers import job, junit, parallel, repeats
from opboard.importers.outcomes import stated_errors
from tests.support.reports import REPORTS, imported, saved


def suite(cases):
    return f'<testsuites><testsuite name="s">{cases}</testsuite></testsuites>'


@pytest.mark.parametrize(
    ("case", "status"),
    [
        ('<testcase name="t" status="run" result="skipped"/>', "skip"),
        ('<testcase name="t" status="run" result="completed" timestamp="1970-01-01T08:00:00.000"/>', "skip"),
        ('<testcase name="t" status="run" result="completed" timestamp="1970-01-01T00:04:17.213"/>', "pass"),
        ('<testcase name="t" status="FAILED"/>', "fail"),
        ('<testcase name="t" status="run" result="interrupted"/>', "error"),
        ('<testcase name="t" status="quarantined"/>', "skip"),
        ('<testcase name="t" status="passed"><failure/></testcase>', "fail"),
        ('<testcase name="t" status="failed"><skipped/></testcase>', "fail"),
        ('<testcase name="t"><skipped/><error/></testcase>', "error"),
        ('<testcase name="t"><rerunFailure message="again"/></testcase>', "fail"),
        ('<testcase name="t"><flakyFailure message="once"/></testcase>', "pass"),
        ('<testcase name="t" Status="disabled"/>', "skip"),
        ('<TestCase Name="t"><Failure Message="m"/></TestCase>', "fail"),
        ('<j:testcase xmlns:j="junit" name="t"><j:error/></j:testcase>', "error"),
        ('<testcase name="t" status="notrun"><skipped message="Fixture dependency failed"/></testcase>', "error"),
        ('<testcase name="t" status="run"><system-out>[  PASSED  ] 0 tests.</system-out></testcase>', "skip"),
        ('<testcase name="t"><system-out><![CDATA[<failure/>]]></system-out></testcase>', "pass"),
        ('<error message="the suite could not start"/>', "error"),
    ],
)
def test_status(case, status, tmp_path):
    assert [result["status"] for result in imported(saved(tmp_path, suite(case)))] == [status]


@pytest.mark.parametrize(
    ("text", "absolute", "relative"),
    [
        ("Absolute difference: 3 (up to 1 allowed)\nRelative difference: 0.5 (up to 0 allowed)", 3, 0.5),
        ("Max absolute difference: 1.e-05\nMax relative difference: inf", 1e-5, float("inf")),
        ("The difference between a is b and c is 2, where\na evaluates to 1", 2, None),
        ("AssertionError: 1.0 != 1.25 within 7 places (0.25 difference)", 0.25, None),
        ("The greatest difference was 0.5 (1.0 vs. 1.5)", 0.5, None),
        ('print(f"Max absolute difference: {gap}")\nMax absolute difference: information lost', None, None),
    ],
)
def test_stated_errors(text, absolute, relative):
    errors = stated_errors(text)
    assert (errors.get("max_abs_error"), errors.get("max_rel_error")) == (absolute, relative)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            '<!DOCTYPE t [<!ENTITY name "x">]><testsuite><testcase name="&name;"/></testsuite>',
            "declares the XML entity",
        ),
        ('<testsuites name="AllTests"><testsuite><testcase name="t" line="1"/></testsuite></testsuites>', "list of"),
        ("<html/>", "its root is <html>"),
        ("<testsuite></testcase>", "not well-formed XML: mismatched tag: line 1"),
        ('<?xml version="1.0" encoding="martian"?><testsuite/>', "encoding"),
        ("<testsuite>" * 300 + "</testsuite>" * 300, "nest deeper"),
        (" \n", "is empty"),
    ],
    ids=range(7),
)
def test_refusals(content, cause, tmp_path):
    with pytest.raises(BadInput, match=cause):
        imported(saved(tmp_path, content))


@given(
    name=st.sampled_from(["ctest.xml", "gtest.xml", "gtest.json", "pytest_benchmark.json"]),
    share=st.floats(0.01, 0.999),
)
def test_a_truncated_report_is_refused(tmp_path_factory, name, share):
    whole = (REPORTS / name).read_bytes().rstrip()
    with pytest.raises(BadInput, match="cut short"):
        imported(saved(tmp_path_factory.getbasetemp(), whole[: int(len(whole) * share)]))


def of_pytest(*cases):
    return f'<testsuites><testsuite name="pytest">{"".join(cases)}</testsuite></testsuites>'


@pytest.mark.parametrize("chunk", [64, 2**18])
def test_a_failed_try_that_pytest_ran_again_is_no_pass(chunk, tmp_path, monkeypatch):
    monkeypatch.setattr(junit, "CHUNK_BYTES", chunk)
    tries = [("wrong", ""), ("flaky", ""), ("wrong", ""), ("sound", ""), ("flaky", ""), ("wrong", "<failure/>")]
    report = of_pytest(*(f'<testcase classname="c" name="{name}">{body}</testcase>' for name, body in tries))
    assert [(each["case"], each["status"], each.get("message")) for each in imported(saved(tmp_path, report))] == [
        ("c.sound", "pass", None),
        ("c.flaky", "pass", "passed on a retry"),
        ("c.wrong", "fail", None),
    ]


NAMESAKES = st.sampled_from(["a", "b", "a [repeat 2]", "a [repeat 2] [repeat 1]", "a\n", "a\\n", "x" * 1500])
BODIES = {"pass": "", "fail": "<failure/>", "skip": "<skipped/>"}


@given(tests=st.lists(st.tuples(NAMESAKES, st.sampled_from(list(BODIES))), min_size=1), few=st.sampled_from([0, 99]))
def test_namesakes_are_neither_merged_nor_hidden(tmp_path_factory, tests, few):
    cases = "".join(
        f"<testcase classname='' name={quoteattr(name)}>{BODIES[status]}</testcase>" for name, status in tests
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repeats, "_FEW", few)
        results = imported(saved(tmp_path_factory.getbasetemp(), suite(cases)))
    assert [result["status"] for result in results] == [status for _, status in tests]
    status_of = {result["case"]: result["status"] for result in results}
    assert len(status_of) == len(tests)
    assert ("a", "fail") not in tests or status_of["a"] == "fail"


def test_a_huge_log_is_not_held_in_memory(tmp_path):
    log = "a line of a log\n" * 3_000_000
    path = saved(tmp_path, suite(f'<testcase name="t"><failure>start{log}end</failure></testcase>'))
    tracemalloc.start()
    [result] = imported(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(log) / 3
    assert result["message"].startswith("start") and result["message"].endswith("end")


PLAIN = "".join(
    f'<testcase classname="c" name="test_add_{n % 90}_cpu">{"<failure/>" * (n % 7 == 0)}</testcase>' for n in range(99)
)
LAYOUTS = {
    "one suite": (suite(PLAIN), True),
    "many suites": (suite(f'{PLAIN}</testsuite><testsuite name="t">' * 3), True),
    "a report inside a log": (suite(f'<testcase name="t"><error><![CDATA[{PLAIN}]]></error></testcase>'), False),
    "tests in a comment": (suite(f'<testcase classname="c" name="t"/><!--{PLAIN}-->'), False),
    "nested suites": (suite(f'<testcase classname="c" name="t"/><testsuite>{PLAIN}</testsuite>'), False),
    "named by their suite": (
        suite('<testcase name="t"/></testsuite><testsuite name="u">' + '<testcase name="t"/>' * 99),
        False,
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads in pieces")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_reading_in_pieces_gives_the_same_results(layout, tmp_path, monkeypatch):
    content, can_be_cut = LAYOUTS[layout]
    path = saved(tmp_path, content)
    whole = imported(path)
    answers = []
    monkeypatch.setattr(parallel, "PIECE_BYTES", 100)
    monkeypatch.setattr(parallel.os, "sched_getaffinity", lambda _: range(3))
    monkeypatch.setattr(job, "read_in_pieces", lambda *a: answers.append(parallel.read_in_pieces(*a)) or answers[-1])
    assert imported(path) == whole
    assert bool(answers[0]) == can_be_cut
