import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from opboard.results_file import read_results_file
from tests.support.commands import opboard
from tests.support.reports import saved

PASSING = "def test_add_cpu(): pass\n"


def run_pytest(folder, *arguments, source=None):
    if source:
        saved(folder, source, "test_it.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert "INTERNALERROR" not in done.stdout, done.stdout
    return done


def report(folder, *arguments, source=None):
    done = run_pytest(folder, "--opboard", "--opboard-output=out.jsonl", *arguments, source=source)
    header, *results = read_results_file(folder / "out.jsonl")
    return done, header, {result["case"].removeprefix("test_it."): result for result in results}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    shutil.copy(Path(__file__).with_name("suite.py"), folder / "test_it.py")
    return folder


@pytest.fixture(scope="module")
def reported(folder):
    return report(folder, "-rA")


def test_statuses_and_errors(reported):
    _, header, results = reported
    assert header.is_complete_with(len(results))
    assert {case: (each["status"], each.get("max_abs_error")) for case, each in results.items()} == {
        "test_add[3-dtype0]": ("pass", 2**-23),
        "test_add[3-dtype1]": ("pass", 2**-7),
        "test_add[100000-dtype0]": ("pass", 2**-23),
        "test_add[100000-dtype1]": ("pass", 2**-7),
        "TestMul.test_nested": ("pass", 0.5),
        "test_allclose": ("pass", 0.25),
        "test_masked": ("pass", 0.125),
        "test_meta": ("pass", None),
        "test_wrong": ("fail", 1),
        "test_wrong_shape": ("fail", None),
        "test_known": ("skip", None),
        "test_skipped": ("skip", None),
        "test_teardown": ("error", None),
        "TestParts.test_one_fails": ("fail", 0.5),
        "TestParts.test_all_skip": ("skip", None),
    }
    narrow = results["test_add[100000-dtype1]"]
    assert (narrow["op"], narrow["dtype"], narrow["max_ulp_error"]) == ("add", "bfloat16", 1)
    assert [results[case]["budget_used"] for case in ("test_allclose", "test_masked", "test_wrong")] == [0.5, 0.5, 2]
    assert not any("times_ns" in result for result in results.values())


def test_loose_tolerances_are_listed(reported):
    [loose] = re.findall(r"^  test_it\.py:(\d+  .*)", reported[0].stdout, re.MULTILINE)
    assert loose.startswith("19  float32  rtol=0 atol=0.1: 838,861×")


def test_no_outcome_changes(folder, reported):
    def outcomes(done):
        return done.returncode, done.stdout.partition("short test summary info")[2].rpartition(" in ")[0]

    assert "PASSED" in outcomes(reported[0])[1]
    assert outcomes(run_pytest(folder, "-rA")) == outcomes(reported[0])


def test_xdist_reports_the_same(folder, reported):
    def without_messages(results):
        return {case: {**result, "message": None} for case, result in results.items()}

    _, header, results = report(folder, "-n", "2")
    assert header.is_complete_with(len(results))
    assert without_messages(results) == without_messages(reported[2])


# As pytest-rerunfailures reports them.
RETRYING = """
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for is_last in (False, True):
        item._initrequest()
        for report in runtestprotocol(item, nextitem=nextitem, log=False):
            if report.failed and not is_last:
                report.outcome = "rerun"
            item.ihook.pytest_runtest_logreport(report=report)
    return True
"""
FLAKY = """
import numpy as np
tries = []

def test_flaky():
    tries.append(1)
    np.testing.assert_allclose(len(tries), 2.5, atol=1)

def test_wrong():
    assert False
"""


def test_a_test_that_is_run_again_has_one_result(tmp_path):
    (tmp_path / "conftest.py").write_text(RETRYING)
    flaky, wrong = report(tmp_path, source=FLAKY)[2].values()
    assert (flaky["status"], flaky["max_abs_error"], flaky["message"]) == ("pass", 0.5, "passed on a retry")
    assert wrong["status"] == "fail"


def test_a_dead_worker_is_a_crash(tmp_path):
    _, _, results = report(tmp_path, "-n", "1", source="import os\ndef test_dies(): os._exit(3)\ndef test_next(): pass")
    assert {case: result["status"] for case, result in results.items()} == {"test_dies": "crash", "test_next": "pass"}


@pytest.mark.parametrize(
    ("first", "flags", "status"), [("assert 0", ["-x"], "fail"), ("raise KeyboardInterrupt", [], "skip")]
)
def test_a_session_that_stops_early_leaves_its_run_open(tmp_path, first, flags, status):
    _, header, results = report(tmp_path, *flags, source=f"def test_a(): {first}\ndef test_b(): pass")
    assert header.unfinished and [result["status"] for result in results.values()] == [status]


def test_a_module_that_does_not_import_is_an_error(tmp_path):
    _, header, results = report(tmp_path, source="import no_such_module")
    assert header.unfinished and [result["status"] for result in results.values()] == ["error"]


def test_a_library_imported_inside_a_test_is_measured_and_not_imported_sooner(tmp_path):
    source = """
import sys
def test_late():
    assert "numpy" not in sys.modules and "torch" not in sys.modules
    from numpy.testing import assert_allclose
    assert_allclose(1.5, 1.0, atol=1)
"""
    _, header, results = report(tmp_path, "-k", "late", source=source)
    assert (header.info["suite"], results["test_late"]["max_abs_error"]) == ("pytest -k late", 0.5)


def test_it_does_nothing_unless_asked(tmp_path, monkeypatch):
    monkeypatch.setenv("OPBOARD_OUTPUT", "out.jsonl")
    source = """
import sys
def test_light():
    loaded = {name for name in sys.modules if name.startswith(("opboard", "numpy", "pydantic", "httpx", "orjson"))}
    assert loaded == {"opboard", "opboard.pytest_plugin"}
"""
    assert run_pytest(tmp_path, source=source).returncode == 0
    assert run_pytest(tmp_path, "--opboard", "--collect-only").returncode == 0
    assert not (tmp_path / "out.jsonl").exists()


def test_a_bad_option_stops_before_any_test(tmp_path):
    done = run_pytest(tmp_path, "--opboard", "--opboard-server=board", source=PASSING)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "not a server's URL" in done.stderr


def test_it_reports_to_a_server_and_loses_nothing_to_a_wrong_token(server, tmp_path, monkeypatch):
    for name, value in {"OPBOARD_SERVER": server.url, "OPBOARD_TOKEN": server.token, "TMPDIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    run_pytest(tmp_path, "--opboard", "--opboard-run-id=good", source=PASSING)
    assert server.wait("good")["backend"] == "imported:cpu"
    again = run_pytest(tmp_path, "--opboard", "--opboard-run-id=good", source=PASSING.replace("pass", "1 / 0"))
    assert "keeps the other results that it had for these cases (1 fail)" in again.stdout
    monkeypatch.setenv("OPBOARD_TOKEN", "wrong")
    done = run_pytest(tmp_path, "--opboard", "--opboard-run-id=late", source=PASSING)
    assert done.returncode == 0
    assert opboard("import", re.search(r"opboard import (\S+)", done.stdout)[1], env=server.env).returncode == 0
    assert server.wait("late")["counts"]["pass"] == 1
