"""Judges a case on a backend under every draw that suits it, and makes one result of that."""

import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import torch

from opboard.models import Result, Status, clip
from opboard_worker.backends.base import Engine, Program, Unsupported
from opboard_worker.backends.errors import first_line
from opboard_worker.cases.definition import Case
from opboard_worker.digests import digest
from opboard_worker.inputs import profiles
from opboard_worker.inputs.call import Call
from opboard_worker.inputs.draws import Draw, as_arguments
from opboard_worker.trees import leaves
from opboard_worker.verdict.findings import Finding
from opboard_worker.verdict.observation import Observation
from opboard_worker.verdict.oracle import Expectation, NoReference, Oracle, ReferenceRaised
from opboard_worker.verdict.trial import Contestant, Trial
from opboard_worker.verdict.truths import Truths

_LACKS_IT = re.compile(
    r"not implemented for '|not currently implemented for|could not run '.*' with arguments from the", re.IGNORECASE
)


@dataclass
class Verdict:
    result: Result
    program: Program | None = None
    ordinary: Draw | None = None
    failed_draw: Draw | None = None
    finding: Finding | None = None
    raised: str | None = None  # the type and first words of what the backend raised


@dataclass
class _Outcome(Exception):
    """Ends the judging early."""

    status: Status
    message: str
    draw: Draw | None = None


@dataclass
class _Tally:
    """What is kept of the trials: whole trials would hold every draw's tensors."""

    shown: dict[str, Any] = field(default_factory=dict)
    failed_draw: Draw | None = None
    finding: Finding | None = None
    budget: float = 0.0
    telling: dict[str, bool] = field(default_factory=dict)

    def add(self, trial: Trial) -> None:
        errors = trial.errors._asdict() if trial.errors else {}
        if not self.shown:
            self.shown = {
                **errors,
                "output_digest": digest([*trial.seen.outputs.values(), *trial.seen.gradients.values()]),
            }
        if trial.finding and not self.failed_draw:
            self.failed_draw, self.finding = trial.draw, trial.finding
            evidence = trial.finding.evidence(trial.draw)
            self.shown = {"output_digest": self.shown["output_digest"], **errors, "evidence": evidence}
        self.budget = max(self.budget, trial.budget)
        for name, measured in trial.measured.items():
            self.telling[name] = self.telling.get(name, False) or measured.is_telling


def judge(case: Case, engine: Engine, against: Engine | None = None, truths: Truths | None = None) -> Verdict:
    """`truths` are the case's, where other backends are judged by them too."""
    return _Hearing(case, engine, against, truths or Truths(case)).verdict()


