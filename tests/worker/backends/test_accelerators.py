"""The Ascend NPU and other accelerators, through a stand-in device."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from tests.support.commands import lacking, opboard
from tests.support.running import run_cases

STAND_IN = Path(__file__).with_name("stand_in")

CASES = """
def add(name, op, fn, inputs=one, **options):
    case(op=op, name=name, inputs=inputs, **options)(fn)

add("native", "mul", lambda x: x * x)
add("view", "t", lambda x: x.t())
add("number", "item", lambda x: x[0, 0].item())
add("number_for_a_tensor", "copy_", lambda x: x.copy_(0.25))
add("native_gradient", "exp", torch.exp, lambda make: make.tensor(5, 19, requires_grad=True))
add("no_kernel", "sin", torch.sin)
add("no_kernel_again", "sin", torch.sin)
add("no_kernel_in_a_chain", "mul", lambda x: x.sin() * x)
add("no_kernel_in_place", "abs_", lambda x: x.abs_())
add("no_kernel_for_the_gradient", "mul", lambda x, y: x * y,
    lambda make: (make.tensor(5, 19), make.tensor(19, requires_grad=True)))
add("no_kernel_for_a_factory", "arange", lambda on: torch.arange(9, device=on), lambda make: torch.device("cpu"))
add("kernel_uses_the_host", "sigmoid", torch.sigmoid)
add("case_uses_the_host", "exp", lambda x: x.cpu().exp().to(x.device))
add("outputs_on_the_host", "exp", lambda x: x.cpu().exp())
add("number_from_the_host", "amax", lambda x: x.cpu().amax().item())
add("never_on_the_device", "ones", lambda: torch.ones(3), lambda make: ())
add("only_warned", "tanh", torch.tanh)
add("warned_earlier", "tanh", torch.tanh)
add("wrong_fallback", "hardtanh", F.hardtanh)
add("breaks_the_device", "cos", torch.cos)
add("after_the_break", "add", lambda x: x + x)
"""
PASSING = {"native", "view", "number", "number_for_a_tensor", "native_gradient", "after_the_break"}


@pytest.fixture(scope="module")
def stand_in(request):
    """The environment in which `import torch_npu` finds it."""
    if not shutil.which("g++"):
        lacking("g++")
    source, root = STAND_IN / "npu.cpp", Path(torch.__file__).parent
    version = hashlib.sha256(source.read_bytes() + torch.__version__.encode()).hexdigest()[:16]
    library = request.config.cache.mkdir("stand_in") / f"npu_{version}.so"
    if not library.exists():
        flags = ["-std=c++20", "-shared", "-fPIC", f"-I{root}/include", f"-L{root}/lib", "-lc10", "-ltorch_cpu"]
        subprocess.run(["g++", source, *flags, "-o", library], check=True)
    return {"PYTHONPATH": str(STAND_IN), "STAND_IN_LIBRARY": str(library)}


@pytest.fixture(scope="module")
def on_npu(stand_in, tmp_path_factory):
    return run_cases(tmp_path_factory.mktemp("npu"), CASES, "--backend", "eager:npu", env=stand_in)


def test_only_what_the_npu_computed_passes(on_npu):
    expected = {name: "pass" if name in PASSING else "fallback" for name in on_npu.only}
    assert on_npu.statuses == expected | {"wrong_fallback": "fail", "breaks_the_device": "crash"}
    assert len(expected) == CASES.count("\nadd(")


@pytest.mark.parametrize("name", ["no_kernel", "no_kernel_again", "no_kernel_in_a_chain"])
def test_a_fallback_names_its_operator_after_the_only_warning_too(on_npu, name):
    assert "aten::sin.out has no npu kernel" in on_npu.only[name]["message"]


def test_an_asynchronous_error_is_blamed_on_its_own_case(on_npu):
    assert "507015" in on_npu.only["breaks_the_device"]["message"]


def test_the_run_records_chip_and_versions(on_npu):
    run = on_npu.runs["eager:npu"]
    assert run["hardware"] == "Ascend stand-in"
    wanted = {"cann": "9.0.stand-in", "torch_npu": "2.13.0+stand.in", "has_inf_nan": True, "timer": "queued events"}
    assert run["environment"].items() >= wanted.items()


def test_time_is_the_devices_and_not_that_of_launching(on_npu):
    assert set(on_npu.only["native"]["times_ns"]) == {1000}  # a launch takes 40 times that


def test_another_vendors_device_is_watched_without_any_warning(stand_in, tmp_path):
    env = {**stand_in, "STAND_IN_NAME": "acme", "STAND_IN_SILENT": "1"}
    options = "--backend", "eager:acme", "--import", "torch_npu", "--no-timing", "--op", "mul", "--op", "[sa][ibr]*"
    statuses = run_cases(tmp_path, CASES, *options, env=env).statuses
    assert statuses.pop("native") == "pass"
    assert len(statuses) == 7 and set(statuses.values()) == {"fallback"}


@pytest.mark.parametrize(("setting", "allowed"), [("", False), ("1", True)])
def test_hf32_is_off_unless_asked_for(stand_in, tmp_path, setting, allowed):
    source = f"""
    assert torch.npu.conv.allow_hf32 is torch.npu.matmul.allow_hf32 is {allowed}
    case(op="sin", inputs=one)(torch.sin)
    """
    env = {**stand_in, "OPBOARD_REDUCED_PRECISION": setting, "TORCH_NPU_FALLBACK_CPU_DISABLE": "1"}
    ran = run_cases(tmp_path, source, "--backend", "eager:npu", env=env)
    assert ran.runs["eager:npu"]["environment"]["reduced_precision"] is allowed
    assert ran.statuses == {"sin": "unsupported"}  # its fallback was forbidden


def test_torch_npu_without_cann_stops_only_the_npu(tmp_path):
    (tmp_path / "torch_npu.py").write_text("raise ImportError('libhccl.so: cannot open shared object file')")
    metadata = tmp_path / "torch_npu-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: torch_npu\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[torch.backends]\ntorch_npu = torch_npu:_autoload\n")
    env = {"PYTHONPATH": str(tmp_path)}
    assert opboard("run", "--op", "stack", env=env).returncode == 0
    refused = opboard("run", "--backend", "eager:npu", env=env)
    assert refused.returncode == 2 and "CANN" in refused.stderr and "libhccl.so" in refused.stderr
