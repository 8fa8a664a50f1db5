"""What a case should answer."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from opboard.measures import FORMATS, Format
from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call, widen
from opboard_worker.inputs.draws import Draw
from opboard_worker.inputs.make import torch_dtype
from opboard_worker.tensors import Array, format_of, to_array
from opboard_worker.trees import map_leaves
from opboard_worker.verdict import operators
from opboard_worker.verdict.canonical import WITHOUT_GRADIENT
from opboard_worker.verdict.differences import finite_differences
from opboard_worker.verdict.nature import Nature
from opboard_worker.verdict.nudging import Nudge
from opboard_worker.verdict.observation import Observation, gradient_name, observe
from opboard_worker.verdict.trace import Trace, tracing
from opboard_worker.verdict.widening import Widening

EAGER_CPU = "eager:cpu"


class NoReference(Exception):
    """There is nothing to judge the case by. The message says why."""


class ReferenceRaised(Exception):
    """Neither the truth nor its stand-in could be computed. `__cause__` is the reason."""


@dataclass
class Expectation:
    draw: Draw
    truth: Observation
    model: Observation | None  # the definition on eager CPU in the case's dtype: it decides all but the values
    alternatives: list[Observation] = field(default_factory=list)  # truths with rounded Python scalars
    uncertainty: dict[str, Array] = field(default_factory=dict)  # of the truth itself, by value
    tied_indices: list[tuple[torch.Tensor, torch.Tensor, int]] = field(default_factory=list)
    unnudged: dict[str, Any] = field(default_factory=dict)  # values that nudged truths are to be compared with
    nudged: dict[float, list[Observation | None]] = field(default_factory=dict)


class Oracle:
    """Learns about a case from its ordinary draw, then answers for any draw."""

    def __init__(self, case: Case, ordinary: Draw) -> None:
        self.case = case
        self._ordinary = ordinary
        formats = [format_of(tensor.dtype) for tensor in (*ordinary.call.tensors, *ordinary.call.weights)]
        self.input_format: Format = max(filter(None, formats), default=FORMATS["float32"])
        self.mixes_float64 = FORMATS["float64"] in formats and self.input_format != FORMATS["float64"]
        self.trace = Trace()
        self.has_truth = True
        self._was_independent = False
        self.first = self._learn(ordinary)
        self.nature = Nature(
            case, ordinary.call, self.trace, self.first.truth, self._forward if self.has_truth else None
        )

    @property
    def reference(self) -> str | None:
        """What the values are judged against, unless it is the case's own function in a wider type."""
        if not self.case.is_own_truth:
            return "given" if self.case.reference else "numpy"
        if self.has_truth and not self._is_as_wide_as_its_truth():
            return None
        return "numpy" if self.has_truth and self._was_independent and not self.trace.chained else EAGER_CPU

    def _is_as_wide_as_its_truth(self) -> bool:
        model, truth = self.first.model, self.first.truth
        return model is not None and all(
            getattr(value, "dtype", None) == getattr(truth.values.get(name), "dtype", None)
            for name, value in model.values.items()
        )

    def judges_gradients(self, draw: Draw) -> bool:
        return draw.judges_gradients and draw.call.needs_gradients and self.case.key.op not in WITHOUT_GRADIENT

    def expect(self, draw: Draw) -> Expectation:
        """Raises what the definition raises: the draw then lies outside its domain."""
        if draw is self._ordinary:
            return self._completed(self.first)
        model = None
        if self.first.model:
            try:
                model = self._model(draw)
            except Exception:
                if self.case.is_own_truth or not self.has_truth:
                    raise
        if not self.has_truth:
            assert model
            return Expectation(draw, model, model)
        return self._completed(self._with_truth(draw, model))

    def nudged(self, expectation: Expectation, size: float, rounds: int) -> list[Observation]:
        """The truth of inputs that were moved by `size`, relatively, in each of `rounds` ways."""
        done = expectation.nudged.setdefault(size, [])
        for round in range(len(done), rounds if self.has_truth else 0):
            try:
                done.append(self._nudged(expectation, Nudge(size, round, self.nature.is_elementwise)))
            except Exception:
                done.append(None)  # moved out of the domain
        return [seen for seen in done[:rounds] if seen]

    def _nudged(self, expectation: Expectation, nudge: Nudge) -> Observation:
        draw = expectation.draw
        call = self._definition(draw.call).copy(nudge)
        gradients = self.judges_gradients(draw)
        with ExitStack() as stack:
            if gradients:
                stack.enter_context(nudge.saved_tensors())
            seen = observe(self.case, call, gradients, watch=Widening(self.input_format).active(), nudge=nudge)
        if gradients and not seen.gradients:
            seen.gradients = {name: torch.as_tensor(found) for name, (found, _) in self._differences(call).items()}
        return seen

    def _learn(self, draw: Draw) -> Expectation:
        watch_extensions = not self.case.only_torch and self.case.reference is None
        try:
            model = self._model(draw, tracing(self.trace, watch_extensions))
        except Exception:
            model = None
            if not self.case.numpy_reference:
                self.trace = Trace()
                with suppress(Exception):
                    wide = self._definition(draw.call).copy(widen)
                    observe(self.case, wide, False, watch=tracing(self.trace, watch_extensions))
        if self.case.is_own_truth and self.trace.foreign_code:
            raise NoReference(f"it calls {self.trace.foreign_code}, which cannot be its own truth: give it a reference")
        if self.trace.is_random and not self.case.numpy_reference:
            raise NoReference("its output is random")
        try:
            expectation = self._with_truth(draw, model)
            if not (
                model and self.case.is_own_truth and (self.trace.is_tied_to_dtype or _differ(model, expectation.truth))
            ):
                return expectation
        except Exception as error:
            if model is None or self.case.numpy_reference:
                raise ReferenceRaised from error
        assert model
        self.has_truth = False
        return Expectation(draw, model, model)

    def _definition(self, call: Call) -> Call:
        if self.case.numpy_reference:
            return Call(_on_tensors(self.case.numpy_reference), call.args)
        return Call(self.case.reference or call.fn, call.args)

    def _model(self, draw: Draw, watch: Any = None) -> Observation:
        call = Call(self.case.reference or draw.call.fn, draw.call.args).copy()
        return observe(self.case, call, self.judges_gradients(draw) and not self.has_truth, watch=watch)

    def _forward(self, call: Call) -> dict[str, Any]:
        wide = self._definition(call).copy(widen)
        return observe(self.case, wide, False, watch=Widening(self.input_format).active()).outputs

    def _with_truth(self, draw: Draw, model: Observation | None) -> Expectation:
        widening = Widening(self.input_format)
        call = self._definition(draw.call).copy(widen)
        truth = observe(self.case, call, self.judges_gradients(draw), watch=widening.active())
        self._was_independent |= widening.was_independent
        return Expectation(draw, truth, model, tied_indices=widening.tied_indices)

    def _completed(self, expectation: Expectation) -> Expectation:
        draw = expectation.draw
        if not self.has_truth:
            model = self._model(draw)
            return Expectation(draw, model, model)
        if self.judges_gradients(draw):
            self._settle_gradients(expectation)
        if self.trace.has_scalars and self.nature.accuracy != "conditioned":
            for dtype in {torch.float32, torch_dtype(self.case.key.dtype)} if self.input_format.eps > 1e-9 else ():
                with suppress(Exception):
                    watch = Widening(self.input_format, scalars_as=dtype if dtype.is_floating_point else None).active()
                    call = self._definition(draw.call).copy(widen)
                    expectation.alternatives.append(observe(self.case, call, False, watch=watch))
        return expectation

    def _settle_gradients(self, expectation: Expectation) -> None:
        """Autograd in float64 shares its formulas with the code under test, so differences overrule it."""
        truth = expectation.truth
        if not truth.gradients:
            if self.case.is_own_truth:
                return
        elif not (_has_custom_backward(truth) or self._is_one_smooth_operator()):
            return
        expectation.unnudged = dict(truth.gradients)
        for name, (measured, uncertainty) in self._differences(expectation.draw.call.copy(widen)).items():
            if name in truth.gradients:
                derived = to_array(truth.gradients[name])
                with np.errstate(invalid="ignore"):
                    refuted = np.abs(derived - measured) > 1e-3 * np.abs(measured) + 100 * uncertainty
                measured, uncertainty = np.where(refuted, measured, derived), np.where(refuted, uncertainty, 0.0)
            truth.gradients[name], expectation.uncertainty[name] = torch.as_tensor(measured), uncertainty

    def _is_one_smooth_operator(self) -> bool:
        is_arithmetic = len(self.trace.roundings) == 1 and not self.nature.names & (operators.CASTS | operators.MOVES)
        return self.case.is_own_truth and is_arithmetic and not self.trace.chained and self.nature.is_elementwise

    def _differences(self, call: Call) -> dict[str, tuple[Array, Array]]:
        return {
            gradient_name(position): finite_differences(self._forward, call, tensor, self.nature.is_elementwise)
            for position, tensor in enumerate(call.tensors)
            if tensor.requires_grad
        }


def _differ(model: Observation, truth: Observation) -> bool:
    def shapes(seen: Observation) -> dict[str, Any]:
        return {name: getattr(value, "shape", None) for name, value in seen.outputs.items()}

    return shapes(model) != shapes(truth)


def _has_custom_backward(seen: Observation) -> bool:
    waiting = [getattr(output, "grad_fn", None) for output in seen.outputs.values()]
    visited = set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            return True
        if node is not None and node not in visited:
            visited.add(node)
            waiting.extend(child for child, _ in node.next_functions)
    return False


def _on_tensors(numpy_function: Callable[..., Any]) -> Callable[..., Any]:
    def to_numpy(leaf: Any) -> Any:
        return to_array(leaf) if isinstance(leaf, torch.Tensor) else leaf

    def to_torch(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | np.generic):
            return leaf
        return torch.from_numpy(np.array(leaf, {"f": np.float64, "c": np.complex128}.get(leaf.dtype.kind), order="C"))

    def call(*args: Any) -> Any:
        with np.errstate(all="ignore"):
            return map_leaves(to_torch, numpy_function(*map_leaves(to_numpy, args)))

    return call
