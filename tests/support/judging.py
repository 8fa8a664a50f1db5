"""The verdict on one case, in this process."""

import warnings

from opboard_worker.backends.registry import open_backend
from opboard_worker.cases.definition import case, collecting
from opboard_worker.verdict.judge import judge


def drawn(*shapes, **options):
    return lambda make: [make.tensor(shape, **options) for shape in shapes]


def defined(fn, op, inputs, dtype="float32", **options):
    with collecting() as cases:
        case(op=op, dtypes=[dtype], inputs=inputs, **{"name": "case", **options})(fn)
    return cases[0]


def verdict(fn, op, inputs, dtype="float32", backend="eager:cpu", against=None, **options):
    with warnings.catch_warnings(action="ignore"):
        rival = against and open_backend(against)
        return judge(defined(fn, op, inputs, dtype, **options), open_backend(backend), rival).result


def pair_verdict(pair, kernel, name="case"):
    """Told only the operator, the dtype, the shapes and the reference."""
    return verdict(kernel, pair.op, drawn(*pair.shapes), pair.dtype, reference=pair.reference, name=name)


def report_verdict(report):
    dtype, backend = report.inputs()[0].dtype, f"{report.engine}:cpu"
    return verdict(report.fn, report.op, lambda make: report.inputs(), dtype, backend, numpy_reference=report.truth)
