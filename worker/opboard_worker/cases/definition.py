"""The `@case` decorator."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast, get_args

from opboard.dtypes import canonical_dtype
from opboard.errors import BadInput
from opboard.models import AccuracyClass, Result, Status, clip

if TYPE_CHECKING:
    from opboard_worker.inputs.make import Make

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


class CaseKey(NamedTuple):
    op: str
    dtype: str
    name: str

    def __str__(self) -> str:
        return f"{self.op} {self.dtype} {self.name}"

    def result(self, status: Status, message: str = "") -> Result:
        result: Result = {"op": self.op, "dtype": self.dtype, "case": self.name, "status": status}
        return {**result, "message": clip(message)} if message else result

    def seed(self) -> int:
        return int.from_bytes(hashlib.blake2b("\0".join(self).encode(), digest_size=8).digest())


@dataclass(frozen=True)
class Case:
    """One operator call in one dtype. `case` describes the fields."""

    key: CaseKey
    fn: Function
    inputs: Callable[["Make"], Any]
    reference: Function | None = None
    numpy_reference: Function | None = None
    accuracy: AccuracyClass | None = None
    outputs: Sequence[int | str] | None = None
    bookkeeping: Sequence[int] = ()
    prepare: Function | None = None
    steps: Sequence[Function] = ()
    profiles: Sequence[str] | None = None
    skip: str | None = None
    gradients_only: bool = False
    only_torch: bool = False  # known to call nothing but torch's own operators

    @property
    def is_own_truth(self) -> bool:
        return self.reference is None and self.numpy_reference is None


_collectors: list[list[Case]] = []


@contextmanager
def collecting() -> Iterator[list[Case]]:
    """The cases that are defined inside the block."""
    _collectors.append([])
    try:
        yield _collectors[-1]
    finally:
        _collectors.pop()


def case(
    *,
    op: str,
    inputs: Callable[["Make"], Any],
    dtypes: Iterable[object] = ("float32",),
    name: str | None = None,
    reference: Function | None = None,
    numpy_reference: Function | None = None,
    accuracy: str | None = None,
    outputs: int | str | Sequence[int | str] | None = None,
    bookkeeping: Sequence[int] = (),
    prepare: Function | None = None,
    steps: Sequence[Function] | None = None,
    profiles: Sequence[str] | None = None,
    skip: str | None = None,
) -> Callable[[F], F]:
    """Register a callable as one case in each of `dtypes`.

    op: torch's name for the operator.
    inputs: takes a `Make`, and returns the arguments.
    reference, numpy_reference: the truth, from float64 tensors or arrays. Default: the callable itself, widened.
    accuracy: overrides the operator's class.
    outputs: the positions or keys of the outputs to judge. Default: all.
    bookkeeping: the positions of outputs that need only equal eager's, in the same dtype on the same device.
    prepare: takes each draw's arguments and returns them packed, for the callable and its reference alike.
    steps: each takes the arguments, and changes them or returns new ones, before a further call.
    profiles: the input profiles to draw beside the ordinary one. Default: all that suit the operator.
    skip: the reason not to run it.
    """
    if reference is not None and numpy_reference is not None:
        raise BadInput("give reference= or numpy_reference=, not both")
    if not callable(inputs):
        raise BadInput("inputs= must be a function, such as `lambda make: (make.tensor(3, 4),)`")
    names = [canonical_dtype(str(dtype)) for dtype in ([dtypes] if isinstance(dtypes, str) else dtypes)]
    if not names:
        raise BadInput("dtypes= is empty")
    accuracy_class = _accuracy_class(accuracy)

    def register(fn: F) -> F:
        case_name = name or getattr(fn, "__name__", type(fn).__name__)
        for dtype in names if _collectors else ():
            _collectors[-1].append(
                Case(
                    CaseKey(operator_name(op), dtype, case_name),
                    fn,
                    inputs,
                    reference=reference,
                    numpy_reference=numpy_reference,
                    accuracy=accuracy_class,
                    outputs=[outputs] if isinstance(outputs, int | str) else outputs,
                    bookkeeping=bookkeeping,
                    prepare=prepare,
                    steps=list(steps or ()),
                    profiles=profiles,
                    skip=skip,
                )
            )
        return fn

    return register


def operator_name(op: str) -> str:
    """Without `torch.` and `nn.functional.`, except where `Tensor` has another operator of that name."""
    op = op.removeprefix("torch.").removeprefix("ops.aten.").removeprefix("ops.").removesuffix(".default")
    return op if op == "nn.functional.unfold" else op.removeprefix("nn.functional.")


def _accuracy_class(name: str | None) -> AccuracyClass | None:
    spelled = name and name.lower().replace(" ", "_").replace("-", "_")
    if spelled is not None and spelled not in get_args(AccuracyClass):
        raise BadInput(f"accuracy={name!r} is none of {', '.join(get_args(AccuracyClass))}")
    return cast(AccuracyClass | None, spelled)
