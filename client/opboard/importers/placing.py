"""A report's rows as results, sorted by backend."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from opboard.importers.naming import by_pattern, place
from opboard.importers.outcomes import Row
from opboard.importers.repeats import MARK, fitted
from opboard.models import MAX_CASE_NAME, Result


@dataclass(frozen=True)
class Placer:
    backend: str | None = None  # without it, each device in the names is a backend of `engine`
    engine: str = "imported"
    patterns: Sequence[re.Pattern[str]] = ()

    def results(self, rows: Iterable[Row]) -> dict[str, list[Result]]:
        by_device: defaultdict[str, list[Result]] = defaultdict(list)
        backend, patterns = self.backend, self.patterns
        for group, name, type_param, value_param, outcome in rows:
            if group == name:  # CTest and Bazel
                group = ""
            case = f"{group}.{name}" if group and name else group or name or "unnamed"
            op, dtype, device = place(group, name[:MAX_CASE_NAME], type_param, value_param)
            if patterns:
                (op, dtype, device), case = by_pattern(patterns, name, case, (op, dtype, device))
            if MARK in case:  # or it might meet the name given to a repeat
                case += f"{MARK}1]"
            if len(case) > MAX_CASE_NAME or not case.isprintable():
                case = fitted(case)
            by_device[backend or device].append({"op": op, "dtype": dtype, "case": case, **outcome})  # type: ignore[typeddict-item]
        by_backend: dict[str, list[Result]] = {}
        for device, results in by_device.items():
            name = backend or (device if ":" in device else f"{self.engine}:{device}")
            by_backend.setdefault(name, []).extend(results)
        return by_backend
