"""What a parent and its child processes say to each other."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opboard.models import Result, Selection
from opboard_worker.cases.definition import CaseKey

# A child prints this before each case, so that a crash is shown with its own output only.
NEXT_CASE = b"\0next case\0"


@dataclass(frozen=True)
class Setup:
    """The first message to a child, which answers `Ready` or `Refusal`."""

    sources: tuple[str, ...]
    backends: tuple[str, ...]
    against: str | None = None
    timing: bool = True
    threads: int = 1
    imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ready:
    pass


@dataclass(frozen=True)
class Refusal:
    message: str


@dataclass(frozen=True)
class Survey:
    """Answered by `Inventory`."""

    selection: Selection | None


@dataclass(frozen=True)
class Inventory:
    keys: list[CaseKey]
    hardware: dict[str, str]  # by backend
    environment: dict[str, dict[str, Any]]
    foreseeing: frozenset[str]  # the backends that gain from seeing a batch ahead


class Task(NamedTuple):
    backend: str
    key: CaseKey


@dataclass(frozen=True)
class Batch:
    """Answered by `Foreseen` if `foresee` is set, then by a `Done` for each task, after a `Quiet` if it is timed."""

    tasks: list[Task]
    foresee: bool


@dataclass(frozen=True)
class Foreseen:
    pass


@dataclass(frozen=True)
class Quiet:
    """From a child: it wants the machine to itself. From the parent: it has it."""


@dataclass(frozen=True)
class Done:
    result: Result
    broke_the_device: bool = False  # the child is then replaced


@dataclass(frozen=True)
class Availability:
    """One row of `opboard backends`."""

    backend: str
    hardware: str = ""
    versions: dict[str, Any] = field(default_factory=dict)
    missing: str | None = None  # why it cannot run
