"""The results file: JSON Lines, a line `{"run": {…}}` and then that run's results."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import orjson
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from opboard.errors import BadInput
from opboard.models import RESULT, RUN_INFO, Count, Result, RunInfo, Segment, dumps, explain


@dataclass(frozen=True)
class RunHeader:
    """A run, or one shard of it, as one process reports it."""

    id: str
    info: RunInfo
    shard: int | None = None
    expected: int | None = None  # with fewer results than this, the writer was interrupted

    def line(self) -> bytes:
        fields = {"id": self.id, **self.info, "shard": self.shard, "expected": self.expected}
        return dumps({"run": {key: value for key, value in fields.items() if value is not None}}) + b"\n"

    def is_complete_with(self, count: int) -> bool:
        return count >= (self.expected or 0)


class _FileFields(TypedDict, total=False):
    id: Segment | None
    shard: Annotated[int, Field(ge=1)] | None
    expected: Count | None


_FILE_FIELDS = TypeAdapter(_FileFields)


def result_line(result: Result) -> bytes:
    return dumps(result) + b"\n"


def parse_header(fields: Any) -> RunHeader:
    own = _FILE_FIELDS.validate_python(fields)
    info = RUN_INFO.validate_python({key: value for key, value in fields.items() if key not in own})
    return RunHeader(own.get("id") or str(uuid.uuid4()), info, own.get("shard"), own.get("expected"))


def read_results_file(path: Path) -> Iterator[RunHeader | Result]:
    """Each run's header, followed by its results."""
    in_run = False
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.isspace():
                    continue
                fields = orjson.loads(line)
                if isinstance(fields, dict) and "run" in fields:
                    in_run = True
                    yield parse_header(fields["run"])
                elif in_run:
                    yield RESULT.validate_python(fields)
                else:
                    raise BadInput(f'{path}, line {number}: a results file starts with a line {{"run": {{…}}}}')
    except ValidationError as error:
        raise BadInput(f"{path}, line {number}: {explain(error)}") from None
    except orjson.JSONDecodeError as error:
        raise BadInput(f"{path}, line {number}: not JSON, or cut short ({error.msg})") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
