"""Kills, load and a full disk, on servers of the tests' own."""

import itertools
import os
import random
import resource
import shutil
import sqlite3
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from operator import itemgetter
from pathlib import Path

import httpx
import pytest
from sqlalchemy import text

from opboard.client import Client
from opboard.errors import Unreachable
from opboard_server.database import Database
from tests.support.agents import Cases, agent, eventually
from tests.support.restarts import Restartable, crash_and_restart, own_postgres
from tests.support.servers import Board, result, serve

BATCH = 40
BY_CASE = itemgetter("case")


def batch(number):
    return [result(case=f"{number}.{n}", max_ulp_error=number) for n in range(BATCH)]


def upload_until(stop, board, id):
    """Every other batch that fails is tried again; the rest are not, so they may be there or not, but only whole."""
    acknowledged, failures = [], 0
    with Client(board.url, board.token) as client:
        for number in itertools.count():
            while not stop.wait(0.03):
                with suppress(Unreachable):
                    client.post_results(id, batch(number))
                    acknowledged.append(number)
                    break
                failures += 1
                if number % 2:
                    break
            else:
                break
    return acknowledged, failures


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_kills_of_server_database_and_agent_lose_nothing_and_the_job_ends(engine, tmp_path):
    cases, stop, chance = Cases(tmp_path, 24, free=6), threading.Event(), random.Random(0)
    options = ("--backend", "eager:cpu", "--suite", "some.py", "--lease", 6)
    with ExitStack() as stack:
        url = stack.enter_context(own_postgres() if engine == "postgres" else nullcontext(f"sqlite:///{tmp_path}/b.db"))
        board = stack.enter_context(Restartable(url))
        agents = [stack.enter_context(agent(board, tmp_path, *options, "--name", name)) for name in "ab"]
        eventually(lambda: len(board.items("/agents", project=board.project)) == 2)
        request = {"project": board.project, "suite": "some", "backends": ["eager:cpu"], "timing": False}
        job = f"/jobs/{board.call('POST', '/jobs', request)['id']}"
        eventually(lambda: len(cases.held()) == 2)

        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(stop.set)
        ids = [board.run(finish=False, suite="uploads") for _ in range(3)]
        uploads = [pool.submit(upload_until, stop, board, id) for id in ids]
        for kill in range(20):
            stored = sum(board.get(f"/runs/{id}")["counts"]["pass"] for id in ids)
            eventually(lambda: sum(board.get(f"/runs/{id}")["counts"]["pass"] for id in ids) > stored)  # noqa: B023
            if engine == "postgres" and kill in (3, 14):
                crash_and_restart(url)
            time.sleep(chance.uniform(0, 0.1))
            board.kill()
            if kill == 10:
                agents[0].kill()
                eventually(lambda: len(cases.held()) == 1)
                cases.release()
            board.start()
        stop.set()

        for id, upload in zip(ids, uploads, strict=True):
            acknowledged, failures = upload.result()
            counted, found = board.finish(id)["counts"]["pass"], board.items(f"/runs/{id}/results")
            there = {int(one["max_ulp_error"]) for one in found}
            assert acknowledged and failures and there >= set(acknowledged)
            whole = [one for number in there for one in batch(number)]
            assert (counted, sorted(found, key=BY_CASE)) == (len(whole), sorted(whole, key=BY_CASE))
        eventually(lambda: board.get(job)["state"] not in ("queued", "running"))
        ended = board.get(job)
        assert (ended["state"], [share["agent"] for share in ended["shares"]]) == ("finished", ["b/cpu", "b/cpu"])
        found = board.items(f"/runs/{board.wait(ended['runs'][0]['id'])['id']}/results")
        assert sorted(one["case"] for one in found if one["status"] == "pass") == sorted(cases.names)
        assert cases.ran() == sorted(cases.names)


def test_32_clients_upload_to_two_new_servers_while_pages_are_read(database_url, capfd):
    def upload(number):
        shared = boards[number % 2]
        board = Board(shared.url, shared.token)
        with board.http:
            for commit in (1, 2):
                found = [result(case=str(n), status="fail" if commit == 2 and n == 7 else "pass") for n in range(200)]
                board.run(found, id=f"{number}-{commit}", backend=f"b{number}:cpu", commit=commit, finish=False)
                board.call("POST", f"/runs/{number}-{commit}/finish")

    def read(board):
        pages = ["/", "/p/kernels", "/p/kernels/runs", "/p/kernels/regressions", "/p/kernels/runners", "/runs/first"]
        with httpx.Client(base_url=board.url, headers=board.http.headers, timeout=60) as http:
            return {http.get(page).status_code for _ in iter(done.is_set, True) for page in pages}

    done = threading.Event()
    with ExitStack() as stack, ThreadPoolExecutor(34) as pool:
        boards = list(pool.map(lambda _: stack.enter_context(serve(database_url)), range(2)))  # both would migrate
        boards[0].run([result()], id="first")
        readers = [pool.submit(read, board) for board in boards]
        try:
            list(pool.map(upload, range(32)))
        finally:
            done.set()
        assert [reader.result() for reader in readers] == [{200}, {200}]
        eventually(lambda: not boards[1].items("/runs", project="kernels", state="analysing"))
        blamed = [regression["run"] for regression in boards[1].items("/regressions", project="kernels")]
        assert sorted(blamed) == sorted(f"{number}-2" for number in range(32))
    assert capfd.readouterr().err == ""


def fill_and_recover(board, make_room):
    id, noise = board.run(finish=False), random.Random(0)
    for stored in range(200):
        results = [{**one, "message": noise.randbytes(2000).hex()} for one in batch(stored)]
        answer = board.http.post(f"/runs/{id}/results", json={"results": results})
        if not answer.is_success:
            break
    assert (answer.status_code, "disk is full" in answer.json()["detail"], stored > 0) == (507, True, True)
    assert len(board.items(f"/runs/{id}/results")) == stored * BATCH
    make_room()
    assert board.post(id, results)["stored"] == BATCH
    assert board.finish(id)["counts"]["pass"] == len(board.items(f"/runs/{id}/results")) == (stored + 1) * BATCH


def check_integrity(path):
    with closing(sqlite3.connect(path)) as file:
        assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_limit_on_file_size_is_named_and_corrupts_nothing(tmp_path):
    def limit(size):
        resource.prlimit(board.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Restartable(f"sqlite:///{tmp_path}/board.db") as board:
        limit(2 * 2**20)
        fill_and_recover(board, lambda: limit(resource.RLIM_INFINITY))
    check_integrity(tmp_path / "board.db")


@contextmanager
def small_disk():
    """Its folder, and a function that makes it larger."""
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", folder], capture_output=True).returncode:
            pytest.skip("only root can mount a small disk")
        try:
            yield Path(folder), lambda: subprocess.run(["mount", "-o", "remount,size=32m", folder], check=True)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_under_sqlite():
    with small_disk() as (folder, enlarge):
        with Restartable(f"sqlite:///{folder}/board.db") as board:
            fill_and_recover(board, enlarge)
        check_integrity(folder / "board.db")


def test_a_full_disk_under_postgresql():
    with small_disk() as (folder, enlarge), own_postgres() as url:
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
        with closing(Database(url, migrate=False)) as database, database.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.execute(text(f"CREATE TABLESPACE small LOCATION '{folder}'"))
            connection.execute(text("ALTER DATABASE postgres SET default_tablespace = small"))
        with Restartable(url) as board:
            fill_and_recover(board, enlarge)
