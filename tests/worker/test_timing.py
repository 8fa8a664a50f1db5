import pytest
import torch

from opboard_worker.backends.base import Call, Device, Program
from opboard_worker.throughput import add_throughput
from opboard_worker.timing import time_call
from tests.support.commands import opboard


class Scripted(Program):
    """Its first calls are slow, as while caches fill."""

    def __init__(self, cold, warm):
        self.cold, self.warm, self.repeats = list(cold), warm, []

    def __call__(self, call):
        raise AssertionError("only its stopwatch is used")

    def stopwatch(self, call, device):
        return lambda repeats: self.repeats.append(repeats) or (self.cold.pop(0) if self.cold else self.warm)


def timed(program):
    return time_call(program, Call(torch.neg, (torch.ones(1),)), Device())


def test_cold_calls_are_no_samples():
    assert set(timed(Scripted([9e6, 3e6, 1e6, 5e5], 2e5))) == {2e5}


@pytest.mark.parametrize(("ns", "repeats", "samples"), [(10, 1000, 5), (1e3, 101, 5), (1e6, 1, 20), (1e9, 1, 5)])
def test_repeats_and_samples_follow_the_calls_length(ns, repeats, samples):
    program = Scripted([], ns)
    assert (len(timed(program)), program.repeats[-1]) == (samples, repeats)


def throughput(fn, *shapes, status="pass"):
    call = Call(fn, tuple(map(torch.ones, shapes)))
    result = {"status": status, "elements": sum(x.numel() for x in call.tensors), "times_ns": [9e6, 1e6, 1e6]}
    add_throughput(result, call)
    return result


def test_throughput_counts_bytes_and_operations():
    result = throughput(torch.matmul, (1000, 500), (500, 100))
    assert result["evidence"] == {"bytes": 2_600_000, "flops": 10**8, "gb_per_s": 2.6, "gflop_per_s": 100.0}
    assert result["message"] == "2.6 GB/s, 100 GFLOP/s"
    assert throughput(torch.relu, (1000, 500))["message"] == "4 GB/s"


def test_no_throughput_for_views_small_calls_or_wrong_answers():
    for result in throughput(torch.t, (999, 999)), throughput(torch.neg, (9, 9)):
        assert "evidence" not in result
    assert "evidence" not in throughput(torch.neg, (999, 999), status="fail")


def test_perf_reports_rates_and_threads(tmp_path):
    done = opboard("run", "perf", "--op", "bmm", "--dtype", "float32", "--threads", 2, "--output", tmp_path / "out")
    run, result = (tmp_path / "out").read_text().splitlines()
    assert done.returncode == 0 and '"threads":2' in run
    assert f'"flops":{2 * 96 * 128 * 64 * 128}' in result and "GFLOP/s" in result
