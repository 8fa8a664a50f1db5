"""Runs operator cases on a backend and judges them. Importing this does not import torch."""

from opboard_worker.cases.definition import case
from opboard_worker.checking import check

__all__ = ["case", "check"]
