import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from opboard.models import RESULT, dumps
from opboard_worker import check
from tests.support.judging import drawn, verdict

FLOATS = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
DTYPES = [*FLOATS, "complex64", "complex128", "int64", "int32", "int8", "uint8"]


def widely(fn):
    """As a sound kernel would: in a wider type, rounded once."""

    def kernel(*xs):
        narrow = xs[0].is_floating_point() and xs[0].itemsize < 4
        return fn(*(x.float() for x in xs)).to(xs[0].dtype) if narrow else fn(*xs)

    return kernel


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("op", "shapes", "whole", "half"),
    [
        ("matmul", [(9, 64), (64, 7)], torch.matmul, lambda a, b: a[:, :32] @ b[:32]),
        ("sum", [(9, 64)], lambda x: x.sum(-1), lambda x: x[:, ::2].sum(-1)),
        ("sum", [(64,)], torch.sum, lambda x: x[:32].sum()),
    ],
)
def test_zeros_and_half_the_terms_fail_in_every_dtype(dtype, op, shapes, whole, half):
    def status(kernel):
        return verdict(widely(kernel), op, drawn(*shapes), dtype, reference=whole)["status"]

    assert status(whole) == "pass"
    assert status(half) == "fail"
    assert status(lambda *xs: torch.zeros_like(whole(*xs))) == "fail"


@settings(max_examples=25)
@given(st.integers(1, 9), st.integers(1, 700), st.integers(1, 64), st.sampled_from(FLOATS[:4]), st.integers(0, 999))
def test_any_order_of_summation_passes(rows, length, block, dtype, seed):
    kernel = widely(lambda x: sum(part.sum(-1) for part in x.flip(-1).split(block, -1)))
    result = verdict(kernel, "sum", drawn((rows, length)), dtype, reference=lambda x: x.sum(-1), name=str(seed))
    assert result["status"] == "pass", result["message"]


@settings(max_examples=25)
@given(
    st.sampled_from(["neg", "add", "exp", "silu"]), st.sampled_from(FLOATS[1:4]), st.integers(0, 66), st.integers(0, 4)
)
def test_one_wrong_element_fails_and_is_named(op, dtype, column, row):
    right = {"neg": torch.neg, "add": lambda x: x + x, "exp": torch.exp, "silu": F.silu}[op]

    def kernel(x):
        result = right(x.double())
        result[row, column] *= 1.25
        return result.to(x.dtype)

    result = verdict(kernel, op, drawn((5, 67)), dtype, reference=right)
    assert (result["evidence"]["index"], result["evidence"]["where"]) == ([row, column], "one element")


def test_errors_are_those_of_the_ordinary_draw():
    def one_step_up(x):
        return x.nextafter(torch.tensor(math.inf))

    result = verdict(one_step_up, "mine", lambda make: torch.tensor([1.0, 3.0]), reference=torch.clone)
    assert result["status"] == "pass"
    assert (result["max_abs_error"], result["max_rel_error"], result["max_ulp_error"]) == (2**-22, 2**-23, 1)


def test_a_failure_holds_its_evidence_and_a_pass_holds_none():
    def wrong_tail(x):
        return torch.cat([x[:64], -x[64:]])

    failed = verdict(wrong_tail, "clone", lambda make: torch.arange(67.0), reference=torch.clone)
    assert failed["evidence"] == {
        **{"property": "value", "draw": "ordinary", "output": "output", "index": [64], "expected": 64, "actual": -64},
        **{"allowed": 0, "bad": 3, "of": 3 + 64, "where": "the tail only"},
        "inputs": [{"shape": [67], "dtype": "float32", "strides": [1], "value": 64}],
    }
    assert "output at [64]: expected 64.0, got -64.0" in failed["message"]
    assert RESULT.validate_json(dumps(failed))["budget_used"] == math.inf
    assert len(dumps(verdict(torch.exp, "exp", drawn((9,))))) < 400


@pytest.mark.parametrize(
    ("spoil", "where"),
    [
        (lambda y: y[2].add_(1), "one row"),
        (lambda y: y[:, 5].add_(1), "one column"),
        (lambda y: y[:, 64:].add_(1), "the tail only"),
        (lambda y: y[:, :64].add_(1), "all but the tail"),
        (lambda y: y.add_(1), "everywhere"),
    ],
)
def test_it_says_where_the_wrong_elements_lie(spoil, where):
    def kernel(x):
        spoil(y := x.clone())
        return y

    assert verdict(kernel, "clone", drawn((5, 67)), reference=torch.clone)["evidence"]["where"] == where


