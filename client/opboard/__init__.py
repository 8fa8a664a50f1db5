"""Results and what follows from them, with no torch and no database.

pytest imports this package in every run, for its plugin, so each name is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opboard.answers import Cell, Difference, Point, Project, Regression, Run
    from opboard.client import Client
    from opboard.destination import Destination
    from opboard.errors import BadInput, OpboardError, Refused, ServerError, Unreachable
    from opboard.gate_report import Finding, GateReport
    from opboard.models import Result, RunInfo, Status
    from opboard.reporter import Reporter

__all__ = [
    "BadInput",
    "Cell",
    "Client",
    "Destination",
    "Difference",
    "Finding",
    "GateReport",
    "OpboardError",
    "Point",
    "Project",
    "Refused",
    "Regression",
    "Reporter",
    "Result",
    "Run",
    "RunInfo",
    "ServerError",
    "Status",
    "Unreachable",
]


def __getattr__(name: str) -> Any:
    for module in ("errors", "models", "answers", "destination", "reporter", "client") if name in __all__ else ():
        if found := getattr(importlib.import_module(f"opboard.{module}"), name, None):
            return found
    raise AttributeError(f"module 'opboard' has no attribute {name!r}")
