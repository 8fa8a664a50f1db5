"""The operators that test names hold, by torch's names, and other spellings of them."""

TORCH = """
    __getitem__ __radd__ __rand__ __rdiv__ __rmatmul__ __rmod__ __rmul__ __ror__ __rpow__ __rsub__ __rxor__
    _batch_norm_with_update _chunk_cat _native_batch_norm_legit _segment_reduce _softmax_backward_data
    _unsafe_masked_index _unsafe_masked_index_put_accumulate _upsample_bilinear2d_aa abs acos acosh add addbmm addcdiv
    addcmul addmm addmv addr alias_copy all allclose amax amin aminmax angle any arange argmax argmin argsort argwhere
    as_strided as_strided_copy as_strided_scatter asin asinh atan atan2 atanh atleast_1d atleast_2d atleast_3d baddbmm
    bernoulli bincount bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor
    block_diag bmm broadcast_shapes broadcast_tensors broadcast_to bucketize cartesian_prod cat cauchy cdist ceil
    cholesky cholesky_inverse cholesky_solve chunk clamp clamp_max clamp_min clone column_stack combinations complex
    conj conj_physical constant_pad_nd contiguous copysign corrcoef cos cosh count_nonzero cov cross cummax cummin
    cumprod cumsum cumulative_trapezoid deg2rad diag diag_embed diagflat diagonal diagonal_copy diagonal_scatter diff
    digamma dist div dot dsplit dstack einsum empty empty_like empty_permuted empty_strided eq equal erf erfc erfinv
    exp exp2 expand expand_as expand_copy expm1 exponential eye fill flatten flip fliplr flipud float_power floor
    floor_divide fmax fmin fmod frac frexp full full_like gather gcd ge geometric geqrf gradient grid_sampler_2d
    grid_sampler_3d gt H hash_tensor heaviside histc histogram histogramdd hsplit hstack hypot i0 igamma igammac imag
    index_add index_copy index_fill index_put index_reduce index_select inner isclose isfinite isin isinf isnan
    isneginf isposinf isreal istft item kron kthvalue lcm ldexp le lerp lgamma linspace log log10 log1p log2
    log_normal log_softmax logaddexp logaddexp2 logcumsumexp logdet logical_and logical_not logical_or logical_xor
    logit logspace logsumexp lt lu lu_solve lu_unpack masked_fill masked_scatter masked_select matmul matrix_exp max
    max_pool2d_with_indices_backward maximum mean median meshgrid mH min minimum mm mode movedim msort mT mul
    multinomial mv mvlgamma nan_to_num nanmean nanmedian nanquantile nansum narrow narrow_copy native_batch_norm
    native_dropout_backward native_group_norm native_layer_norm ne neg new_empty new_empty_strided new_full new_ones
    new_zeros nextafter nonzero nonzero_static norm normal ones ones_like ormqr outer pca_lowrank permute permute_copy
    pinverse polar polygamma positive pow prod put qr quantile rad2deg rand_like randint randint_like randn randn_like
    ravel real reciprocal remainder renorm repeat repeat_interleave reshape reshape_as resize_ resize_as_ resolve_conj
    resolve_neg roll rot90 round rsqrt rsub scalar_tensor scatter scatter_add scatter_reduce searchsorted select
    select_scatter sgn sigmoid sign signbit sin sinc sinh slice slice_scatter softmax sort split split_with_sizes
    split_with_sizes_copy sqrt square squeeze squeeze_copy stack std std_mean stft sub sum sum_to_size svd svd_lowrank
    t T t_copy take take_along_dim tan tanh tensor_split tensordot tile to to_sparse topk trace transpose
    transpose_copy trapezoid trapz triangular_solve tril tril_indices triu triu_indices true_divide trunc unbind
    unbind_copy unflatten unfold unfold_copy uniform unique unique_consecutive unravel_index unsafe_chunk unsafe_split
    unsqueeze unsqueeze_copy var var_mean vdot view view_as view_as_complex view_as_real view_copy vsplit vstack where
    xlogy zero_ zeros zeros_like _scaled_mm _safe_softmax copy_ dequantize quantize_per_tensor quantize_per_channel
    rand randperm
"""

# Without `nn.functional.`, unless torch has another operator of that name.
FUNCTIONAL = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d
    adaptive_max_pool3d affine_grid alpha_dropout avg_pool1d avg_pool2d avg_pool3d batch_norm bilinear
    binary_cross_entropy binary_cross_entropy_with_logits celu channel_shuffle conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d cosine_embedding_loss cosine_similarity cross_entropy ctc_loss dropout dropout2d
    dropout3d elu embedding embedding_bag feature_alpha_dropout fold fractional_max_pool2d fractional_max_pool3d
    gaussian_nll_loss gelu glu grid_sample group_norm gumbel_softmax hardshrink hardsigmoid hardswish hardtanh
    hinge_embedding_loss huber_loss instance_norm interpolate kl_div l1_loss layer_norm leaky_relu linear
    linear_cross_entropy local_response_norm logsigmoid lp_pool1d lp_pool2d margin_ranking_loss max_pool1d max_pool2d
    max_pool3d max_unpool1d max_unpool2d max_unpool3d mish mse_loss multi_head_attention_forward multi_margin_loss
    multilabel_margin_loss multilabel_soft_margin_loss nll_loss normalize one_hot pad pairwise_distance pdist
    pixel_shuffle pixel_unshuffle poisson_nll_loss prelu relu relu6 rms_norm rrelu scaled_dot_product_attention selu
    silu smooth_l1_loss soft_margin_loss softmin softplus softshrink softsign tanhshrink threshold triplet_margin_loss
    triplet_margin_with_distance_loss unfold upsample_bilinear upsample_nearest