class _Hearing:
    def __init__(self, case: Case, engine: Engine, against: Engine | None, truths: Truths) -> None:
        self._case, self._engine, self._against, self._truths = case, engine, against, truths
        self._fields: dict[str, Any] = {}
        self._tally = _Tally()
        self._raised_as: str | None = None
        self._program: Program | None = None
        self._ordinary: Draw | None = None

    def verdict(self) -> Verdict:
        tally, failed_draw = self._tally, None
        try:
            status, message = self._hear()
        except _Outcome as outcome:
            status, message, failed_draw = outcome.status, outcome.message, outcome.draw
        if tally.finding and tally.failed_draw:
            status, message, failed_draw = "fail", tally.finding.message(tally.failed_draw), tally.failed_draw
        if status in ("pass", "fail", "fallback"):
            self._fields |= {**tally.shown, "budget_used": tally.budget}
        result = cast(Result, {**self._case.key.result(status, message), **self._fields})
        return Verdict(result, self._program, self._ordinary, failed_draw, tally.finding, self._raised_as)

    def _hear(self) -> tuple[Status, str]:
        case = self._case
        if case.skip:
            return "skip", case.skip
        ordinary = self._draw_ordinary()
        oracle = self._consult(ordinary)
        self._fields["accuracy"] = oracle.nature.accuracy
        if reference := self._against.name if self._against else oracle.reference:
            self._fields["reference"] = reference
        contestant = self._prepare(self._engine, ordinary)
        self._program = contestant.program
        rival = self._prepare(self._against, ordinary) if self._against else None
        for expectation, call in self._expectations(oracle, ordinary):
            rival_answer = self._rival_answer(rival, oracle, expectation) if rival else None
            try:
                self._tally.add(Trial(oracle, expectation, contestant, rival_answer, call))
            except Exception as error:
                raise self._raised(error, expectation.draw) from None
        if fallback := contestant.program.fallback:
            return "fallback", fallback
        if not self._tally.telling:
            return "skip", "no gradient to judge" if case.gradients_only else "it returns no numbers to judge"
        if blind := [name for name, telling in self._tally.telling.items() if not telling]:
            return "skip", f"{blind[0]} is too ill-conditioned in this dtype to judge: zeros would pass"
        return "pass", contestant.program.proof

    def _draw_ordinary(self) -> Draw:
        try:
            ordinary = self._truths.ordinary()
        except Exception as error:
            raise _Outcome("error", f"drawing its inputs raised {describe(error)}") from None
        assert ordinary
        self._ordinary = ordinary
        call = ordinary.call
        # Errors against another backend are another measure, so history must not compare them with the usual ones.
        against = [self._against.name] if self._against else []
        self._fields["input_digest"] = digest([profiles.VERSION, *against, *leaves(call.args), *call.weights])
        self._fields["elements"] = sum(tensor.numel() for tensor in call.tensors)
        return ordinary

    def _consult(self, ordinary: Draw) -> Oracle:
        try:
            return self._truths.oracle(ordinary)
        except NoReference as reason:
            raise _Outcome("skip", str(reason)) from None
        except ReferenceRaised as raised:
            cause = describe(raised.__cause__ or raised)
        if not self._case.is_own_truth:
            raise _Outcome("error", f"its reference raised {cause}")
        program = self._prepare(self._engine, ordinary).program
        try:
            program(ordinary.call.to(self._engine.device.torch))
            self._engine.device.synchronize()
        except Exception as error:
            raise self._raised(error, ordinary) from None
        raise _Outcome("skip", f"there is no truth, as on the CPU in float64 it raises {cause}")

    def _prepare(self, engine: Engine, ordinary: Draw) -> Contestant:
        try:
            return Contestant(engine, engine.prepare(self._case, ordinary.call))
        except Exception as error:
            raise self._raised(error, ordinary) from None

    def _rival_answer(self, rival: Contestant, oracle: Oracle, expectation: Expectation) -> Observation:
        try:
            return rival.answer(oracle, expectation)
        except Exception as error:
            raise _Outcome("skip", f"{rival.engine.name}, the reference, raised {describe(error)}") from None

    def _expectations(self, oracle: Oracle, ordinary: Draw) -> Iterator[tuple[Expectation, Call | None]]:
        try:
            if self._case.steps:
                yield from self._steps(oracle, ordinary)
            else:
                yield self._truths.first(oracle, ordinary), None
        except Exception as error:
            raise _Outcome("error", f"its reference or one of its steps raised {describe(error)}") from None
        wanted = self._case.profiles
        for profile in profiles.PROFILES if ordinary.can_vary else ():
            is_wanted = wanted is None or profile.name in wanted
            is_of_use = profile.judges_gradients or not self._case.gradients_only
            if is_wanted and is_of_use and profile.needs in oracle.nature.tolerates:
                try:
                    expectation = self._truths.under(profile, oracle)
                except Exception:
                    continue  # outside the case's domain, such as a zero divisor or a layout that `view` refuses
                if expectation:
                    yield expectation, None

    def _steps(self, oracle: Oracle, ordinary: Draw) -> Iterator[tuple[Expectation, Call]]:
        """The same tensors stay on the device from call to call, so what a backend kept of them can go stale."""
        live = ordinary.call.to(self._engine.device.torch)
        yield self._truths.first(oracle, ordinary), live
        for number, step in enumerate(self._case.steps, 1):
            with torch.no_grad():
                replaced = step(*live.args)
            live = Call(live.fn, live.args if replaced is None else as_arguments(replaced))
            yield oracle.expect(Draw(f"step {number}", live.to(torch.device("cpu")))), live

    def _raised(self, error: Exception, on: Draw) -> _Outcome:
        self._raised_as = f"{type(error).__name__}: {re.sub(r'[0-9]+', '', str(error))[:60]}"
        if not self._engine.device.is_usable():
            return _Outcome("crash", f"the device is unusable after {describe(error)}", on)
        is_first = on is self._ordinary
        if isinstance(error, Unsupported) or (is_first and _lacks_it(error)):
            return _Outcome("unsupported", first_line(error))
        return _Outcome("error", ("" if is_first else f"on the {on.name} draw: ") + describe(error), on)


def _lacks_it(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) or bool(_LACKS_IT.search(str(error)))


def describe(error: BaseException) -> str:
    """The error, and the line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" (at {frames[-1].filename.rpartition('/')[2]}:{frames[-1].lineno})" if frames else ""
    first, _, rest = str(error).strip().partition("\n")
    return clip(f"{type(error).__name__}: {first}{place}\n{rest}".rstrip(), 2000)