@pytest.mark.parametrize(
    ("op", "fn", "accuracy"),
    [
        ("cat", lambda x: torch.cat([x, x.t().t()]), "exact"),
        ("cat", lambda x: torch.cat([x, x * 0.3]), "correctly_rounded"),
        ("add", lambda x: x + 0.1, "correctly_rounded"),
        ("add", lambda x: torch.add(x, x, alpha=0.3), "conditioned"),
        ("add", lambda x: x * 0.3 + x, "conditioned"),
        ("special.expm1", torch.special.expm1, "elementary"),
        ("tan", lambda x: x.tan().sin(), "conditioned"),
        ("mine", torch.clone, "conditioned"),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_class_follows_what_the_case_does(op, fn, accuracy, dtype):
    result = verdict(fn, op, drawn((33, 67)), dtype)
    assert (result["status"], result["accuracy"]) == ("pass", accuracy), result.get("message")


def test_a_class_can_be_chosen():
    options = {"op": "mine", "inputs": drawn((99,)), "reference": lambda x: x / 3}
    assert verdict(lambda x: x * (1 / 3), **options)["status"] == "pass"
    assert verdict(lambda x: x * (1 / 3), accuracy="correctly rounded", **options)["status"] == "fail"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(
    "fn",
    [
        lambda x: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x.clamp(-20, 20) ** 3))),
        lambda x: (x.float() * x.float().square().mean(-1, keepdim=True).add(1e-6).rsqrt()).to(x.dtype),
        lambda x: F.silu(x) * x.flip(-1).clamp(-9, 9),
        lambda x: (x * 3).floor(),
        lambda x: x.softmax(-1).argmax(-1),
        lambda x: x > 0.1,
        lambda x: x.sum().item(),
    ],
)
def test_ordinary_user_code_passes(fn, dtype):
    result = verdict(fn, "mine", drawn((17, 67)), dtype)
    assert result["status"] == "pass", result["message"]


def test_a_cast_to_float32_does_not_make_a_function_its_own_truth():
    result = verdict(lambda x: x.float().exp() - 1, "expm1", drawn((99,)))
    assert result["status"] == "fail"


def test_nested_outputs_and_python_numbers_are_judged():
    def right(x):
        return {"parts": [x.neg(), (x.sum(), None)], "rows": len(x), "first": x[0, 0].item()}

    def status(**changes):
        return verdict(lambda x: {**right(x), **changes}, "mine", drawn((3, 4)), reference=right)["status"]

    assert status() == "pass"
    assert [status(rows=4), status(rows=3.0), status(first=0.5), status(parts=[]), status(more=1)] == ["fail"] * 5


def test_only_the_chosen_outputs_are_judged():
    def kernel(x):
        return x.neg(), x + 1

    for outputs, status in [(0, "pass"), ([0], "pass"), (1, "fail"), (None, "fail")]:
        result = verdict(kernel, "mine", drawn((9,)), reference=lambda x: (-x, x), outputs=outputs)
        assert result["status"] == status


def test_tied_indices_may_fall_either_way_but_not_repeat():
    def from_the_end(x):
        values, indices = x.flip(-1).sort(stable=True)
        return values, x.shape[-1] - 1 - indices

    def first_of_each(x):
        values = x.sort().values
        return values, (x[None] == values[:, None]).int().argmax(-1)

    ties = {"op": "sort", "inputs": lambda make: make.integers(40, high=5, dtype="float32")}
    assert verdict(from_the_end, reference=torch.sort, **ties)["status"] == "pass"
    assert verdict(from_the_end, reference=lambda x: x.sort(stable=True), **ties)["status"] == "fail"
    assert verdict(first_of_each, reference=torch.sort, **ties)["status"] == "fail"


def test_eigenvectors_are_judged_by_their_definition():
    def symmetric(make):
        x = make.tensor(6, 6)
        return x + x.T

    def status(change):
        def kernel(x):
            values, vectors = torch.linalg.eigh(x)
            return values, change(vectors)

        return verdict(kernel, "linalg.eigh", symmetric, reference=torch.linalg.eigh)["status"]

    assert (status(torch.neg), status(torch.t), status(lambda v: v.flip(1))) == ("pass", "fail", "fail")


@pytest.mark.parametrize("op", ["svd", "linalg.svd", "mine"])
@pytest.mark.parametrize("svd", [torch.svd, torch.linalg.svd])
def test_singular_vectors_are_judged_under_any_name(op, svd):
    def flipped(x):
        left, values, right = svd(x)
        return -left, values, -right

    assert verdict(flipped, op, drawn((9, 5)), reference=svd)["status"] == "pass"


class _Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.save_for_backward(x)
        context.factor = factor
        return (x * x).sum(-1)

    @staticmethod
    def backward(context, incoming):
        return context.factor * context.saved_tensors[0] * incoming[:, None], None


