"""Real agents, and cases that a test can hold up."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.commands import OPBOARD

# Each case notes its process in `ran/`. While the file `hold` exists, only so many may do so.
_CASES = """
import os, pathlib, time
from opboard_worker import case

HERE = pathlib.Path(__file__).parent

def noting(name):
    def inputs(make):
        note = HERE / "ran" / f"{{name}} {{os.getpid()}}"
        while not note.exists() and (HERE / "hold").exists() and len(os.listdir(HERE / "ran")) >= {free}:
            (HERE / "held" / str(os.getpid())).touch()
            time.sleep(0.05)
        note.touch()
        return make.tensor(3, 5)
    return inputs

for n in range({count}):
    case(op="neg", name=f"c{{n}}", inputs=noting(f"c{{n}}"), dtypes=["float32"], profiles=[])(lambda x: -x)
"""


class Cases:
    """The suite `some`, of `count` cases. Until `release`, only the first `free` of them run."""

    def __init__(self, folder, count, free=None):
        self.folder, self.path, self.names = folder, folder / "some.py", {f"c{n}" for n in range(count)}
        self.path.write_text(_CASES.format(count=count, free=free))
        (folder / "ran").mkdir()
        (folder / "held").mkdir()
        if free is not None:
            self.hold()

    def hold(self):
        (self.folder / "hold").touch()

    def release(self):
        (self.folder / "hold").unlink()

    def held(self):
        """The processes that wait."""
        return [int(note.name) for note in (self.folder / "held").iterdir() if is_running(note.name)]

    def ran(self):
        """A case's name for each process that ran it."""
        return sorted(note.name.split()[0] for note in (self.folder / "ran").iterdir())


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def variable_of(pid, name):
    return dict(pair.partition("=")[::2] for pair in Path(f"/proc/{pid}/environ").read_text().split("\0")).get(name)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return value


@contextmanager
def agent(board, folder, *options, env=None):
    """The process of an `opboard agent` that works in `folder`."""
    command = [OPBOARD, "agent", "--server", board.url, "--project", board.project, "--jobs", "1", *map(str, options)]
    with subprocess.Popen(command, cwd=folder, env={**os.environ, **board.env, **(env or {})}) as process:
        try:
            yield process
        finally:
            process.kill()
