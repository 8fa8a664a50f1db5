"""The ways in which `torch.compile` passes a test without compiling, and batches that must change no verdict."""

import os
import random
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pytest
import sympy
import torch
import torch.nn.functional as F
from torch._inductor.codecache import CppPythonBindingsCodeCache
from torch._inductor.exc import CppCompileError

from opboard_worker.backends import compiling
from opboard_worker.backends.inductor.batch import KernelBatch
from opboard_worker.backends.inductor.proof import Generated
from opboard_worker.backends.inductor.toolchain import cpp_compiler, fingerprint
from opboard_worker.backends.registry import open_backend
from opboard_worker.verdict.judge import judge
from tests.support.judging import defined, drawn, verdict
from tests.support.running import run_cases

SQUARE = (9, 9)


def compiled(fn, op, inputs=None, backend="inductor:cpu", **options):
    result = verdict(fn, op, inputs or drawn(SQUARE), backend=backend, **{"profiles": [], **options})
    return result["status"], result.get("message", "")


def test_a_pass_names_its_kernel():
    assert compiled(torch.neg, "neg") == ("pass", "Inductor generated cpp_fused_neg_0")


@pytest.mark.parametrize("fn", [lambda x: x.t()[1:], lambda x: x.contiguous(), lambda x: x.detach()])
def test_a_view_needs_no_kernel(fn):
    assert compiled(fn, "slice")[0] == "pass"


@pytest.mark.parametrize(
    ("op", "fn", "handed"),
    [
        ("matmul", lambda x: x @ x, "mm"),
        ("cumsum", lambda x: x.cumsum(0), "cumsum"),
        ("sort", lambda x: x.sort()[0], "sort"),
        ("topk", lambda x: x.topk(2)[0], "topk"),
        ("conv2d", lambda x: F.conv2d(x[None, None], x[None, None, :3, :3]), "convolution"),
        ("matmul", lambda x: (x @ x).neg(), "mm"),  # the generated kernel is not the case's operator
        ("mine", lambda x: x.scatter_reduce(0, torch.zeros(9, 9, dtype=torch.int64), x, "amax"), "scatter_reduce"),
        ("mine", lambda x: x.t().contiguous().cumsum(0), "cumsum"),  # it only copies
    ],
)
def test_an_operator_handed_to_aten_is_a_fallback(op, fn, handed):
    assert compiled(fn, op) == ("fallback", f"Inductor generated no kernel for {handed}: ATen computed it")


def test_a_chain_with_a_kernel_of_inductors_passes_and_says_what_aten_did():
    status, message = compiled(lambda x: (x @ x).neg(), "neg")
    assert status == "pass" and message.endswith("left mm to ATen")


def test_a_hand_over_in_the_backward_graph_is_seen():
    status, message = compiled(torch.erfinv, "erfinv", drawn(SQUARE, low=-0.9, high=0.9, requires_grad=True))
    assert status == "pass", message
    status, message = compiled(torch.lgamma, "lgamma", drawn(SQUARE, low=3, high=9, requires_grad=True))
    assert "digamma" in message


def broken(x):
    torch._dynamo.graph_break()
    return torch.neg(x)


@pytest.mark.parametrize("fn", [broken, torch.compiler.disable(lambda x: torch.neg(x))])
def test_a_graph_break_is_a_fallback(fn):
    status, message = compiled(fn, "neg")
    assert status == "fallback" and "graph break" in message


def test_cases_that_break_in_one_function_do_not_use_up_each_others_variants(register):
    graphs = []
    backend = register(lambda graph, inputs: graphs.append(graph) or graph)
    with mock.patch.object(compiling, "_MOST_VARIANTS", 2):
        for size in range(2, 7):
            compiled(broken, "neg", drawn((size,)), backend=backend)
    assert len(graphs) == 5


def test_a_wrong_answer_fails_whoever_computed_it():
    assert compiled(broken, "neg", reference=torch.abs)[0] == "fail"


