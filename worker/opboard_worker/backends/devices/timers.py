"""The clocks that calls are timed by."""

import time
from collections.abc import Callable
from typing import Any

_SHORTEST_HOLD = 2**20  # cycles: about half a millisecond
_LONGEST_HOLD = 2**26


class HostTimer:
    name = "host clock"
    most_repeats = 1000  # of a call, in one sample of its time

    def __init__(self, wait: Callable[[], object]) -> None:
        self._wait = wait

    def __call__(self, run: Callable[[], object], repeats: int) -> float:
        """The nanoseconds that one of `repeats` calls took."""
        self._wait()
        start = time.perf_counter_ns()
        for _ in range(repeats):
            run()
        self._wait()
        return (time.perf_counter_ns() - start) / repeats


class EventTimer(HostTimer):
    """The device's own clock. `sleep` holds the device until every call is launched, so it never waits for the host."""

    most_repeats = 50  # their launches have to fit the device's queue

    def __init__(self, wait: Callable[[], object], event: Any, sleep: Callable[[int], object] | None = None) -> None:
        super().__init__(wait)
        self.name = "queued events" if sleep else "events"
        self._event, self._sleep = event, sleep
        self._hold = _SHORTEST_HOLD

    def __call__(self, run: Callable[[], object], repeats: int) -> float:
        while True:
            start, end = (self._event(enable_timing=True) for _ in range(2))
            self._wait()
            if self._sleep:
                self._sleep(self._hold)
            start.record()
            for _ in range(repeats):
                run()
            end.record()
            was_held = not start.query()
            self._wait()
            if was_held or not self._sleep:
                break
            if self._hold >= _LONGEST_HOLD:
                self._hold = _SHORTEST_HOLD  # the call itself waits for the device, and that is part of its time
                break
            self._hold *= 4
        return float(start.elapsed_time(end)) * 1e6 / repeats
