"""The parent's handle on one child process."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

import psutil

from opboard_worker.execution.messages import NEXT_CASE, Batch, Task

_SHOWN_OUTPUT = 4000
_KEPT_OUTPUT = 2**16
# What Python's report of a crash says that is not about the case.
_BESIDE_THE_POINT = re.compile(
    r'^(Extension modules: |  File "(<frozen runpy>|.*/opboard_worker/(verdict|execution)/\w+\.py)").*\n?', re.MULTILINE
)
_SECRETS = ("OPBOARD_TOKEN", "OPBOARD_ADMIN_TOKEN")
_LONGEST_STOPPING_S = 0.05
_MOST_GROWTH = 1.5
# Its input ends when the parent does, however that comes about.
_REAPER = 'read _; kill -s KILL -- "-$0"'


def _environment(threads: int) -> dict[str, str]:
    return {
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",  # also for a case that compiles by itself: it may hold stale code
        "SYMPY_CACHE_SIZE": "20000",  # Inductor meets the same indices in case after case
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",  # torch_npu without CANN would break `import torch` for every backend
        # What a crashing child prints goes into a result, so it is told no token.
        **{name: value for name, value in os.environ.items() if name not in _SECRETS},
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)),
    }


class Child:
    """Runs `module`, whose one argument is the descriptor of its connection."""

    def __init__(self, module: str, threads: int = 1) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            # In a session of its own, so that one signal reaches the compilers that it starts as well.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env=_environment(threads),
                start_new_session=True,
            )
        self._reaper = subprocess.Popen(
            ["/bin/sh", "-c", _REAPER, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdout
        self.output = self._process.stdout
        os.set_blocking(self.output.fileno(), False)
        self._tail = b""
        self._is_paused = False
        self._has_worked = False
        self._first_memory = 0  # after its first batch, which loads most of what it needs
        self.is_ready = False
        self.has_quiet = False
        self.is_foreseeing = False
        self.may_foresee = False
        self.tasks: deque[Task] = deque()  # it is at work on the first
        self.seconds_busy = 0.0

    def send(self, message: object) -> None:
        with suppress(OSError):  # its death shows when its answer is awaited
            self.connection.send(message)

    def receive(self) -> Any:
        """None if it has died."""
        self.seconds_busy = 0.0
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            return None

    def has_died(self) -> bool:
        """Its connection stays open if a process that it forked lives on."""
        return self._process.poll() is not None and not self.connection.poll()

    def has_outgrown_its_start(self) -> bool:
        """Asked between batches. Compilers never let go of what they loaded, and kernels under test may leak."""
        if not self._has_worked:
            return False
        try:
            memory: int = psutil.Process(self._process.pid).memory_info().rss
        except psutil.Error:  # its death shows when its answer is awaited
            return False
        self._first_memory = self._first_memory or memory
        return memory > _MOST_GROWTH * self._first_memory

    def begin(self, batch: Batch) -> None:
        self.tasks, self.seconds_busy = deque(batch.tasks), 0.0
        self.is_foreseeing = self.may_foresee = batch.foresee
        self._has_worked = True
        self.send(batch)

    def read_output(self) -> None:
        """Keeps only the end, so that a flood costs no memory."""
        with suppress(BlockingIOError):
            self._tail = (self._tail + os.read(self.output.fileno(), 2**20))[-_KEPT_OUTPUT:]

    def set_paused(self, paused: bool) -> None:
        if paused != self._is_paused:
            self._is_paused = paused
            self._signal(signal.SIGSTOP if paused else signal.SIGCONT)
            if paused:
                self._await_stop()

    def _await_stop(self) -> None:
        """Not for ever: a process that is starting another waits for it, and cannot stop."""
        deadline = time.monotonic() + _LONGEST_STOPPING_S
        changes = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
        with suppress(ChildProcessError):
            while hasattr(os, "waitid") and time.monotonic() < deadline:
                if os.waitid(os.P_PID, self._process.pid, changes):
                    return
                time.sleep(0)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def end(self, grace: float = 0.0) -> tuple[str, str]:
        """Kill what is left of it. Returns how it ended, and the last of its output."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self._signal(signal.SIGKILL)
        self._reaper.kill()
        self._reaper.communicate()
        code = self._process.wait()
        self.read_output()
        self.connection.close()
        self.output.close()
        how = f"exited with status {code}" if code >= 0 else f"was killed by signal {-code} ({signal.strsignal(-code)})"
        printed = self._tail.rpartition(NEXT_CASE)[2].decode(errors="replace")
        return how, _BESIDE_THE_POINT.sub("", printed).strip()[-_SHOWN_OUTPUT:]
