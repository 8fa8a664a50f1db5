import ast
import platform
import subprocess
import sys

import pytest

from opboard_worker.backends.registry import open_backend
from opboard_worker.cases.catalogue import Catalogue
from opboard_worker.repro.reproduce import reproduce
from opboard_worker.verdict.judge import judge
from tests.support.commands import opboard
from tests.support.running import write_cases

CASES = """
import numpy as np

case(op="expm1", name="value", inputs=lambda make: make.tensor(64, 129), reference=torch.expm1)(lambda x: x.exp() - 1)

@case(op="sum", inputs=lambda make: make.tensor(16, 1024), reference=lambda x: x.sum(-1))
def reduction(x):
    return x[:, 1:].sum(-1)

@case(op="mul", inputs=one, reference=lambda x: x * x)
def mutation(x):
    return x.mul_(x).clone()

case(op="clone", name="alias", inputs=one, reference=torch.clone)(lambda x: x.contiguous())
case(op="sum", name="dtype", dtypes=["bf16"], inputs=one, reference=torch.sum)(lambda x: x.float().sum())
case(op="clone", name="raises", inputs=one, reference=torch.flatten)(lambda x: x.view(-1))
case(op="mul", name="compiled", inputs=one)(lambda x: x * 0)
case(op="neg", name="sound", inputs=one)(torch.neg)
case(op="neg", name="foreign", inputs=one, numpy_reference=np.negative)(lambda x: torch.from_numpy(x.numpy() * 1))

@case(op="mine", inputs=lambda make: make.tensor(40, 30, requires_grad=True), reference=lambda x: x * x)
def gradient(x):
    return x * x.detach()

@case(op="floor_divide", dtypes=["int64"], inputs=lambda make: (torch.tensor([-(2**63)]), torch.tensor([-1])))
def deadly(a, b):
    return torch.div(a, b, rounding_mode="trunc")
"""


def repro(tmp_path, name, *options, env=None):
    return opboard("repro", write_cases(tmp_path, CASES), "--case", name, *options, cwd=tmp_path, env=env)


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    return Catalogue([str(write_cases(tmp_path_factory.mktemp("cases"), CASES))])


@pytest.mark.parametrize(
    ("name", "backend", "ending"),
    [
        ("value", "eager:cpu", "AssertionError: expected"),
        ("reduction", "eager:cpu", "AssertionError: expected"),
        ("mutation", "eager:cpu", "AssertionError: expected"),
        ("gradient", "eager:cpu", "AssertionError: expected"),
        ("alias", "eager:cpu", "AssertionError: the inputs that share its memory: expected [], got [0]"),
        ("dtype", "eager:cpu", "AssertionError: dtype: expected torch.bfloat16, got torch.float32"),
        ("raises", "eager:cpu", "RuntimeError: view size is not compatible"),
        ("compiled", "inductor:cpu", "AssertionError: expected -0.0, got 0.0"),
    ],
)
def test_the_script_is_small_stands_alone_and_shows_the_fault(tmp_path, catalogue, name, backend, ending):
    case, engine = catalogue[catalogue.keys({"case": [name]})[0]], open_backend(backend)
    script = reproduce(case, engine, judge(case, engine).result, timeout=300)
    (tmp_path / "fault.py").write_text(script)
    imports = [node for node in ast.walk(ast.parse(script)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", None) or node.names[0].name for node in imports} <= {"torch", "math"}
    assert len(script) < 1200, script
    ran = subprocess.run([sys.executable, tmp_path / "fault.py"], capture_output=True, text=True)
    assert ran.stderr.splitlines()[-1].startswith(ending), ran.stderr


def test_the_script_passes_once_the_fault_is_mended(tmp_path):
    assert repro(tmp_path, "value", "--output", "fault.py").returncode == 0
    script = (tmp_path / "fault.py").read_text()
    assert "x0.exp()" in script
    exec(script.replace("x0.exp()", "x0.double().exp()"), {})


def test_a_vendors_compiler_is_imported_by_the_script(tmp_path):
    vendor = "import torch._dynamo\ntorch._dynamo.register_backend(lambda graph, inputs: lambda x: [x.abs()], 'acme')"
    (tmp_path / "acme.py").write_text(vendor)
    done = repro(tmp_path, "sound", "--backend", "acme:cpu", "--import", "acme", env={"PYTHONPATH": str(tmp_path)})
    assert "import torch\nimport acme\n" in done.stdout and "backend='acme'" in done.stdout, done.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 traps on this division")
def test_a_crash_gets_a_script_that_crashes(tmp_path):
    script = repro(tmp_path, "deadly").stdout
    assert "torch.div(x0, x1, rounding_mode='trunc')" in script
    assert subprocess.run([sys.executable, "-c", script]).returncode < 0


@pytest.mark.parametrize(("name", "words"), [("sound", "nothing to reproduce"), ("foreign", "no standalone script")])
def test_it_says_why_there_is_no_script(tmp_path, name, words):
    done = repro(tmp_path, name)
    assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True), done.stderr
