"""The engines that take a whole graph: export, aoti, static-runtime and onnxruntime."""

from importlib.util import find_spec
from unittest import mock

import pytest
import torch

from opboard_worker.backends.registry import open_backend
from opboard_worker.cases.catalogue import Catalogue
from opboard_worker.verdict.judge import judge
from tests.support.commands import lacking
from tests.support.judging import drawn, verdict

QUICK = ["export:cpu", "static-runtime:cpu", "onnxruntime:cpu"]


def on_each(*expected):
    return list(zip(QUICK, expected, strict=True))


def status(backend, fn, op, inputs=None, **options):
    if backend.startswith("onnx") and not find_spec("onnxruntime"):
        lacking("onnxruntime")
    result = verdict(fn, op, inputs or drawn((5, 19)), backend=backend, **{"profiles": [], **options})
    return result["status"], result.get("message", "")


@pytest.mark.parametrize("backend", QUICK)
def test_a_right_answer_passes_with_its_proof_and_a_wrong_one_fails(backend):
    found, proof = status(backend, lambda x: {"a": -x, "b": [x > 0, None]}, "neg", profiles=["transposed", "wide"])
    assert found == "pass" and " ran" in proof
    assert status(backend, torch.neg, "neg", reference=torch.abs)[0] == "fail"


@pytest.mark.parametrize("backend", QUICK)
def test_a_modules_weights_are_carried(backend):
    assert status(backend, torch.nn.Linear(19, 3), "linear")[0] == "pass"


def doubled_weights(module, x):
    module.weight.mul_(2)


def difference(first, second):
    return torch.cat(first).sum() - torch.cat(second).sum()


# The function, its arguments from two tensors, and a step that changes what a graph would have fixed.
CHANGES = {
    "a constant of equal hash": (torch.add, lambda x, y: (x, -1), lambda x, constant: (x, -2)),
    "one tensor twice": (torch.add, lambda x, y: (x, y), lambda x, y: (x, x)),
    "two tensors for one": (torch.add, lambda x, y: (x, x), lambda x, y: (x, 2 * x)),
    "a function": (lambda x, f: f(x), lambda x, y: (x, torch.neg), lambda x, f: (x, torch.abs)),
    "an array": (lambda x, a: x + torch.from_numpy(a), lambda x, y: (x, y.numpy()), lambda x, a: (x, -a)),
    "keys": (lambda d: d["a"] - d["b"], lambda x, y: ({"a": x, "b": y},), lambda d: ({"b": d["a"], "a": d["b"]},)),
    "nesting": (difference, lambda x, y: ([x, y], [x]), lambda a, b: (a[:1], [a[1], *b])),
    "weights": (lambda module, x: module(x), lambda x, y: (torch.nn.Linear(9, 3), x), doubled_weights),
}


@pytest.mark.parametrize("backend", QUICK)
@pytest.mark.parametrize("change", CHANGES)
def test_a_graph_is_built_again_when_anything_that_it_fixed_changes(backend, change):
    fn, arguments, step = CHANGES[change]
    found = status(backend, fn, "mine", lambda make: arguments(make.tensor(9), make.tensor(9)), steps=[step])
    assert found[0] == "pass", found


def test_a_module_whose_weights_stay_the_same_is_captured_once():
    with mock.patch.object(torch.export, "export", wraps=torch.export.export) as export:
        assert status("export:cpu", torch.nn.Linear(19, 3), "linear", profiles=["wide", "small"])[0] == "pass"
    assert export.call_count == 1


@pytest.mark.parametrize(("backend", "expected"), on_each("unsupported", "pass", "unsupported"))
def test_shapes_that_change_between_calls(backend, expected):
    assert status(backend, torch.neg, "neg", steps=[lambda x: x.new_ones(3)])[0] == expected


@pytest.mark.parametrize(("backend", "expected"), on_each("pass", "unsupported", "unsupported"))
def test_gradients_are_judged_or_declined(backend, expected):
    assert status(backend, torch.square, "square", drawn((9,), requires_grad=True))[0] == expected


@pytest.mark.parametrize(("backend", "expected"), on_each("pass", "pass", "unsupported"))
def test_writing_in_place(backend, expected):
    assert status(backend, lambda x: x.add_(1), "add_")[0] == expected


def test_static_runtime_takes_a_size_for_a_constant_but_no_value():
    assert status("static-runtime:cpu", lambda x: -x if x.shape[0] > 2 else x, "neg")[0] == "pass"
    assert status("static-runtime:cpu", lambda x: x * x[0, 0].item(), "mul")[0] == "unsupported"


def test_static_runtime_runs_the_sequence_of_core_on_one_graph():
    core = Catalogue(["core"])
    (key,) = core.keys({"op": ["_to_copy"], "case": ["sequence"]})
    with mock.patch.object(torch.jit, "trace", wraps=torch.jit.trace) as trace:
        assert judge(core[key], open_backend("static-runtime:cpu")).result["status"] == "pass"
    assert trace.call_count == 1


def test_aoti_passes_its_own_kernel_only():
    assert status("aoti:cpu", torch.neg, "neg") == ("pass", "Inductor generated cpp_fused_neg_0")
    found, message = status("aoti:cpu", lambda x: torch.linalg.det(x @ x.t()), "linalg.det")
    assert found == "fallback" and "det, mm" in message


def test_onnxruntime_gets_no_credit_for_what_torch_settled():
    assert status("onnxruntime:cpu", lambda x: x.shape[0], "sym_size")[0] == "fallback"


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64"])
def test_onnxruntime_says_which_kernels_it_lacks(dtype):
    assert status("onnxruntime:cpu", torch.sigmoid, "sigmoid", dtype=dtype)[0] == "unsupported"


@pytest.mark.parametrize("provider", ["AzureExecutionProvider", "CUDAExecutionProvider"])
def test_a_provider_that_leaves_the_work_to_the_cpu_is_a_fallback(provider):
    """The first is in the wheel, and takes no node of a local graph. The second does not load."""
    if not find_spec("onnxruntime"):
        lacking("onnxruntime")
    with mock.patch("opboard_worker.backends.onnx_runtime._providers", return_value={"other": provider}):
        found, message = status("onnxruntime:other", torch.neg, "neg")
    assert found == "fallback" and "CPUExecutionProvider" in message
