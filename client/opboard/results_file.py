"""The results file: JSON Lines, a line `{"run": {…}}` and then that run's results."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TextIO

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json
from typing_extensions import TypedDict

from opboard.errors import BadInput
from opboard.models import RESULT, RUN_INFO, Count, Result, RunInfo, Segment, dumps, explain, with_message_cut


@dataclass(frozen=True)
class RunHeader:
    """A run, or one shard of it, as one process reports it."""

    id: str
    info: RunInfo
    shard: int | None = None
    expected: int | None = None  # with fewer results than this, the writer was interrupted
    unfinished: bool = False  # known to lack results, however many it has

    def fields(self) -> dict[str, Any]:
        own = {"shard": self.shard, "expected": self.expected, "unfinished": self.unfinished or None}
        return {key: value for key, value in {"id": self.id, **self.info, **own}.items() if value is not None}

    def line(self) -> bytes:
        return dumps({"run": self.fields()}) + b"\n"

    def finishes(self) -> list[int | None]:
        """The shards that end with these results. Without a shard's number, they are the whole run."""
        shards = self.info.get("shards") or 1
        return [self.shard] if self.shard or shards == 1 else list(range(1, shards + 1))

    def is_complete_with(self, count: int) -> bool:
        return not self.unfinished and count >= (self.expected or 0)


class _FileFields(TypedDict, total=False):
    id: Segment | None
    shard: Annotated[int, Field(ge=1)] | None
    expected: Count | None
    unfinished: bool | None


_FILE_FIELDS = TypeAdapter(_FileFields)


def result_line(result: Result) -> bytes:
    return dumps(result) + b"\n"


def parse_header(fields: Any) -> RunHeader:
    own = _FILE_FIELDS.validate_python(fields)
    info = RUN_INFO.validate_python({key: value for key, value in fields.items() if key not in own})
    shard, shards = own.get("shard"), info.get("shards") or 1
    if shard and shard > shards:
        raise BadInput(f"shard is {shard}, but shards is {shards}")
    return RunHeader(own.get("id") or str(uuid.uuid4()), info, shard, own.get("expected"), bool(own.get("unfinished")))


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", newline="")


def read_results_file(
    path: Path, header: Callable[[dict[str, Any]], RunHeader] = parse_header
) -> Iterator[RunHeader | Result]:
    """Each run's header, as `header` makes it from the fields in the file, followed by its results."""
    in_run = False
    number = 0
    try:
        with open_text(path) as lines:
            for number, line in enumerate(lines, 1):  # noqa: B007 (the handlers below name it)
                if line.isspace():
                    continue
                fields = from_json(line)  # takes the bare NaN and Infinity that Python's json writes
                if isinstance(fields, dict) and isinstance(fields.get("run"), dict):
                    in_run = True
                    yield header(fields["run"])
                elif in_run:
                    yield RESULT.validate_python(with_message_cut(fields))
                else:
                    raise BadInput('a results file starts with a line {"run": {…}}')
    except BadInput as error:
        raise BadInput(f"{path}, line {number}: {error}") from None
    except ValidationError as error:
        raise BadInput(f"{path}, line {number}: {explain(error)}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except ValueError as error:
        problem = str(error).partition(" at line")[0]
        raise BadInput(f"{path}, line {number}: not JSON, or cut short ({problem})") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
