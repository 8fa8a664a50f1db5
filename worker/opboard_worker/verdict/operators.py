"""What is known about operators, by their short names. An operator that is not listed is conditioned."""

from opboard.models import AccuracyClass

LOOSENESS: tuple[AccuracyClass, ...] = ("exact", "correctly_rounded", "elementary", "conditioned")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def short_name(op: str) -> str:
    """`linalg.det`, `__add__` and `mul_` as `det`, `add` and `mul`."""
    return op.rpartition(".")[2].strip("_").removeprefix("linalg_").removeprefix("special_").removeprefix("fft_")


# Their output must be a view of their input.
VIEWS = _names("""
    adjoint alias as_strided broadcast_to chunk detach diagonal dsplit expand expand_as H hsplit imag mH moveaxis
    movedim mT narrow permute real select slice split split_with_sizes squeeze swapaxes swapdims T t tensor_split
    transpose unbind unflatten unsqueeze view view_as view_as_complex view_as_real vsplit
""")

# They only place values, so each keeps every bit.
MOVES = VIEWS | _names("""
    alias_copy as_strided_copy as_strided_scatter as_tensor atleast_1d atleast_2d atleast_3d block_diag
    broadcast_tensors cartesian_prod cat channel_shuffle clone column_stack combinations complex concat concatenate
    conj conj_physical contiguous copy cpu cuda diag diag_embed diagflat diagonal_copy diagonal_scatter dstack
    embedding empty empty_like expand_copy eye fftshift fill flatten flip fliplr flipud full full_like gather get
    getitem hstack ifftshift index_copy index_fill index_put index_select item masked_fill masked_scatter
    masked_select meshgrid narrow_copy new_empty new_full new_ones new_zeros ones ones_like pad permute_copy
    pixel_shuffle pixel_unshuffle positive put ravel repeat repeat_interleave requires_grad reshape reshape_as
    resolve_conj resolve_neg roll rot90 row_stack scalar_tensor scatter select_scatter setitem slice_scatter
    split_with_sizes_copy squeeze_copy stack sym_size t_copy take take_along_dim tensor tile transpose_copy tril
    triu unbind_copy unfold unfold_copy unsafe_chunk unsafe_split unsqueeze_copy view_copy vstack where zero zeros
    zeros_like
""")

# Exact, but free to return either zero where 0.0 and -0.0 tie.
SELECTIONS = _names("""
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d amax amin aminmax clamp clamp_max clamp_min clip
    cummax cummin fmax fmin frac hardshrink hardtanh heaviside kthvalue max max_pool1d max_pool2d
    max_pool2d_with_indices max_pool3d maximum median min minimum mode msort nanmedian relu relu6 sgn sign sort
    threshold topk unique unique_consecutive
""")

EXACT = (
    MOVES
    | SELECTIONS
    | _names("""
    abs absolute all and any argmax argmin argsort argwhere bitwise_and bitwise_not bitwise_or bitwise_xor bucketize
    ceil copysign count_nonzero eq equal fix floor fmod frexp ge greater greater_equal gt isfinite isin isinf isnan
    isneginf isposinf isreal le less less_equal logical_and logical_not logical_or logical_xor lt nan_to_num ne neg
    negative nextafter nonzero nonzero_static not_equal or round searchsorted signbit trunc xor
""")
)

CASTS = _names("""
    bfloat16 bool byte cdouble cfloat chalf char double float half int long short to to_copy type type_as
""")
SUMS_OF_TWO = _names("add radd rsub sub subtract")
CORRECTLY_ROUNDED = CASTS | SUMS_OF_TWO | _names("div divide mul multiply remainder rmod rmul square true_divide")

ELEMENTARY = _names("""
    acos acosh arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh atan atan2 atanh cos cosh deg2rad elu
    erf erfc erfinv exp exp2 expit expm1 floor_divide floordiv hypot ldexp leaky_relu log log10 log1p log2 pow
    rad2deg reciprocal rsqrt selu sigmoid sin sinh softsign sqrt tan tanh
""")

# IEEE 754 and Python disagree on the sign of their zeros.
UNSIGNED_ZERO = SELECTIONS | _names("floor_divide floordiv remainder rmod")

# Stable as a whole, not element by element, and with errors that grow with the matrix.
FACTORISATIONS = _names("""
    cholesky cholesky_ex cholesky_inverse cholesky_solve cond det eig eigh eigvals eigvalsh geqrf householder_product
    inv inv_ex inverse ldl_factor ldl_factor_ex ldl_solve logdet lstsq lu lu_factor lu_factor_ex lu_solve matrix_exp
    matrix_norm matrix_power matrix_rank ormqr pinv pinverse qr slogdet solve solve_ex solve_triangular svd svdvals
    tensorinv tensorsolve triangular_solve
""")

# They compute positions in floating point, whose error grows with the size of the image.
RESAMPLING = _names("""
    affine_grid grid_sample grid_sampler grid_sampler_2d grid_sampler_3d interpolate upsample upsample_bilinear
    upsample_bilinear2d_aa upsample_nearest
""")

_POLYNOMIALS = _names("hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p") | {
    f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"
}

# Their operands must be of ordinary size. Long products and recurrences leave the dtype's range on the way, a value
# loses its digits beside a bin's edge, and series take time in proportion to a negative argument.
MODERATE_ONLY = (
    FACTORISATIONS
    | _POLYNOMIALS
    | _names("""
    cumprod histc histogram histogramdd index_reduce polygamma prod scatter_reduce vander zeta
""")
)

TRANSFORMS = _names("""
    fft fft2 fftn hfft hfft2 hfftn ifft ifft2 ifftn ihfft ihfft2 ihfftn irfft irfft2 irfftn istft rfft rfft2 rfftn stft
""")

# What NaN or infinity does in them is not defined: it meets weights that may or may not be exactly zero.
FINITE_ONLY = FACTORISATIONS | RESAMPLING | TRANSFORMS

# A kernel may multiply a weight with the zeros that it pads with, or leave those terms out.
PADDING = _names("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution")

# Which of several equal elements their indices name is open. The value is the position of `dim` among the arguments.
ANY_TIED_INDEX = {
    **dict.fromkeys(("argsort", "cummax", "cummin", "median", "mode", "nanmedian", "sort"), 1),
    **dict.fromkeys(("kthvalue", "topk"), 2),
}


def accuracy_class(op: str) -> AccuracyClass:
    name = short_name(op)
    if name in EXACT:
        return "exact"
    return "correctly_rounded" if name in CORRECTLY_ROUNDED else "elementary" if name in ELEMENTARY else "conditioned"