@pytest.mark.parametrize(
    "truth", [{}, {"reference": lambda x: x.square().sum(-1)}, {"numpy_reference": lambda x: (x * x).sum(-1)}]
)
def test_gradients_are_judged_against_each_kind_of_truth(truth):
    inputs = drawn((3, 9), requires_grad=True)
    assert verdict(lambda x: _Square.apply(x, 2), "mine", inputs, **truth)["status"] == "pass"
    assert verdict(lambda x: _Square.apply(x, 2.01), "mine", inputs, **truth)["evidence"]["property"] == "gradient"


def test_a_lost_gradient_fails():
    result = verdict(lambda x: x.detach().exp(), "exp", drawn((9,), requires_grad=True), reference=torch.exp)
    assert result["status"] == "fail"


def test_an_update_in_place_is_judged_as_a_value():
    options = {"op": "add", "inputs": drawn((9,), (9,)), "reference": lambda a, b: a.add_(b).clone()}
    assert verdict(lambda a, b: a.copy_(b + a).clone(), **options)["status"] == "pass"
    assert verdict(lambda a, b: a + b, **options)["evidence"]["property"] == "mutation"


def test_a_write_between_the_elements_of_an_input_fails():
    def kernel(x):
        x.as_strided((1,), (1,), 1).zero_()
        return x.clone()

    result = verdict(kernel, "clone", lambda make: torch.ones(8)[::2], reference=torch.clone)
    assert result["evidence"]["property"] == "mutation"


def test_a_module_is_copied_and_cast():
    module = torch.nn.Sequential(torch.nn.Linear(19, 7), torch.nn.BatchNorm1d(7))
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    result = verdict(module, "mine", drawn((33, 19)), "bfloat16")
    assert (result["status"], result["max_abs_error"] > 0) == ("pass", True)
    assert all(torch.equal(tensor, before[name]) for name, tensor in module.state_dict().items())


def test_a_module_as_reference_is_cast_like_the_case():
    module = torch.nn.Linear(19, 7)
    assert verdict(module, "linear", drawn((33, 19)), "bfloat16", reference=module)["max_ulp_error"] <= 0.51


def test_a_reference_that_reads_bits_is_not_widened():
    def truncated(x):
        return (x.contiguous().view(torch.int32) & -(2**13)).view(torch.float32)

    assert verdict(truncated, "mine", drawn((9, 8)), reference=truncated)["status"] == "pass"
    assert verdict(torch.clone, "mine", drawn((9, 8)), reference=truncated)["status"] == "fail"


def test_a_factory_has_a_float64_truth_too():
    result = verdict(lambda: torch.linspace(0, 1, 99, dtype=torch.bfloat16), "linspace", lambda make: (), "bfloat16")
    assert (result["status"], result.get("reference"), result["max_abs_error"] > 0) == ("pass", None, True)


def test_a_captured_tensor_is_widened_too():
    weight = torch.ones(9, 4)
    result = verdict(lambda x: x @ weight, "matmul", drawn((3, 9)))
    assert (result["status"], result.get("reference")) == ("pass", None)


@torch.library.custom_op("opboard_tests::twice", mutates_args=())
def _twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda x: torch.from_numpy(x.numpy() * 2), "cannot be its own truth"),
        (lambda x: _twice(x) + 1, "opboard_tests::twice"),
        (lambda x: F.dropout(x), "random"),
        (lambda x: None, "no numbers"),
    ],
)
def test_what_has_no_truth_is_skipped_with_the_reason(fn, reason):
    result = verdict(fn, "mine", drawn((9,)))
    assert (result["status"], reason in result["message"]) == ("skip", True), result


def test_a_compiled_extension_is_not_its_own_truth():
    from pydantic_core import to_json

    assert verdict(lambda x: x + len(to_json(1)), "add", drawn((9,)))["status"] == "skip"


@pytest.mark.parametrize(
    ("fn", "dtype", "reference"),
    [
        (torch.exp, "float32", None),
        (torch.exp, "float64", "numpy"),
        (lambda x: x.softmax(-1), "float64", "numpy"),
        (lambda x: x.cumsum(-1), "int32", "numpy"),
        (lambda x: x.var(-1), "float64", "eager:cpu"),
        (lambda x: x.flip(0), "int32", "eager:cpu"),
        (lambda x: x.nan_to_num(), "float16", None),
        (lambda x: x.view(torch.int32), "float32", "eager:cpu"),
    ],
)
def test_the_result_says_when_eager_is_the_reference(fn, dtype, reference):
    result = verdict(fn, "mine", drawn((3, 9)), dtype)
    assert (result["status"], result.get("reference")) == ("pass", reference)


