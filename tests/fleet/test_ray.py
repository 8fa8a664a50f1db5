"""A real Ray cluster on loopback. Its one node has a core, and two stand-in NPUs."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from opboard.results_file import read_results_file
from tests.support.agents import Cases, eventually, variable_of
from tests.support.commands import OPBOARD, lacking, opboard
from tests.worker.backends.test_accelerators import stand_in  # noqa: F401

RUN = ("run", "some.py", "--no-timing", "--jobs", "1", "--output")
CRASHING = """
case(op="abs", name="crashes", inputs=lambda make: make.tensor(2), dtypes=["float32"])(lambda x: os._exit(3))
case(op="exp", name="rounds", inputs=lambda make: make.tensor(99), dtypes=["float16"])(lambda x: x.exp())
"""


@pytest.fixture(scope="module")
def cluster(stand_in):  # noqa: F811
    """Its address, and the environment that keeps Ray on this machine."""
    if not find_spec("ray"):
        lacking("Ray")
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # sockets need a short path
        # Without this file, Ray asks the clouds' metadata services where it is, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("cluster_name: test\n")
        env = {"HOME": home, "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", **stand_in}
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(), "PYTHONUNBUFFERED": "1"}
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", f"--temp-dir={home}"]
        start += ["--node-ip-address=127.0.0.1", f"--port={port}", "--include-dashboard=false", "--disable-usage-stats"]
        start += ["--num-cpus=1", "--num-gpus=0", '--resources={"NPU": 2}', "--object-store-memory=80000000"]
        with subprocess.Popen(start, env={**os.environ, **env}, stdout=subprocess.PIPE) as node:
            try:
                assert any(b"Ray runtime started" in line for line in node.stdout)
                yield f"127.0.0.1:{port}", env
            finally:
                node.terminate()


def results(path):
    header, *found = read_results_file(path)
    return {**header.info, "started_at": None}, sorted(found, key=lambda one: one["case"])


def test_ray_gives_a_local_runs_results(cluster, tmp_path):
    cases = Cases(tmp_path, 20)
    cases.path.write_text(cases.path.read_text() + CRASHING)
    assert opboard(*RUN, "ray.jsonl", "--ray", cluster[0], env=cluster[1], cwd=tmp_path).returncode == 1
    assert opboard(*RUN, "local.jsonl", cwd=tmp_path).returncode == 1
    info, found = results(tmp_path / "ray.jsonl")
    assert (info, found) == results(tmp_path / "local.jsonl")
    assert [one["status"] for one in found] == ["pass"] * 20 + ["crash", "pass"]


def test_each_device_gets_a_worker_and_a_dead_ones_cases_go_to_the_other(cluster, tmp_path):
    cases = Cases(tmp_path, 20, free=0)
    command = [OPBOARD, *RUN, "ray.jsonl", "--backend", "eager:npu", "--ray", cluster[0]]
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, **cluster[1]}, stderr=subprocess.PIPE) as driver:
        try:
            eventually(lambda: len(cases.held()) == 2)
            assert sorted(variable_of(pid, "ASCEND_RT_VISIBLE_DEVICES") for pid in cases.held()) == ["0", "1"]
            actor = Path(f"/proc/{cases.held()[0]}/stat").read_text().rpartition(") ")[2].split()[1]
            os.kill(int(actor), signal.SIGKILL)
            eventually(lambda: len(cases.held()) == 1)
            cases.release()
            assert b"goes on without one Ray worker" in driver.communicate(timeout=180)[1]
        finally:
            driver.kill()
    assert (driver.returncode, [one["case"] for one in results(tmp_path / "ray.jsonl")[1]]) == (0, sorted(cases.names))


def test_a_cluster_without_the_device_says_so(cluster):
    done = opboard("run", "--backend", "eager:cuda", "--ray", cluster[0], env=cluster[1])
    assert (done.returncode, "has no GPU" in done.stderr) == (2, True)


def test_an_address_with_no_cluster_is_refused_at_once(cluster):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{silent.getsockname()[1]}", "local"):
            done = opboard("run", "--ray", address, env=cluster[1], timeout=60)
            assert (done.returncode, f"cannot reach Ray at {address}" in done.stderr) == (2, True)
