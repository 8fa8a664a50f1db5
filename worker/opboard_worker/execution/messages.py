"""What a parent and its child processes say to each other."""

from dataclasses import dataclass
from typing import Any

from opboard.models import Result, Selection
from opboard_worker.cases.definition import CaseKey


@dataclass(frozen=True)
class Setup:
    """The first message to a child, which answers `Ready` or `Refusal`."""

    sources: tuple[str, ...]
    backends: tuple[str, ...]
    against: str | None = None
    timing: bool = True
    threads: int = 1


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


@dataclass(frozen=True)
class Task:
    """Answered by `Done`, after a `Quiet` if the case is timed."""

    backend: str
    key: CaseKey


@dataclass(frozen=True)
class Quiet:
    """From a child: it wants the machine to itself. From the parent: it has it."""


@dataclass(frozen=True)
class Done:
    result: Result
