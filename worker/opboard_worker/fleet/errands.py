"""What an agent has a child process do, so that it can keep up its heartbeat and stop the work at any moment."""

import os
import shlex
import subprocess
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from opboard.destination import Destination
from opboard.errors import OpboardError, Unreachable
from opboard_worker.execution.messages import Refusal
from opboard_worker.execution.process import Child
from opboard_worker.execution.runs import Request, execute
from opboard_worker.execution.serving import serve
from opboard_worker.fleet.slots import Found, find_devices

T = TypeVar("T")
# Work that yields while it waits. Closing it stops it.
Steps = Generator[None, None, T]


def in_child(errand: Callable[..., T], *arguments: Any) -> Steps[T]:
    """`errand` is one of the functions below."""
    child, answer = Child(__name__), None
    try:
        child.send((errand.__name__, arguments))
        while not (child.connection.poll() or child.has_died()):
            child.read_output()
            yield
        answer = child.receive() if child.connection.poll() else None
    finally:
        how, output = child.end()
    if answer is None or isinstance(answer, Refusal):
        raise OpboardError(f"{answer.message if answer else f'its process {how}'}\n{output}".strip())
    value: T = answer[0]
    return value


def list_devices(backends: Sequence[str], imports: Sequence[str]) -> list[Found]:
    return list(find_devices(backends, imports))


def prepare(command: Sequence[str]) -> None:
    try:
        status = subprocess.run(command).returncode
    except OSError as error:
        raise OpboardError(f"cannot run {command[0]}: {error.strerror}") from None
    if status:
        raise OpboardError(f"`{shlex.join(command)}` exited with status {status}")


def run_share(request: Request, destination: Destination, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    with suppress(Unreachable):  # the results wait in the spool, and the agent delivers them
        for _ in execute(request, destination):
            pass


def _run_one(parent: Connection) -> None:
    name, arguments = parent.recv()
    parent.send([globals()[name](*arguments)])


if __name__ == "__main__":
    serve(_run_one)
