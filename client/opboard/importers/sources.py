"""Which files the user means, and what kind each is."""

import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from opboard.errors import BadInput

MAX_FILE_BYTES = 2**30
Syntax = Literal["xml", "json", "results", "csv"]
_SUFFIXES = {".xml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv"}
_OUR_FIRST_KEY = re.compile(r'\{\s*"(run|op|dtype|case|status)"\s*:')
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class NotAReport(BadInput):
    """A file of some other kind: an error where the user named it, and passed over in a folder."""


class Source(NamedTuple):
    path: Path
    named: bool  # as against found in a folder


def find_sources(arguments: Iterable[str | Path], output: Path | None = None) -> list[Source]:
    """The files that names, folders and globs stand for, each once."""
    sources: dict[Path, Source] = {}
    for argument in arguments:
        found = list(_expand(argument))
        if not found:
            problem = "holds no report" if Path(argument).is_dir() else "no such file"
            raise BadInput(f"{argument}: {problem}")
        for source in found:
            real = source.path.resolve()
            if not output or real != output.resolve():
                sources.setdefault(real, source)
            elif source.named:
                raise BadInput(f"{source.path} is both read and written: choose another --output")
    return list(sources.values())


def _expand(argument: str | Path) -> Iterator[Source]:
    # Path.glob takes no absolute pattern.
    matches = [argument] if Path(argument).exists() else sorted(glob.glob(str(argument), recursive=True))  # noqa: PTH207
    for path in map(Path, matches):
        if path.is_dir():
            inside = (each for each in sorted(path.rglob("*")) if each.suffix.lower() in _SUFFIXES and each.is_file())
            yield from (Source(each, named=False) for each in inside if not each.name.startswith("._"))
        else:
            yield Source(path, named=True)


def syntax_of(path: Path) -> Syntax:
    if not path.is_file():
        raise BadInput(f"{path} is not a plain file: save the report, and name that file")
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise BadInput(f"{path} is too large: {size:,} bytes, and the limit is 1 GiB a file; import it in shards")
    with path.open("rb") as file:
        head = file.read(2**16)
    if head.startswith(_ARCHIVES):
        raise NotAReport(f"{path} is an archive or a workbook: unpack it, or save it as CSV")
    text = head.decode("utf-8-sig", errors="ignore").lstrip(" \t\r\n\0")
    if not text:
        raise BadInput(f"{path} is empty")
    if text.startswith("{"):
        return "results" if _OUR_FIRST_KEY.match(text) else "json"
    return "xml" if text.startswith("<") else "csv"