"""

NAMESPACES = {
    "fft": """
        fft fft2 fftn fftshift hfft hfft2 hfftn ifft ifft2 ifftn ifftshift ihfft ihfft2 ihfftn irfft irfft2 irfftn
        rfft rfft2 rfftn
    """,
    "linalg": """
        cholesky cholesky_ex cond cross det diagonal eig eigh eigvals eigvalsh householder_product inv inv_ex
        ldl_factor ldl_factor_ex ldl_solve lstsq lu lu_factor lu_factor_ex lu_solve matrix_norm matrix_power
        matrix_rank multi_dot norm pinv qr slogdet solve solve_ex solve_triangular svd svdvals tensorinv tensorsolve
        vander vecdot vector_norm
    """,
    "masked": """
        amax amin argmax argmin cumprod cumsum log_softmax logaddexp logsumexp mean median norm normalize prod softmax
        softmin std sum var
    """,
    "signal.windows": """
        bartlett blackman cosine exponential gaussian general_cosine general_hamming hamming hann kaiser nuttall
    """,
    "sparse": """
        mm sampled_addmm
    """,
    "special": """
        airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 chebyshev_polynomial_t chebyshev_polynomial_u
        chebyshev_polynomial_v chebyshev_polynomial_w entr erfcx hermite_polynomial_h hermite_polynomial_he i0e i1 i1e
        laguerre_polynomial_l legendre_polynomial_p log_ndtr modified_bessel_i0 modified_bessel_i1 modified_bessel_k0
        modified_bessel_k1 ndtr ndtri polygamma scaled_modified_bessel_k0 scaled_modified_bessel_k1
        shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v
        shifted_chebyshev_polynomial_w spherical_bessel_j0 xlog1py zeta
    """,
}

# Kernels that backends test and torch has no single operator for.
OTHERS = """
    avg_pool axpy cast depthwise_conv2d fc flash_attention fma geglu gemm gemv gru lstm max_pool paged_attention
    pool2d pool3d quantize reverse rope scale swiglu
"""

# A name such as `TestConv` or `test_reduce[sum]` holds a family, so any operator beside it is the better guess.
FAMILIES = "attention conv convolution fft norm pool pooling reduce"

# Also everyday words: these count at the start of a name, or just before its device or dtype.
EVERYDAY = """
    angle axpy cast cat chunk clip clone concat cond corrcoef cov cross det diag diagonal diff dist dot embedding eq
    expand fc fill flip fold ge greater gt inner inv inverse le less linear log lt lu max maximum mean median min
    minimum mm mode mv narrow ne nonzero normalize outer pad polar power prod qr quantize repeat resize reverse roll
    round scale select sign slice solve split square stack std sub take threshold tile trace unique var view where
"""

# Mostly used as everyday words: these count only when they stand alone, or just before the device or dtype.
COMMONPLACE = """
    adjoint all allclose any bartlett blackman cauchy complex contiguous copy cosine empty equal exponential eye full
    gaussian geometric getitem gradient hamming hann i1 item kaiser normal not_equal ones positive psi put rand
    randn real uniform zero zeros
"""

# Too short to trust anywhere but in torch's own `…_OP_DEVICE_DTYPE`.
TERSE = "h mh mt t to"

SPELLINGS = {
    "abs": "absolute",
    "acos": "arccos",
    "acosh": "arccosh",
    "add": "elementwise_add",
    "all": "reduce_all",
    "any": "reduce_any",
    "asin": "arcsin",
    "asinh": "arcsinh",
    "atan": "arctan",
    "atan2": "arctan2",
    "atanh": "arctanh",
    "batch_norm": "batch_norm1d batch_norm2d batch_norm3d batch_normalization",
    "bmm": "batch_matmul",
    "cat": "concat concatenate",
    "clamp": "clip",
    "conv_transpose1d": "conv1d_transpose",
    "conv_transpose2d": "conv2d_transpose",
    "conv_transpose3d": "conv3d_transpose",
    "cross_entropy": "cross_entropy_loss",
    "digamma": "psi",
    "div": "divide elementwise_div",
    "flash_attention": "flash_attn",
    "ge": "greater_equal",
    "gt": "greater greater_than",
    "igamma": "gammainc",
    "igammac": "gammaincc",
    "instance_norm": "instance_normalization",
    "layer_norm": "layer_normalization",
    "le": "less_equal",
    "lgamma": "gammaln",
    "linalg.householder_product": "orgqr",
    "linalg.inv": "inverse",
    "local_response_norm": "lrn",
    "lt": "less less_than",
    "mH": "adjoint",
    "max": "max_binary max_reduction reduce_max",
    "maximum": "elementwise_max",
    "mean": "reduce_mean",
    "min": "min_binary min_reduction reduce_min",
    "minimum": "elementwise_min",
    "movedim": "moveaxis",
    "mul": "elementwise_mul multiply",
    "mvlgamma": "multigammaln",
    "ne": "not_equal",
    "norm": "norm_fro norm_inf norm_nuc",
    "normal": "normal_in_place normal_number_mean",
    "outer": "ger",
    "pow": "elementwise_pow power",
    "prod": "reduce_prod",
    "rope": "rotary_embedding",
    "round": "round_decimals",
    "scaled_dot_product_attention": "sdpa",
    "sigmoid": "expit",
    "silu": "swish",
    "split": "split_list_args",
    "std": "std_unbiased",
    "sub": "elementwise_sub subtract",
    "sum": "reduce_sum",
    "transpose": "swapaxes swapdims",
    "unsqueeze": "expand_dims",
    "var": "var_unbiased",
    "vstack": "row_stack",
}
