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


def serve(work: Callable[[Connection], None]) -> None:
    faulthandler.enable(os.dup(2))  # a device may redirect the descriptor itself
    warnings.simplefilter("ignore")
    sys.path.append(str(Path.cwd()))
    parent = Connection(int(sys.argv[1]))
    os.set_inheritable(parent.fileno(), False)
    with suppress(EOFError, BrokenPipeError):
        try:
            work(parent)
        except OpboardError as error:
            parent.send(Refusal(str(error)))
