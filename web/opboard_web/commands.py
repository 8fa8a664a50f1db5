"""Command lines that a page offers for copying. Every word is quoted for a shell."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

_OWN_SUITES = ("core", "opinfo", "perf")


def _line(command: str, sources: list[str], imports: Iterable[str] = (), **options: str | None) -> str:
    words = ["opboard", command, *(f"./{source}" if source.startswith("-") else source for source in sources)]
    for name, value in (*(("import", module) for module in imports), *options.items()):
        if value is not None:
            words += [f"--{name}={value}"] if value.startswith("-") else [f"--{name}", value]
    return shlex.join(words)


def _names(run: Mapping[str, Any], key: str) -> list[str]:
    given = run["environment"].get(key)
    return [name for name in given if isinstance(name, str) and name.isprintable()] if isinstance(given, list) else []


def _sources(run: Mapping[str, Any]) -> list[str]:
    """What the worker was given for this run. Nothing, if it was imported or posted."""
    named = _names(run, "source")
    own = [name for name in named if PurePath(name).stem == run["suite"]]
    return own or named or ([run["suite"]] if run["suite"] in _OWN_SUITES else [])


def for_case(command: str, run: Mapping[str, Any], result: Mapping[str, Any]) -> str | None:
    """`opboard run` or `opboard repro` for one result, where the worker made it."""
    sources = _sources(run)
    against = run["environment"].get("against")
    place = {"backend": run["backend"].partition("+")[0], "against": against if isinstance(against, str) else None}
    case = {name: result[name] for name in ("op", "dtype", "case")}
    return _line(command, sources, _names(run, "import"), **place, **case) if sources else None


def to_report(server: str, project: str | None, run: Mapping[str, Any] | None = None) -> str:
    """The command that sends a first run, or another like `run`."""
    backend, _, variant = (run["backend"] if run else "eager:cpu").partition("+")
    sources = _sources(run) if run else ["core"]
    command, sources = ("run", sources) if sources else ("import", ["REPORT"])
    imports = _names(run, "import") if run and command == "run" else ()
    return _line(command, sources, imports, backend=backend, variant=variant or None, server=server, project=project)


def to_bisect(server: str, regression: int) -> str:
    return _line("bisect", [str(regression)], server=server)
