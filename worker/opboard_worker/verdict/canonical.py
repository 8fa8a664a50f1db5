"""Outputs that are not unique, such as eigenvectors, are judged by the properties that define them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opboard_worker.tensors import widest


def _eigh(values: Tensor, vectors: Tensor) -> dict[str, Tensor]:
    product = vectors * values.unsqueeze(-2) @ vectors.mH
    return {"eigenvalues": values, "V·diag(w)·Vᴴ": product, "Vᴴ·V": vectors.mH @ vectors}


def _eigvals(values: Tensor) -> dict[str, Tensor]:
    """In any order."""
    return {"real parts, sorted": values.real.sort().values, "imaginary parts, sorted": values.imag.sort().values}


def _eig(values: Tensor, vectors: Tensor) -> dict[str, Tensor]:
    product = torch.linalg.solve_ex(vectors, vectors * values.unsqueeze(-2), left=False).result
    return {**_eigvals(values), "V·diag(w)·V⁻¹": product, "lengths of V's columns": vectors.norm(dim=-2)}


def _svd(left: Tensor, values: Tensor, right: Tensor) -> dict[str, Tensor]:
    rank = values.shape[-1]
    product = left[..., :rank] * values.unsqueeze(-2) @ right[..., :rank, :]
    return {"singular values": values, "U·diag(S)·Vᴴ": product, "Uᴴ·U": left.mH @ left, "Vᴴ·V": right @ right.mH}


def _qr(q: Tensor, r: Tensor) -> dict[str, Tensor]:
    products = {"Q·R": q @ r, "Qᴴ·Q": q.mH @ q} if q.ndim > 1 else {}
    return {**products, "Rᴴ·R": r.mH @ r, "R below its diagonal": r.tril(-1)}


def _lu(permutation: Tensor, lower: Tensor, upper: Tensor) -> dict[str, Tensor]:
    product = permutation @ lower @ upper if permutation.ndim > 1 else lower @ upper
    return {"P·L·U": product, "L's diagonal and above": lower.triu(), "U below its diagonal": upper.tril(-1)}


def _lu_factor(packed: Tensor, pivots: Tensor, *info: Tensor) -> dict[str, Tensor]:
    return _lu(*torch.lu_unpack(packed, pivots))


# By operator: how many outputs it has, and their defining properties.
_FORMS: dict[str, tuple[int, Callable[..., dict[str, Tensor]]]] = {
    "linalg.eigh": (2, _eigh),
    "linalg.eigvals": (1, _eigvals),
    "linalg.eig": (2, _eig),
    "linalg.svd": (3, _svd),
    "svd": (3, lambda left, values, right: _svd(left, values, right.mH)),
    "linalg.qr": (2, _qr),
    "qr": (2, _qr),
    "linalg.lu": (3, _lu),
    "linalg.lu_factor": (2, _lu_factor),
    "linalg.lu_factor_ex": (3, _lu_factor),
    "lu": (2, _lu_factor),
}
_FORMS |= {op.removeprefix("linalg."): form for op, form in _FORMS.items() if op.removeprefix("linalg.") not in _FORMS}

# The gradient through such an output depends on which of the right answers was given.
WITHOUT_GRADIENT = frozenset(op for op in _FORMS if "lu" not in op)


def factorisation_of(returned: Any) -> str | None:
    """The type of torch's own result names the operator better than a case does: there are two called `svd`."""
    op = type(returned).__name__.replace("linalg_", "linalg.")
    return op if type(returned).__module__ == "torch.return_types" and op in _FORMS else None


def canonical_outputs(op: str, outputs: dict[str, Any]) -> dict[str, Any]:
    count, form = _FORMS.get(op, (None, None))
    tensors = [output.detach().cpu() for output in outputs.values() if isinstance(output, Tensor)] if form else []
    if form is None or not count == len(outputs) == len(tensors):
        return outputs
    try:
        properties = form(*(tensor.to(widest(tensor.dtype)) for tensor in tensors))
    except (RuntimeError, IndexError):
        return outputs  # the case does something else under this operator's name
    real = tensors[0].real.dtype
    return {name: value.to(real.to_complex() if value.is_complex() else real) for name, value in properties.items()}