def test_a_compiler_that_was_switched_off_is_noticed():
    with torch.compiler.set_stance("force_eager"):
        assert compiled(torch.neg, "neg") == ("fallback", "torch.compile ran it eagerly")


@pytest.fixture
def register():
    def register(compiler):
        torch._dynamo.register_backend(compiler, "vendor")
        return "vendor:cpu"

    registry = torch._dynamo.backends.registry
    with mock.patch.dict(registry._BACKENDS), mock.patch.dict(registry._COMPILER_FNS):
        yield register


def test_every_variant_of_every_case_is_compiled_past_dynamos_limit_of_eight(register):
    graphs = []
    backend = register(lambda graph, inputs: graphs.append(graph) or (lambda *args: graph(*args)))
    steps = [lambda x, size=size: x.new_ones(size) for size in range(2, 12)]
    assert compiled(torch.neg, "neg", backend=backend, steps=steps)[0] == "pass"
    assert {compiled(torch.neg, "neg", backend=backend)[0] for _ in range(10)} == {"pass"}
    assert len(graphs) == 21


@pytest.mark.parametrize(
    ("compiler", "status"),
    [
        (lambda graph, inputs: graph.forward, "fallback"),
        (lambda graph, inputs: graph, "fallback"),
        (lambda graph, inputs: lambda x: (x.clone(),), "fail"),
        (lambda graph, inputs: 1 / 0, "error"),
    ],
)
def test_any_registered_compiler_is_an_engine(register, compiler, status):
    with torch._dynamo.config.patch(suppress_errors=True):
        assert compiled(torch.neg, "neg", backend=register(compiler))[0] == status


def test_dynamic_shapes_serve_every_size_with_one_kernel():
    case = defined(torch.neg, "neg", drawn((5, 19)), profiles=[], steps=[lambda x: x.new_ones(7, 33)])
    with mock.patch("opboard_worker.backends.inductor.Generated.in_python", wraps=Generated.in_python) as graphs:
        assert judge(case, open_backend("inductor-dynamic:cpu")).result["status"] == "pass"
    assert graphs.call_count == 1


def test_verdicts_in_a_batch_equal_those_alone_from_one_run_of_the_compiler():
    layouts = {"profiles": ["transposed", "special"]}
    cases = [
        defined(lambda x: torch.allclose(x, x.t()), "allclose", drawn(SQUARE), profiles=[]),  # a graph break
        defined(lambda x: x.softmax(-1), "softmax", drawn((5, 19)), **layouts),
        defined(lambda x: x * 0, "mul", drawn((5, 19)), profiles=["special"]),  # Inductor gets this wrong
        defined(lambda x: x.view(-1).neg(), "view", drawn((5, 19)), **layouts),  # it refuses one layout
        defined(lambda x: x @ x, "matmul", drawn(SQUARE), profiles=[]),
        defined(lambda x: x.add_(1), "add_", drawn(SQUARE), profiles=[]),
        defined(lambda x: x.no_such_method(), "mine", drawn(SQUARE), reference=torch.neg),
    ]
    engine = open_backend("inductor:cpu")
    alone = [judge(case, engine).result for case in cases]
    torch._inductor.codecache.PyCodeCache.cache_clear()
    with mock.patch.object(
        CppPythonBindingsCodeCache, "load_async", wraps=CppPythonBindingsCodeCache.load_async
    ) as run:
        engine.foresee(cases)
        together = [judge(case, engine).result for case in cases]
        assert run.call_count == 1
    statuses = [result["status"] for result in together]
    assert statuses == ["fallback", "pass", "fail", "pass", "fallback", "pass", "error"]
    for ours, theirs in zip(together, alone, strict=True):
        assert ours == theirs or ours["status"] == theirs["status"] == "error"  # whose message has an address


def test_a_kernel_that_does_not_compile_spoils_only_itself():
    prefix = '#include <torch/csrc/inductor/cpp_prefix.h>\nextern "C" void kernel(float* out)'
    with KernelBatch() as batch:
        build = torch._inductor.async_compile.AsyncCompile().cpp_pybinding
        *good, bad, _ = [build(["float*"], f"{prefix} {{ *out = {value}; }}") for value in ("1", "2", "no", "4")]
    batch.build()
    out = torch.zeros(2)
    for kernel, element in zip(good, out, strict=True):
        kernel(element)
    assert out.tolist() == [1, 2]
    with pytest.raises(CppCompileError):
        bad(out)


