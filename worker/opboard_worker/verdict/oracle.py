"""What a case should answer."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from opboard.measures import FORMATS, Format
from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call, widen
from opboard_worker.inputs.draws import Draw
from opboard_worker.inputs.make import torch_dtype
from opboard_worker.tensors import Array, format_of
from opboard_worker.verdict.canonical import WITHOUT_GRADIENT
from opboard_worker.verdict.differences import finite_differences, has_custom_backward, overrule
from opboard_worker.verdict.evaluator import Evaluator
from opboard_worker.verdict.nature import Nature
from opboard_worker.verdict.nudging import Nudge
from opboard_worker.verdict.observation import Observation, gradient_name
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
        formats = [format_of(tensor.dtype) for tensor in (*ordinary.call.tensors, *ordinary.call.weights)]
        self.input_format: Format = max(filter(None, formats), default=FORMATS.get(case.key.dtype, FORMATS["float32"]))
        self.mixes_float64 = FORMATS["float64"] in formats and self.input_format != FORMATS["float64"]
        self._evaluator = Evaluator(case, self.input_format)
        self.trace = Trace()
        self.has_truth = True
        self._was_independent = False
        self.first = self._learn(ordinary)
        self.nature = Nature(
            case, ordinary.call, self.trace, self.first.truth, self._evaluator if self.has_truth else None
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
        if not self.has_truth:
            eager = self._evaluator.as_given(draw.call, self.judges_gradients(draw))
            return Expectation(draw, eager, eager)
        expectation = self.first if draw is self.first.draw else self._with_truth(draw, self._model(draw))
        if self.judges_gradients(draw):
            self._settle_gradients(expectation)
        is_not_nudged = self.nature.accuracy != "conditioned" or not self.nature.has_floats
        if self.trace.has_scalars and is_not_nudged and self.input_format != FORMATS["float64"]:
            for dtype in filter(format_of, {torch.float32, torch_dtype(self.case.key.dtype)}):
                with suppress(Exception):
                    expectation.alternatives.append(self._evaluator.outputs(draw.call, scalars_as=dtype))
        return expectation

    def nudged(self, expectation: Expectation, size: float, rounds: int) -> list[Observation]:
        """The truth of inputs that were moved by `size`, relatively, in each of `rounds` ways."""
        done, draw = expectation.nudged.setdefault(size, []), expectation.draw
        for round in range(len(done), rounds if self.has_truth else 0):
            try:
                nudge = Nudge(size, round, self.nature.is_elementwise)
                moved, seen = self._evaluator.nudged(draw.call, self.judges_gradients(draw), nudge)
                if self.judges_gradients(draw) and not seen.gradients:
                    seen.gradients = {
                        name: torch.as_tensor(each) for name, (each, _) in self._differences(moved).items()
                    }
                done.append(seen)
            except Exception:
                done.append(None)  # moved out of the domain
        return [seen for seen in done[:rounds] if seen]

    def _learn(self, draw: Draw) -> Expectation:
        model = self._traced_model(draw)
        if self.case.is_own_truth and self.trace.foreign_code:
            raise NoReference(f"it calls {self.trace.foreign_code}, which cannot be its own truth: give it a reference")
        if self.trace.is_random and not self.case.numpy_reference:
            raise NoReference("its output is random")
        try:
            expectation = self._with_truth(draw, model)
            if model is None or self.case.numpy_reference or self._means_the_same_widened(model, expectation.truth):
                return expectation
        except Exception as error:
            if model is None or self.case.numpy_reference:
                raise ReferenceRaised from error
        self.has_truth = False
        return Expectation(draw, model, model)

    def _traced_model(self, draw: Draw) -> Observation | None:
        watch_extensions = not self.case.only_torch and self.case.reference is None
        with suppress(Exception):
            return self._evaluator.as_given(draw.call, watch=tracing(self.trace, watch_extensions))
        # The CPU may lack the dtype that the backend has.
        if not self.case.numpy_reference:
            self.trace = Trace()
            with suppress(Exception):
                self._evaluator.widened(draw.call, False, tracing(self.trace, watch_extensions))
        return None

    def _means_the_same_widened(self, model: Observation, truth: Observation) -> bool:
        shapes = [{name: getattr(out, "shape", None) for name, out in seen.outputs.items()} for seen in (model, truth)]
        return shapes[0] == shapes[1] and not self.trace.is_tied_to_dtype

    def _model(self, draw: Draw) -> Observation | None:
        try:
            return self.first.model and self._evaluator.as_given(draw.call)
        except Exception:
            if self.case.is_own_truth:
                raise
            return None

    def _with_truth(self, draw: Draw, model: Observation | None) -> Expectation:
        widening = Widening(self.input_format)
        truth = self._evaluator.widened(draw.call, self.judges_gradients(draw), widening.active())
        self._was_independent |= widening.was_independent
        return Expectation(draw, truth, model, tied_indices=widening.tied_indices)

    def _settle_gradients(self, expectation: Expectation) -> None:
        """Autograd in float64 shares its formulas with the code under test, so differences overrule it."""
        truth = expectation.truth
        is_doubted = has_custom_backward(truth.outputs.values()) or self.nature.is_one_smooth_operator
        if not (is_doubted if truth.gradients else not self.case.is_own_truth):
            return
        expectation.unnudged = dict(truth.gradients)
        for name, measured in self._differences(expectation.draw.call.copy(widen)).items():
            gradient, uncertainty = overrule(truth.gradients[name], *measured) if name in truth.gradients else measured
            truth.gradients[name], expectation.uncertainty[name] = torch.as_tensor(gradient), uncertainty

    def _differences(self, call: Call) -> dict[str, tuple[Array, Array]]:
        return {
            gradient_name(position): finite_differences(self._evaluator, call, tensor, self.nature.is_elementwise)
            for position, tensor in enumerate(call.tensors)
            if tensor.requires_grad
        }
