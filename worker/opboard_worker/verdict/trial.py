"""One draw of a case on a backend, judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from opboard.measures import Errors
from opboard_worker.backends.base import Engine, Program
from opboard_worker.inputs.call import Call
from opboard_worker.tensors import shape_of
from opboard_worker.verdict import properties
from opboard_worker.verdict.findings import Finding
from opboard_worker.verdict.observation import Observation, observe
from opboard_worker.verdict.oracle import Expectation, Oracle
from opboard_worker.verdict.values import Measured, ValueJudge


@dataclass
class Contestant:
    """A case, prepared on a backend."""

    engine: Engine
    program: Program

    def answer(self, oracle: Oracle, expectation: Expectation, call: Call | None = None) -> Observation:
        call = call or expectation.draw.call.to(self.engine.device.torch)
        with self.engine.device.witness() as witness:
            seen = observe(oracle.case, call, oracle.judges_gradients(expectation.draw), through=self.program)
            self.engine.device.synchronize()
        seen.op = expectation.truth.op
        if witness:
            self.program.fallback = self.program.fallback or witness.objection(call.tensors, [*seen.outputs.values()])
        return seen


class Trial:
    """`call` is the draw, if it lies on the device already. With a `rival`, its values are the ones to match."""

    def __init__(
        self,
        oracle: Oracle,
        expectation: Expectation,
        contestant: Contestant,
        rival: Observation | None = None,
        call: Call | None = None,
    ) -> None:
        self.expectation = expectation
        self.draw = expectation.draw
        self._oracle, self._engine, self._rival = oracle, contestant.engine, rival
        self._exempt = {f"output[{position}]" for position in oracle.case.bookkeeping}
        self.seen = contestant.answer(oracle, expectation, call)
        self.measured: dict[str, Measured] = {}
        self.finding = next(properties.form_faults(oracle, expectation, self.seen, self._exempt), None)
        if self.finding is None:
            self.finding = next(self._value_faults(), None) or next(self._other_faults(contestant.program), None)

    @property
    def errors(self) -> Errors | None:
        each = [measured.errors for measured in self.measured.values()]
        return Errors(*map(max, zip(*each, strict=True))) if each else None

    @property
    def budget(self) -> float:
        worst = max((measured.budget for measured in self.measured.values()), default=0.0)
        return float("inf") if self.finding and worst <= 1 else worst

    def _value_faults(self) -> Iterator[Finding]:
        truth, actual = self.expectation.truth, self.seen.values
        names = [name for name in truth.gradients if name in actual]
        if not self._oracle.case.gradients_only:
            # A wrong update comes first: it explains a wrong output that is that same input.
            names = [*properties.updated_inputs(self.expectation), *truth.judged_outputs, *names]
        expected, rival = truth.values, self._rival.values if self._rival else {}
        faults = []
        for name in names:
            if name in self._exempt or not properties.is_numeric(expected[name]):
                continue
            shapes = [shape_of(values.get(name)) for values in (rival or expected, actual)]
            if name not in actual or shapes[0] != shapes[1]:
                faults.append(Finding("shape", name, str(shapes[0]), str(shapes[1])))
                continue
            judge = ValueJudge(self._oracle, self.expectation, name, actual[name], rival.get(name))
            self.measured[name] = judge.measure()
        yield from (*faults, *(measured.finding for measured in self.measured.values() if measured.finding))

    def _other_faults(self, program: Program) -> Iterator[Finding]:
        promises, model = self._engine.promises, self.expectation.model
        if "mutation" in promises:
            yield from properties.mutation_faults(self.expectation, self.seen)
        if "alias" in promises and model:
            yield from properties.alias_faults(self._oracle, model, self.seen)
        if "stride" in promises and self._eager:
            yield from properties.stride_faults(self._eager, self.seen)
        if self._exempt and self._eager:
            yield from properties.bookkeeping_faults(self._eager, self.seen, self._exempt & self.seen.outputs.keys())
        if mismatch := program.misinferred:
            yield Finding("inference", "the outputs", f"{mismatch[0]}, as the backend inferred", mismatch[1])

    @cached_property
    def _eager(self) -> Observation | None:
        """The case's own function in eager, on the backend's device."""
        try:
            return observe(self._oracle.case, self.draw.call.to(self._engine.device.torch), False)
        except Exception:
            return None
