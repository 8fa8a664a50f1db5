"""The parent's handle on one child process."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from opboard_worker.execution.messages import Setup, Task

_KEPT_OUTPUT = 4000
_SECRETS = ("OPBOARD_TOKEN", "OPBOARD_ADMIN_TOKEN")


class Child:
    def __init__(self, setup: Setup) -> None:
        self.connection, theirs = Pipe()
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(setup.threads))
        # What a crashing child prints goes into a result, so it is told no token.
        inherited = {name: value for name, value in os.environ.items() if name not in _SECRETS}
        with theirs:
            # In a session of its own, so that one signal reaches the compilers that it starts as well.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "opboard_worker.execution.child", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env={
                    "TORCHINDUCTOR_COMPILE_THREADS": "1",
                    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
                    **inherited,
                    **threads,
                },
                start_new_session=True,
            )
        assert self._process.stdout
        self.output = self._process.stdout
        os.set_blocking(self.output.fileno(), False)
        self._tail = b""
        self._is_paused = False
        self.is_ready = False
        self.has_quiet = False
        self.task: Task | None = None
        self.seconds_busy = 0.0
        self.send(setup)

    def send(self, message: object) -> None:
        with suppress(OSError):  # its death shows when its answer is awaited
            self.connection.send(message)

    def receive(self) -> Any:
        """None if it has died."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            return None

    def begin(self, task: Task) -> None:
        self.read_output()
        self.task, self.seconds_busy, self.has_quiet, self._tail = task, 0.0, False, b""
        self.send(task)

    def read_output(self) -> None:
        """Keeps only the end, so that a flood costs no memory."""
        with suppress(BlockingIOError):
            self._tail = (self._tail + os.read(self.output.fileno(), 2**20))[-_KEPT_OUTPUT:]

    def set_paused(self, paused: bool) -> None:
        if paused != self._is_paused:
            self._is_paused = paused
            self._signal(signal.SIGSTOP if paused else signal.SIGCONT)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def end(self, grace: float = 0.0) -> tuple[str, str]:
        """Kill what is left of it. Returns how it ended, and the last of its output."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self._signal(signal.SIGKILL)
        code = self._process.wait()
        self.read_output()
        self.connection.close()
        self.output.close()
        how = f"exited with status {code}" if code >= 0 else f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return how, self._tail.decode(errors="replace").partition("\nExtension modules:")[0].strip()
