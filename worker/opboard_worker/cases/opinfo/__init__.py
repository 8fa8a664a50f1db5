"""The `opinfo` suite: torch's own operator database as cases, forward and backward, and harder ones beside them."""

from opboard_worker.cases.opinfo.suite import groups

__all__ = ["groups"]
