"""All that is worked out about a case without any backend, so that several backends can share it."""

from collections.abc import Callable
from typing import Any, TypeVar

from opboard_worker.cases.definition import Case
from opboard_worker.inputs.draws import Draw, draw
from opboard_worker.inputs.profiles import Profile
from opboard_worker.verdict.oracle import Expectation, Oracle

T = TypeVar("T")


class Truths:
    """Without `keep` it holds on to nothing, so that one draw at a time is in memory."""

    def __init__(self, case: Case, keep: bool = False) -> None:
        self._case, self._keep = case, keep
        self._kept: dict[str, Any] = {}

    def ordinary(self) -> Draw | None:
        return self._once("draw", lambda: draw(self._case))

    def oracle(self, ordinary: Draw) -> Oracle:
        return self._once("oracle", lambda: Oracle(self._case, ordinary))

    def first(self, oracle: Oracle, ordinary: Draw) -> Expectation:
        return self._once("first", lambda: oracle.expect(ordinary))

    def under(self, profile: Profile, oracle: Oracle) -> Expectation | None:
        """None where the profile changes nothing."""

        def expectation() -> Expectation | None:
            drawn = draw(self._case, profile)
            return oracle.expect(drawn) if drawn else None

        return self._once(f"under {profile.name}", expectation)

    def _once(self, name: str, compute: Callable[[], T]) -> T:
        value: T = self._kept[name] if name in self._kept else compute()
        if self._keep:
            self._kept[name] = value
        return value
