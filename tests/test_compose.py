"""The compose file: checked by Compose, and its commands run against a real PostgreSQL. No container is started."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

from tests.support.commands import OPBOARD, ROOT, opboard
from tests.support.databases import postgres_database
from tests.support.servers import Board

SECRETS = {"POSTGRES_PASSWORD": "p@ss/word", "OPBOARD_ADMIN_TOKEN": "compose-admin"}


@pytest.fixture(scope="module")
def compose():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            arguments = [
                "--env-file",
                os.devnull,
                "--profile",
                "cuda",
                "--profile",
                "ascend",
                "config",
                "--format",
                "json",
            ]
            return lambda env: subprocess.run(
                [*command, *arguments],
                cwd=ROOT,
                env={"PATH": os.environ["PATH"], **env},
                capture_output=True,
                text=True,
            )
    pytest.skip("this machine has no Docker Compose")


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(compose, missing):
    done = compose({name: value for name, value in SECRETS.items() if name != missing})
    assert (done.returncode != 0, missing in done.stderr) == (True, True)


def test_ports_are_on_loopback_and_data_in_a_named_volume(compose):
    services = json.loads(compose(SECRETS).stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    assert services["postgres"]["volumes"][0]["type"] == "volume"
    assert (services["worker-cuda"]["profiles"], services["worker-ascend"]["profiles"]) == (["cuda"], ["ascend"])


def test_its_commands_work_against_postgresql(compose, postgres_admin_url, tmp_path):
    services = json.loads(compose(SECRETS).stdout)["services"]
    server, worker = services["server"], services["worker"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with postgres_database(postgres_admin_url) as database:
        # Only the addresses differ from a container's.
        env = {**os.environ, **server["environment"], "OPBOARD_DATABASE": database, "OPBOARD_PORT": str(port)}
        del env["PGPASSWORD"]
        command = [OPBOARD, *(word.replace("0.0.0.0", "127.0.0.1") for word in server["command"][1:])]
        health = [sys.executable, *server["healthcheck"]["test"][2:]]
        assert subprocess.run(health, env=env, capture_output=True).returncode != 0
        with subprocess.Popen(command, env=env, cwd=tmp_path) as process:
            try:
                deadline = time.monotonic() + 60
                while subprocess.run(health, env=env, capture_output=True).returncode:
                    assert time.monotonic() < deadline
                    time.sleep(0.2)
                settings = {**worker["environment"], "OPBOARD_SERVER": url}
                job = ["core", "--op", "relu", "--backend", "eager:cpu", "--backend", "inductor:cpu", "--wait"]
                command = [OPBOARD, *worker["command"][1:]]
                with subprocess.Popen(command, env={**os.environ, **settings}, cwd=tmp_path) as agent:
                    try:
                        assert opboard("submit", *job, env=settings, cwd=tmp_path).returncode == 0
                    finally:
                        agent.terminate()
                assert agent.returncode == 0
                runs = Board(url, SECRETS["OPBOARD_ADMIN_TOKEN"]).items("/runs", project="core")
                assert {run["backend"]: run["counts"]["pass"] for run in runs} == {"eager:cpu": 3, "inductor:cpu": 3}
            finally:
                process.terminate()
