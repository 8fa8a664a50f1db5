"""The verdict on planted faults, on real ones, and on differences that are not faults."""

import pytest

from tests.support.judging import pair_verdict, report_verdict
from tests.worker.kernels import more_planted, planted, reported

PAIRS = [pytest.param(pair, id=pair.name) for pair in (*planted.PAIRS, *more_planted.PAIRS)]
NAMES = ("first", "second", "third")  # a case's name seeds its inputs


@pytest.mark.parametrize("pair", PAIRS)
def test_a_sound_kernel_passes(pair):
    for name in NAMES:
        result = pair_verdict(pair, pair.sound, name)
        assert result["status"] == "pass", result["message"]
        assert result["budget_used"] <= 1


@pytest.mark.parametrize("pair", PAIRS)
def test_a_faulty_kernel_fails(pair):
    for name in NAMES:
        result = pair_verdict(pair, pair.faulty, name)
        assert result["status"] == "fail", result
        assert result["budget_used"] > 1


@pytest.mark.parametrize("report", [pytest.param(report, id=report.name) for report in reported.REPORTS])
def test_a_report_gets_its_verdict_for_the_right_reason(report):
    result = report_verdict(report)
    if report.sound:
        assert result["status"] == "pass", result["message"]
    elif report.kind == "crash":
        assert result["status"] == "error"
    else:
        assert (result["status"], result["evidence"]["property"]) == ("fail", report.kind), result