def test_quantized_outputs_may_lie_a_step_apart_in_few_places():
    def quantized(x, scale=0.05, zero_point=128):
        return torch.quantize_per_tensor(x.float(), scale, zero_point, torch.quint8)

    def status(kernel):
        options = {"dtype": "quint8", "prepare": quantized, "reference": lambda q: quantized(q.dequantize().tanh())}
        return verdict(lambda q: kernel(q.dequantize()), "quantized.tanh", drawn((99,), dtype="float32"), **options)[
            "status"
        ]

    assert status(lambda x: quantized(x.tanh() + 1e-4)) == "pass"
    assert status(lambda x: quantized(x.tanh() + 0.05)) == "fail"
    assert status(lambda x: quantized(x * 0)) == "fail"
    assert status(lambda x: quantized(x.tanh(), zero_point=100)) == "fail"


def test_packed_int4_weights_are_judged_against_their_values():
    def pack(x, codes):
        factors = torch.tensor([0.125, 0.0], dtype=x.dtype).repeat(2, 32, 1)
        return x.contiguous(), torch.ops.aten._convert_weight_to_int4pack_for_cpu(codes, 1), factors, codes

    def status(change):
        return verdict(
            lambda x, packed, factors, codes: torch.ops.aten._weight_int4pack_mm_for_cpu(
                x, change(packed), 32, factors
            ),
            "_weight_int4pack_mm",
            lambda make: (make.tensor(3, 64, dtype="bfloat16"), make.integers(32, 64, high=16, dtype="int32")),
            "int4",
            prepare=pack,
            reference=lambda x, packed, factors, codes: x @ ((codes - 8) * 0.125).to(x.dtype).T,
        )["status"]

    assert (status(lambda packed: packed), status(lambda packed: packed << 4 | packed >> 4)) == ("pass", "fail")


def test_an_answer_from_stale_storage_fails():
    kept = {}

    def cached(x):
        return kept.setdefault(x.data_ptr(), (x, x.clone()))[1].clone()

    options = {"op": "clone", "inputs": lambda make: torch.ones(3), "reference": torch.clone}
    assert verdict(cached, **options)["status"] == "pass"
    assert verdict(cached, steps=[lambda x: x.add_(1)], **options)["evidence"]["draw"] == "step 1"


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"fn": lambda x: x.nope}, "error", "AttributeError"),
        ({"fn": lambda x: x.view(-1), "reference": torch.flatten}, "error", "on the transposed draw"),
        ({"fn": torch.neg, "reference": lambda x: 1 / 0}, "error", "its reference raised ZeroDivisionError"),
        ({"fn": torch.neg, "inputs": lambda make: make.nope}, "error", "drawing its inputs raised"),
        ({"fn": torch.exp, "dtype": "float8_e5m2"}, "unsupported", "not implemented"),
    ],
)
def test_what_raises_is_told_apart(options, status, words):
    result = verdict(**{"op": "mine", "inputs": drawn((4, 4)), **options})
    assert (result["status"], words in result["message"]) == (status, True), result


def test_two_backends_are_compared_directly():
    same = verdict(torch.exp, "exp", drawn((99,)), backend="export:cpu", against="eager:cpu")
    alone = verdict(torch.exp, "exp", drawn((99,)))
    assert (same["status"], same["reference"], same["max_abs_error"]) == ("pass", "eager:cpu", 0)
    assert alone["max_abs_error"] > 0
    assert same["output_digest"] == alone["output_digest"]
    assert same["input_digest"] != alone["input_digest"]
    small = lambda make: torch.full((67,), 1e-6)  # noqa: E731
    assert verdict(torch.expm1, "expm1", small, backend="inductor:cpu", against="eager:cpu")["status"] == "fail"


def test_digests_tell_bits_apart_but_not_layouts():
    def digests(x):
        result = verdict(torch.clone, "clone", lambda make: x)
        return result["input_digest"], result["output_digest"]

    x = torch.tensor([[0.0, math.nan], [1.0, 2.0]])
    assert digests(x) == digests(x.t().contiguous().t())
    assert not set(digests(x)) & set(digests(torch.where(x == 0, -x, x)))


def test_check_gives_the_verdict_in_a_plain_test():
    x = torch.linspace(1e-6, 1e-3, 67)
    state = torch.get_rng_state(), np.random.get_state()[1]
    assert check(torch.expm1, x)["accuracy"] == "elementary"
    with pytest.raises(AssertionError, match=r"fail on eager:cpu: output at \[\d+\]: expected"):
        check(lambda x: x.exp() - 1, x, reference=torch.expm1)
    with pytest.raises(AssertionError, match="skip"):
        check(lambda x: torch.from_numpy(x.numpy()), x)
    assert torch.equal(state[0], torch.get_rng_state())
    assert (state[1] == np.random.get_state()[1]).all()
