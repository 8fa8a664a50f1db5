"""Driving git."""

import json
import math
import subprocess
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from opboard.errors import BadInput, OpboardError
from opboard.gate_report import short
from opboard_cli.bisecting import probe as probing
from opboard_cli.bisecting.probe import Probe, Untestable


def search(probe: Probe, good: str, bad: str, least_ratio: float) -> str:
    """The first bad commit, in a line. The checkout ends as it began.

    Both ends are measured first, since this machine's numbers are not the server's: `bad` must be worse than `good`
    by `least_ratio`, and the limit lies halfway between them.
    """
    _git("rev-parse", "--show-toplevel")
    if _git("status", "--porcelain", "--untracked-files=no"):
        raise BadInput("the checkout has uncommitted changes: commit or stash them first")
    if Path(_git("rev-parse", "--git-path", "BISECT_START")).exists():
        raise BadInput("a bisection is under way here: end it with `git bisect reset`")
    good, bad = _commit(good), _commit(bad)
    if good == bad:
        raise BadInput("the last good and the first bad run have one revision: see what changed in their environment")
    _git("bisect", "start")
    try:
        low, high = (_value_at(commit, probe) for commit in (good, bad))
        if high <= low * least_ratio:
            seen = f"{probe.measure} is {low:.4g} and {high:.4g}" if probe.measure else "the case is no worse"
            raise OpboardError(
                f"the regression does not show here: from {short(good)} to {short(bad)}, {seen}. "
                "Does it need --build, other hardware, or what else changed in the environment?"
            )
        limit = (math.sqrt(low * high) if math.isfinite(high) else low * least_ratio) if low else 0.0
        _git("bisect", "bad", bad)
        _git("bisect", "good", good)
        if int(_git("rev-list", "--count", f"{good}..{bad}")) > 1:
            _run(replace(probe, limit=limit))
        return _git("show", "--no-patch", "--no-show-signature", "--format=%H %s", "refs/bisect/bad")
    finally:
        _git("bisect", "reset")


def _value_at(commit: str, probe: Probe) -> float:
    print(f"measuring {short(commit)}", flush=True)
    _git("checkout", "--quiet", "--detach", commit)
    try:
        return probe.value()
    except Untestable as reason:
        raise OpboardError(f"cannot measure {short(commit)}: {reason}") from None


def _run(probe: Probe) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "probe.json")
        path.write_text(json.dumps(asdict(probe)))
        command = ["git", "bisect", "run", sys.executable, "-m", probing.__name__, str(path)]
        if subprocess.run(command, cwd=_git("rev-parse", "--show-toplevel")).returncode:
            raise OpboardError("git could not narrow it down to one commit: see above")


def _commit(revision: str) -> str:
    try:
        return _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    except BadInput:
        raise BadInput(f"this repository has no commit {revision!r}: fetch it, or give --good and --bad") from None


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, errors="replace")
    if done.returncode:
        raise BadInput(f"git {arguments[0]}: {done.stderr.strip()}")
    return done.stdout.strip()
