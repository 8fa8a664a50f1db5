import pytest
from hypothesis import given
from hypothesis import strategies as st

from opboard.errors import BadInput
from opboard.importers.naming import compile_pattern, place
from opboard.importers.outcomes import PASSED
from opboard.importers.placing import Placer
from opboard.models import RESULT

NAMES = """
test_ops.TestCommonCUDA | test_compare_cpu_add_cuda_float32 | add float32 cuda
test_ops.TestMathBitsCPU | test_neg_view_mul_cpu_float64 | mul float64 cpu
test_ops.TestCommonCPU | test_non_standard_bool_values_sum_cpu_bool | sum bool cpu
test_ops.TestCommonCPU | test_out_linalg_vector_norm_cpu_complex64 | linalg.vector_norm complex64 cpu
test_ops.TestCommonCPU | test_python_ref__refs_special_ndtr_cpu_float16 | special.ndtr float16 cpu
test_ops.TestCommonCPU | test_out_nn_functional_unfold_cpu_float32 | nn.functional.unfold float32 cpu
test_ops.TestCommonCPU | test_out_unfold_cpu_float32 | unfold float32 cpu
test_ops.TestCommonCPU | test_out_scatter_reduce_sum_cpu_float32 | scatter_reduce float32 cpu
test_ops.TestCommonCPU | test_out_float_power_cpu_int8 | float_power int8 cpu
test_ops.TestCommonCPU | test_dtypes_t_cpu | t - cpu
TestTorchDeviceTypeCPU | test_cat_empty_cpu_float8_e4m3fn | cat float8_e4m3fn cpu
TestCastCPU | test_copy_cpu_float16_float32 | cast float16 cpu
test_activation_op.SigmoidBf16Case | test_check_output | sigmoid bfloat16 -
test_elementwise_add_op.TestFP16ElementwiseAddOp | test_check_grad | add float16 -
test_conv2d_transpose_op.TestWithStride | test_check_output | conv_transpose2d - -
test_reduce_op.TestReduceSumOpFp64 | test_check_output | sum float64 -
test_nn.TestSoftmax | test_log_softmax_large | log_softmax - -
test_nn.TestConv | test_conv3d_half | conv3d float16 -
test_matmul | test_bmm_shapes[int32] | bmm int32 -
test_conv2d | test_with_relu | conv2d - -
test_ops | test_conv2d[relu-fp16-npu] | conv2d float16 npu
test_ops | test_reduce[sum-bf16] | sum bfloat16 -
test_ops | test_max_error[exp-torch.float64] | exp float64 -
test_ops | test_op[linalg.norm-cuda:0-f32] | linalg.norm float32 cuda
test_ops | test_accuracy_mean[float16] | mean float16 -
test_ops | test_exp_2 | exp - -
test_ops | test_exp2 | exp2 - -
test_ops | test_gelu_double_backward | gelu - -
test_ops | test_cumsum_long | cumsum - -
test_ops | test_matmul_float8 | matmul - -
test_ops | test_cuda_matches_cpu | - - cuda
test_mlir | test_lowering[linalg.matmul-tensor<4x8xf32>] | matmul float32 -
test_mlir | test_lowering[linalg.matmul-tensor<?xbf16>] | matmul bfloat16 -
test_mlir | test_lowering[linalg.matmul-i1] | matmul - -
MLIR.Conversion | softmax_2x3xf16.mlir | softmax float16 -
test_io | test_saves_all_files_to_an_empty_folder | - - -
MatmulTest | Transpose | matmul - -
LeakyReLUTest | UInt8Input | leaky_relu uint8 -
Conv2DTest | FloatPadding | conv2d float32 -
 | Cumsum<float>/512 | cumsum float32 -
 | BM_LayerNorm<at::BFloat16>/8/1024 | layer_norm bfloat16 -
 | BM_abs<std::complex<double>>/64 | abs complex128 -
 | BM_Sort<unsigned char>/64 | sort uint8 -
 | BM_Gather<int64_t>/64 | gather int64 -
 | BM_MyKernel2048<__half>/64 | MyKernel2048 float16 -
 | //kernels/cuda:rms_norm_test | rms_norm - cuda
"""


@pytest.mark.parametrize("line", NAMES.strip("\n").splitlines())
def test_names(line):
    group, name, expected = map(str.strip, line.split("|"))
    assert place(group, name) == tuple("unknown" if word == "-" else word for word in expected.split())


def test_a_type_parameter_outranks_the_name():
    assert place("CastTest/1", "ToFloat32", "long")[1] == "int64"


def test_torchs_own_operator_tests():
    from torch.testing._internal.common_methods_invocations import op_db

    def board_name(op):
        return op.name if op.name == "nn.functional.unfold" else op.name.removeprefix("nn.functional.")

    for template in ("test_variant_consistency_eager", "test_conj_view", "test_non_contig_expand"):
        names = {f"{template}_{op.formatted_name}_cpu_float16": board_name(op) for op in op_db}
        wrong = [name for name, op in names.items() if place("TestCommonCPU", name) != (op, "float16", "cpu")]
        assert len(wrong) < 0.05 * len(names), wrong


def test_a_pattern_says_what_it_knows_and_the_rest_is_found():
    patterns = [compile_pattern(r"^k(?P<op>[A-Za-z]+)_on_(?P<device>\w+?)_"), compile_pattern(r"@(?P<backend>.+)")]
    names = ("kLayerNorm_on_DSP_fp16", "kWarp_on_DSP_", "test_add@lite:arm", "test_mul_cpu")
    found = Placer(engine="rt", patterns=patterns).results([("Suite", name, "", "", PASSED) for name in names])
    assert {backend: [(each["op"], each["dtype"]) for each in results] for backend, results in found.items()} == {
        "rt:dsp": [("layer_norm", "float16"), ("Warp", "unknown")],
        "lite:arm": [("add", "unknown")],
        "rt:cpu": [("mul", "unknown")],
    }


@pytest.mark.parametrize("pattern", ["(", "no groups", "(?P<operator>.*)"])
def test_a_useless_pattern_is_refused(pattern):
    with pytest.raises(BadInput, match="the pattern"):
        compile_pattern(pattern)


@given(st.text(), st.text() | st.text("_-[]<>/.0aT \n", max_size=30) | st.text(min_size=2).map(lambda text: text * 600))
def test_any_name_gives_a_valid_result(group, name):
    [[result]] = Placer().results([(group, name, name, group, PASSED)]).values()
    assert RESULT.validate_python(result) == result
