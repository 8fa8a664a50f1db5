"""Finds the failing draw of a case, shrinks it, and tries the script that it gives."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opboard.errors import OpboardError
from opboard.models import Result
from opboard_worker.backends.base import Engine
from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call
from opboard_worker.inputs.draws import draw
from opboard_worker.inputs.profiles import ORDINARY, PROFILES
from opboard_worker.repro.script import write_script
from opboard_worker.repro.shrinking import shrink
from opboard_worker.trees import map_leaves
from opboard_worker.verdict.judge import Verdict, judge


def reproduce(case: Case, engine: Engine, result: Result, timeout: float, vendors: Sequence[str] = ()) -> str:
    """A script for the case that gave `result`. It has been run, and seen to fail in the same way."""
    if result["status"] in ("crash", "timeout"):
        script = _of_deadly(case, engine, vendors, result, timeout)
    else:
        script = _of_wrong(case, engine, vendors, timeout)
    if script is None:
        raise OpboardError(f"{case.key} fails on {engine.name}, but a script of its torch calls alone does not")
    return script


def _of_wrong(case: Case, engine: Engine, vendors: Sequence[str], timeout: float) -> str | None:
    verdict = judge(case, engine)
    if verdict.failed_draw is None:
        return None
    failing = [(verdict.failed_draw.call, verdict)]

    def still_fails(call: Call) -> bool:
        found = judge(replace(case, fn=call.fn, inputs=lambda make: call.args, prepare=None, steps=()), engine)
        if _kind_of_fault(found) == _kind_of_fault(verdict):
            failing.append((call, found))
        return failing[-1][0] is call

    shrink(verdict.failed_draw.call, verdict.finding, still_fails)
    for call, found in (failing[-1], *failing[:-1][:1]):
        story = (found.result.get("message") or "").replace(", on the ordinary draw", "")
        script = write_script(case, engine.name, vendors, call, found.finding, story)
        status, stderr = _run(script, timeout)
        if status and ("\nAssertionError: " if found.finding else (found.raised or "").partition(":")[0]) in stderr:
            return script
    return None


def _kind_of_fault(verdict: Verdict) -> tuple[str, str]:
    if verdict.finding:
        return verdict.finding.property, verdict.finding.value_name
    return verdict.result["status"], verdict.raised or ""


class _ShapesOnly(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = map_leaves(lambda x: x.to("meta") if isinstance(x, torch.Tensor) else x, (args, kwargs or {}))
        return func(*args, **kwargs)


def _of_deadly(case: Case, engine: Engine, vendors: Sequence[str], result: Result, timeout: float) -> str | None:
    """It would kill this process too, so it is written down with tensors that compute nothing, and not shrunk."""
    for profile in (ORDINARY, *PROFILES):
        drawn = None
        with suppress(Exception):
            drawn = draw(case, profile)
        if drawn:
            story = (result.get("message") or "").partition("\n")[0]
            script = write_script(case, engine.name, vendors, drawn.call, None, story, _ShapesOnly())
            status, _ = _run(script, timeout)
            if status is None if result["status"] == "timeout" else status:
                return script
    return None


def _run(script: str, timeout: float) -> tuple[int | None, str]:
    """Its exit status, or None if it hung, and its stderr."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "repro.py")
        path.write_text(script, encoding="utf-8")
        try:
            done = subprocess.run([sys.executable, path], capture_output=True, errors="replace", timeout=timeout)
        except subprocess.TimeoutExpired:
            return None, ""
    return done.returncode, done.stderr
