"""Which backends this machine can run. They are tried in a child process, as a broken driver can take one down."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing.connection import Connection, wait
from typing import Any

from opboard.errors import OpboardError
from opboard_worker.execution.messages import Availability, Refusal
from opboard_worker.execution.process import Child
from opboard_worker.execution.serving import serve

_PATIENCE_S = 120


def availability(imports: Sequence[str] = ()) -> Iterator[Availability]:
    if not find_spec("torch"):
        raise ModuleNotFoundError(name="torch")
    killers: dict[str, str] = {}
    listed = set()
    while True:
        child, trying = Child("opboard_worker.execution.availability"), None
        try:
            child.send((imports, killers))
            while isinstance(message := _next_message(child), str | Availability):
                trying = message if isinstance(message, str) else None
                if isinstance(message, Availability) and message.backend not in listed:
                    listed.add(message.backend)
                    yield message
        finally:
            how, output = child.end()
        if message is True:
            return
        if isinstance(message, Refusal) or trying is None:
            last_line = output.rpartition("\n")[2]
            raise OpboardError(message.message if message else f"the process that tries them {how}: {last_line}")
        killers[trying] = f"the process that tried it {how}"


def _next_message(child: Child) -> Any:
    ends: list[Any] = [child.connection, child.output]
    while (ready := wait(ends, _PATIENCE_S)) and child.connection not in ready:
        child.read_output()
    return child.receive() if ready else None


def _try_each(parent: Connection) -> None:
    """Sends each name before it is tried, an `Availability` for each backend, and at last True."""
    import torch

    from opboard_worker.backends import registry

    imports, killers = parent.recv()

    @contextmanager
    def trying(name: str) -> Iterator[None]:
        parent.send(name)
        try:
            yield
        except Exception as error:
            parent.send(Availability(name, missing=str(error).removeprefix(f"{name} cannot run here: ")))

    def check(name: str) -> None:
        if name in killers:
            raise OpboardError(killers[name])

    registry.import_vendors(imports)
    for engine_name in registry.engine_names():
        devices = []
        with trying(f"{engine_name}:*"):
            check(f"{engine_name}:*")
            devices = registry.engine_class(engine_name).device_names()
        for name in (f"{engine_name}:{device}" for device in devices):
            with trying(name):
                check(name)
                engine = registry.open_backend(name)
                versions = {"torch": str(torch.__version__), **engine.device.environment(), **engine.environment()}
                parent.send(Availability(name, engine.device.hardware(), versions))
    parent.send(True)


if __name__ == "__main__":
    serve(_try_each)
