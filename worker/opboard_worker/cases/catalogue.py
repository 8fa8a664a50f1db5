"""Finds the cases of suites and case files."""

import importlib
import importlib.util
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

from pydantic import ValidationError

from opboard.errors import BadInput
from opboard.models import RESULT, Selection, explain
from opboard.selection import selects, selects_op
from opboard_worker.cases.definition import Case, CaseKey, collecting
from opboard_worker.inputs.make import seed_globally, torch_dtype
from opboard_worker.inputs.profiles import profiles_named

# The cases of one operator and dtype. They are built on demand, as a large suite takes long to build whole.
Group = tuple[str, str, Callable[[], list[Case]]]

SUITES = ("core", "opinfo", "perf")


class Catalogue:
    def __init__(self, sources: Sequence[str]) -> None:
        self._builders: dict[tuple[str, str], list[Callable[[], list[Case]]]] = defaultdict(list)
        for source in dict.fromkeys(sources):
            for op, dtype, build in _groups(source):
                self._builders[op, dtype].append(build)
        self._cases = lru_cache(maxsize=4)(self._build)

    def keys(self, selection: Selection | None) -> list[CaseKey]:
        dtypes = (selection or {}).get("dtype")
        return [
            case.key
            for op, dtype in self._builders
            if selects_op(selection, op) and (not dtypes or dtype in dtypes)
            for case in self._cases(op, dtype).values()
            if selects(selection, *case.key)
        ]

    def __getitem__(self, key: CaseKey) -> Case:
        return self._cases(key.op, key.dtype)[key.name]

    def _build(self, op: str, dtype: str) -> dict[str, Case]:
        cases: dict[str, Case] = {}
        for build in self._builders[op, dtype]:
            for case in build():
                if cases.setdefault(case.key.name, case) is not case:
                    raise BadInput(f"two cases are called '{case.key}': tell them apart with name=")
        return cases


def _groups(source: str) -> Iterator[Group]:
    if source == "opinfo":
        from opboard_worker.cases.opinfo import groups

        yield from groups()
        return
    by_group = defaultdict(list)
    for case in _defined_in(source):
        by_group[case.key.op, case.key.dtype].append(case)
    for (op, dtype), cases in by_group.items():
        yield op, dtype, partial(list, cases)


@lru_cache
def _defined_in(source: str) -> list[Case]:
    path = Path(source)
    if source not in SUITES and not (path.suffix == ".py" and path.is_file()):
        raise BadInput(f"{source} is neither a suite ({', '.join(SUITES)}) nor a Python file that exists")
    # A module's initial weights must be the same in every process and run.
    seed_globally(0)
    with collecting() as cases:
        if source in SUITES:
            importlib.import_module(f"{__package__}.{source}")
        else:
            _import_file(path)
    if not cases:
        raise BadInput(f"{source} defines no case")
    for case in cases:
        _validate(case, source)
    return cases


def _import_file(path: Path) -> None:
    """As a real module, since Dynamo imports a function's module by name."""
    name = path.stem if path.stem.isidentifier() else "cases"
    file = path.resolve()
    sys.path.append(str(file.parent))
    while name in sys.modules or ((found := importlib.util.find_spec(name)) and found.origin != str(file)):
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        cause = str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
        raise BadInput(f"{path} does not import: {f'line {lines[-1]}: ' if lines else ''}{cause}") from None


def _validate(case: Case, source: str) -> None:
    try:
        RESULT.validate_python(case.key.result("skip"))
        torch_dtype(case.key.dtype)
        profiles_named(case.profiles or ())
    except (ValidationError, BadInput) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise BadInput(f"{source}, case {case.key.name!r}: {cause}") from None
