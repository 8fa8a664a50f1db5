"""The numbers behind the allowed error. docs/verdicts.md gives the reason for each."""

import math
from dataclasses import dataclass

from opboard.measures import FORMATS, Format
from opboard.models import AccuracyClass

_FLOAT32 = FORMATS["float32"]
_LONGEST_PLAIN_SUM = 4096  # a sound kernel adds up no more terms than this one after another


@dataclass(frozen=True)
class Rule:
    """Allowed error = `ulps` × ULP + `sensitivities` × what a relative change of `nudge` in the inputs does."""

    format: Format
    ulps: float
    sensitivities: float = 0.0
    nudge: float = 0.0
    underflow: float = 0.0


@dataclass(frozen=True)
class Work:
    """How much rounding a sound kernel does on its way to one element."""

    narrow_steps: int = 1  # results that are stored in less than float32
    terms: int = 1  # of its longest sum
    coordinates: int = 0  # the size of the largest position that it computes in floating point
    passes: int = 1


def rule_for(accuracy: AccuracyClass, format: Format, work: Work) -> Rule:
    computing = min(format, _FLOAT32)  # a narrow type computes in float32
    is_float8 = format.eps > FORMATS["bfloat16"].eps
    if accuracy == "exact":
        return Rule(format, 0.0)
    if accuracy == "correctly_rounded":
        return Rule(format, 0.51)
    if accuracy == "elementary":
        return Rule(format, 1.0 if is_float8 else 5.0 if format == computing else 1.5, underflow=computing.tiny)
    underflow = 256 * computing.tiny
    multiple = work.passes * max(8.0, 0.6 * math.sqrt(min(work.terms, _LONGEST_PLAIN_SUM)), 2.0 * work.coordinates)
    if format == computing:
        return Rule(format, multiple, multiple, format.eps, underflow)
    if is_float8:
        return Rule(format, 1.0, multiple, computing.eps, underflow)
    steps = min(work.passes * max(work.narrow_steps, 1) + work.passes - 1, 7)
    return Rule(format, 1.0 + steps, steps + multiple * computing.eps / format.eps, format.eps, underflow)
