"""Finding backends: `opboard backends`, refusals, and a vendor's own package."""

import json
import re
import subprocess
import sys

import pytest

from opboard.errors import OpboardError
from opboard_worker.backends.registry import engine_names, open_backend
from tests.support.commands import ROOT, opboard

DOCS = (ROOT / "docs/backends.md").read_text()


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    """The example in the docs, built and installed by pip. Two more engines of its vendor's are broken."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name, text in re.findall(r"```\w+\n# (\S+\.(?:py|toml))\n(.*?)```", DOCS, re.DOTALL):
        more = 'dies = "acme_dies:Engine"\nabsent = "acme_absent:Engine"\n' if name == "pyproject.toml" else ""
        (source / name).write_text(text + more)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--quiet"]
    subprocess.run([*pip, "--target", site, source], check=True)
    (site / "acme_dies.py").write_text("import os; os.abort()")
    return {"PYTHONPATH": str(site)}


def test_the_documented_backend_installs_and_runs(vendor):
    done = opboard("run", "--backend", "acme:cpu", "--op", "relu", "--op", "stack", "--dtype", "float32", env=vendor)
    assert done.returncode == 0 and "1 pass, 1 unsupported" in done.stdout


def test_every_backend_is_listed_with_its_versions_or_what_it_lacks(vendor):
    rows = {
        row["backend"]: row for row in map(json.loads, opboard("backends", "--json", env=vendor).stdout.splitlines())
    }
    assert {name.partition(":")[0] for name in rows} == {*engine_names(), "acme", "dies", "absent"}
    assert all(row["versions"]["torch"] if row["available"] else row["missing"] for row in rows.values())
    assert rows["acme:cpu"]["available"] and "compiler" in rows["inductor:cpu"]["versions"]
    assert "signal 6" in rows["dies:*"]["missing"] and "acme_absent" in rows["absent:*"]["missing"]


def test_every_engine_is_in_the_docs():
    assert [name for name in engine_names() if f"`{name}`" not in DOCS] == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("eager", "write it as ENGINE:DEVICE"),
        ("eagre:cpu", "no engine is called 'eagre'; there are aoti"),
        ("eager:gpu", "no device is called 'gpu'"),
        ("eager:meta", "no device is called 'meta'"),
        ("eager:cuda:99", "eager:cuda:99 cannot run here: torch"),
        ("nativert:cpu", "only a stub of NativeRT"),
        ("onnxruntime:tpu", "cannot run here"),
        ("tvm:cpu", "tvm is not installed"),
    ],
)
def test_a_backend_that_cannot_run_says_why(name, cause):
    with pytest.raises(OpboardError, match=cause):
        open_backend(name)


@pytest.mark.parametrize(
    ("options", "env", "cause"),
    [
        (["--import", "no_such_vendor"], {}, "--import no_such_vendor: ModuleNotFoundError"),
        (["--backend", "inductor:cpu"], {"CXX": "/no/compiler"}, "needs a C++ compiler"),
        (["--backend", "paddle-lite:npu"], {}, "paddle-lite:npu cannot run here"),
    ],
)
def test_the_command_then_exits_2_and_reports_nothing(tmp_path, options, env, cause):
    done = opboard("run", *options, "--jobs", 1, "--output", tmp_path / "out", env=env)
    assert done.returncode == 2 and cause in done.stderr and not (tmp_path / "out").exists()
