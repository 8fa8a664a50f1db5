"""In the process that runs the tests: pins what each test measured to its reports, which xdist carries home."""

import os
import threading
from collections.abc import Generator
from contextlib import suppress
from functools import lru_cache
from types import FrameType
from typing import TYPE_CHECKING, Any

import pytest

from opboard.pytest_plugin.taps import Comparison, Taps

if TYPE_CHECKING:
    from opboard.pytest_plugin.meter import Meter

_COMPARING = ("numpy.", "torch.testing._comparison", "torch.testing._deprecated", "opboard.pytest_plugin")


class Recorder:
    def __init__(self, is_with_collector: bool) -> None:
        self._collecting_process = os.getpid() if is_with_collector else None
        self._taps = Taps(self._listen)
        self._meter: Meter | None = None
        self._lock = threading.RLock()
        self._in_test = False
        self._root = ""

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._root = f"{session.config.rootpath}{os.sep}"
        self._taps.install()

    def pytest_unconfigure(self) -> None:
        self._taps.remove()

    def pytest_runtest_logstart(self) -> None:
        self._in_test = True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        made = yield
        if made.excinfo:
            return
        report = made.get_result()
        if report.when == "setup" and (callspec := getattr(item, "callspec", None)):
            report.opboard_parameters = ",".join(filter(None, map(_name_of, callspec.params.values())))
        if self._meter:
            with self._lock:
                if readings := self._meter.take():
                    report.opboard_readings = readings
                    if os.getpid() != self._collecting_process:  # the report is about to leave this process
                        self._meter.settle()

    def settle(self) -> None:
        """Complete the readings that reports hold."""
        if self._meter:
            with self._lock:
                self._meter.settle()

    def _listen(self, comparison: Comparison) -> None:
        if not self._in_test:
            return
        # Whatever cannot be measured (a fake tensor, unequal shapes) must leave the test as it was.
        with self._lock, suppress(Exception):
            frame = _asking_frame(comparison.caller)
            if comparison.caller.f_code.co_name == "allclose" and _is_library(frame.f_code.co_filename):
                return
            if self._meter is None:
                from opboard.pytest_plugin.meter import Meter

                self._meter = Meter()
            self._meter.add(comparison, f"{frame.f_code.co_filename.removeprefix(self._root)}:{frame.f_lineno}")


def _asking_frame(frame: FrameType) -> FrameType:
    while frame.f_back and (
        frame.f_globals.get("__name__", "").startswith(_COMPARING) or frame.f_code.co_name == "assertEqual"
    ):
        frame = frame.f_back
    return frame


@lru_cache(maxsize=256)
def _is_library(file: str) -> bool:
    """A library that calls `np.allclose` is checking its own arguments."""
    _, installed, inside = file.rpartition("-packages")
    return bool(installed) and "test" not in inside


def _name_of(value: object) -> str:
    """What a parameter is called, where pytest's id for it may be only `dtype0`."""
    if isinstance(value, str):
        return value if len(value) < 50 else ""
    kind = type(value)
    is_named = kind.__name__ in ("dtype", "device") or kind.__module__ == "numpy.dtypes"
    return str(value) if is_named else ""