def test_a_crash_while_compiling_spoils_only_its_case(tmp_path):
    source = """
    @torch.compiler.assume_constant_result
    def die():
        os._exit(9)

    case(op="neg", name="before", inputs=lambda make: make.tensor(9, 9), profiles=[])(lambda x: torch.neg(x))
    case(op="neg", name="dies", inputs=one, reference=torch.neg)(lambda x: x * die())
    case(op="t", name="after", inputs=one, profiles=[])(lambda x: x.t())
    """
    ran = run_cases(tmp_path, source, "--backend", "inductor:cpu", "--jobs", 1)
    assert ran.statuses == {"before": "pass", "dies": "crash", "after": "pass"}
    assert ran.only["before"]["compile_ns"] > 20 * max(ran.only["before"]["times_ns"])


def test_a_lowering_that_changed_since_the_last_run_is_the_one_judged():
    """Torch's graph caches know nothing of a vendor's lowerings, and would serve the earlier kernel."""
    lowerings, aten = torch._inductor.lowering.lowerings, torch.ops.aten
    assert compiled(torch.neg, "neg")[0] == "pass"
    with mock.patch.dict(lowerings, {aten.neg.default: lowerings[aten.abs.default]}):
        assert compiled(torch.neg, "neg")[0] == "fail"


def test_kernels_are_cached_apart_for_each_compiler_and_each_state_of_the_headers(tmp_path):
    (tmp_path / "vec").mkdir()
    (tmp_path / "vec/float.h").write_text("tanh")
    first = fingerprint("g++ 12", tmp_path)
    assert first == fingerprint("g++ 12", tmp_path) != fingerprint("g++ 13", tmp_path)
    os.utime(tmp_path / "vec/float.h", (0, 0))
    assert fingerprint("g++ 12", tmp_path) != first

    with mock.patch.object(CppPythonBindingsCodeCache, "_load_library", side_effect=OSError) as load:
        compiled(lambda x: x * 1.0625, "mul")
    assert fingerprint(cpp_compiler(), Path(torch.__file__).with_name("include")) in Path(load.call_args.args[0]).parts


def test_leaving_out_idle_work_changes_no_kernel():
    calls = {
        "softmax": lambda x: x.softmax(0),
        "layer_norm": lambda x: F.layer_norm(x, (19,)),
        "cat": lambda x: torch.cat([x.flip(0), x[:, ::2].repeat(1, 2)], 1),
        "roll": lambda x: x.reshape(-1).roll(3),
    }
    cases = [defined(fn, op, drawn((34, 19)), profiles=["transposed", "strided"]) for op, fn in calls.items()]

    def sources():
        torch._inductor.codecache.PyCodeCache.cache_clear()
        torch._inductor.sizevars.stride_at_vec_range.cache_clear()
        with mock.patch("opboard_worker.backends.inductor.batch._build") as build:
            open_backend("inductor:cpu").foresee(cases)
        return [kernel.source for kernel in build.call_args.args[0]]

    trimmed = sources()
    with mock.patch.object(compiling, "_without_idle_work", nullcontext):
        assert sources() == trimmed
    assert len(trimmed) == 12


def test_the_short_cut_for_indices_agrees_with_sympy():
    rng, symbols = random.Random(0), sympy.symbols("x:3", integer=True, nonnegative=True)
    terms = [sympy.Integer(1), *symbols, symbols[0] * (symbols[1] + 1), symbols[2] / 2]
    for _ in range(150):
        index = sum(rng.choice([1, -1, 2, 6, -16, 67]) * term for term in rng.sample(terms, rng.randint(1, 4)))
        for rewrite in (sympy.simplify, sympy.expand):
            assert compiling.unless_a_plain_sum(rewrite, index) == rewrite(index)
