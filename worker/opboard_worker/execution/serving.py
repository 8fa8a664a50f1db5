"""A child process's end of its connection."""

import faulthandler
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from opboard.errors import OpboardError
from opboard_worker.execution.messages import Refusal


def _with_room_for_frames(work: Callable[[Connection], None], parent: Connection) -> None:
    work(parent)


# CPython keeps frames in chunks of 16 KiB, and maps and unmaps one whenever a call crosses a chunk's end: a fifth of
# Inductor's time, and noise in a timing. A frame of 1 MiB gets a chunk of 2, whose rest serves all deeper calls.
_with_room_for_frames.__code__ = _with_room_for_frames.__code__.replace(co_stacksize=2**17)


def serve(work: Callable[[Connection], None]) -> None:
    faulthandler.enable(os.dup(2))  # a device may redirect the descriptor itself
    warnings.simplefilter("ignore")
    sys.path.append(str(Path.cwd()))
    parent = Connection(int(sys.argv[1]))
    os.set_inheritable(parent.fileno(), False)
    with suppress(EOFError, BrokenPipeError):
        try:
            _with_room_for_frames(work, parent)
        except OpboardError as error:
            parent.send(Refusal(str(error)))
