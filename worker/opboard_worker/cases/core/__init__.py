"""The `core` suite: checks taken from five families of operator tests."""

from opboard_worker.cases.core import concatenation, numpy_targets, python_operators, quantized, static_kernels

__all__ = ["concatenation", "numpy_targets", "python_operators", "quantized", "static_kernels"]
