"""The built wheel, and `opboard demo` from it, outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from email import message_from_bytes

import httpx
import pytest

from tests.support.commands import ROOT
from tests.support.servers import Board


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_base_install_has_neither_torch_nor_a_database(wheel):
    with zipfile.ZipFile(wheel) as archive:
        metadata = message_from_bytes(archive.read(next(n for n in archive.namelist() if n.endswith("/METADATA"))))
    base = " ".join(line for line in metadata.get_all("Requires-Dist") if "extra ==" not in line)
    assert "httpx" in base
    assert not re.search("torch|sqlalchemy|alembic|psycopg|fastapi", base)
    assert {"server", "worker", "postgres"} <= set(metadata.get_all("Provides-Extra"))


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "opboard_cli", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "sqlalchemy", "fastapi", "pydantic", "httpx"}


def test_the_demo_runs_from_the_wheel_and_leaves_nothing_behind(wheel, tmp_path):
    installed, scratch = tmp_path / "installed", tmp_path / "scratch"
    scratch.mkdir()
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "-t", installed, wheel], check=True
    )
    env = {**os.environ, "PYTHONPATH": str(installed), "TMPDIR": str(scratch), "OPBOARD_ADMIN_TOKEN": "demo-admin"}
    where = [sys.executable, "-c", "import opboard_web; print(opboard_web.__file__)"]
    assert subprocess.check_output(where, env=env, cwd=tmp_path, text=True).startswith(str(installed))

    command = [installed / "bin" / "opboard", "demo", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            link = next(line.split()[-1] for line in demo.stdout if line.startswith("Sign in"))
            board = Board(link.partition("/login")[0], "demo-admin")
            run = next(run for run in board.items("/runs", project="demo") if run["backend"] == "eager:cpu")
            assert board.wait(run["id"])["counts"]["pass"] > 250
            with httpx.Client(follow_redirects=True) as browser:
                page = browser.get(link)
                assert (page.url.path, "eager:cpu" in page.text, "softmax" in page.text) == ("/p/demo", True, True)
                assets = re.findall(r'(?:src|href)="(/static/[^"]+)"', page.text)
                assert assets
                assert all(browser.get(board.url + asset).is_success for asset in assets)
            assert httpx.get(f"{board.url}/api/v1/matrix?project=demo").status_code == 401
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert not list(scratch.glob("opboard-demo-*"))
