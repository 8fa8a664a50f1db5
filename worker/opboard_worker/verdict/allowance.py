"""How much error a sound kernel may make. docs/verdicts.md gives the reason for each number."""

import math
from dataclasses import dataclass

import numpy as np

from opboard.measures import FORMATS, Floats, Format, ulp
from opboard.models import AccuracyClass
from opboard_worker.tensors import Array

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


def rule_for(accuracy: AccuracyClass, format: Format, narrow_steps: int, longest_sum: int) -> Rule:
    computing = min(format, _FLOAT32)  # a narrow type computes in float32
    is_float8 = format.eps > FORMATS["bfloat16"].eps
    if accuracy == "exact":
        return Rule(format, 0.0)
    if accuracy == "correctly_rounded":
        return Rule(format, 0.51)
    if accuracy == "elementary":
        return Rule(format, 1.0 if is_float8 else 5.0 if format == computing else 1.5, underflow=computing.tiny)
    underflow = 256 * computing.tiny
    multiple = max(8.0, 0.6 * math.sqrt(min(longest_sum, _LONGEST_PLAIN_SUM)))
    if format == computing:
        return Rule(format, multiple, multiple, format.eps, underflow)
    if is_float8:
        return Rule(format, 1.0, multiple, computing.eps, underflow)
    steps = min(max(narrow_steps, 1), 7)
    return Rule(format, 1.0 + steps, float(steps), format.eps, underflow)


def allowed_error(rule: Rule, expected: Array, nudged: list[Array], own_scale: bool) -> Floats:
    """With `own_scale` each element answers for itself; otherwise each may also err as the typical one does."""
    with np.errstate(all="ignore"):
        magnitude = np.abs(expected)
        allowed = rule.ulps * ulp(magnitude, rule.format) + rule.underflow
        if not rule.sensitivities:
            return allowed
        change = _sensitivity(expected, nudged, own_scale)
        if not own_scale:
            change = change + _typical(change, magnitude, rule.nudge)
        return np.asarray(allowed + rule.sensitivities * change)


def _sensitivity(expected: Array, nudged: list[Array], own_scale: bool) -> Floats:
    change = np.zeros(expected.shape)
    finite = np.isfinite(expected)
    for moved in nudged:
        comparable = finite & np.isfinite(moved)
        # A function's own pole is exactly where it is. In a longer computation, rounding decides whether it is hit.
        otherwise = 0.0 if own_scale else np.where(finite == np.isfinite(moved), 0.0, np.inf)
        change = np.maximum(change, np.where(comparable, np.abs(moved - expected), otherwise))
    return change


def _typical(change: Floats, magnitude: Floats, nudge: float) -> float:
    known = np.isfinite(change) & np.isfinite(magnitude)
    change, magnitude = change[known], magnitude[known]
    if not change.size:
        return 0.0
    # A jump at one element, as at a tie or a threshold, must not excuse all the others.
    smooth = 64 * nudge * magnitude.max()
    if change.max() > smooth:
        change = np.minimum(change, max(smooth, 10 * np.median(change)))
    return max(_rms(change), nudge * _rms(magnitude))


def _rms(values: Floats) -> float:
    largest = float(values.max())
    return largest and largest * math.sqrt(np.mean(np.square(values / largest)))
