"""Runs and results as they travel: plain dicts, validated by Pydantic."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NotRequired, get_args

import orjson
from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    with_config,
)
from typing_extensions import TypedDict

from opboard.dtypes import canonical_dtype

Status = Literal["pass", "fail", "error", "crash", "timeout", "unsupported", "fallback", "skip"]
STATUSES: tuple[Status, ...] = get_args(Status)  # databases hold a status as its place here
FAILURES: frozenset[Status] = frozenset({"fail", "error", "crash", "timeout"})
AccuracyClass = Literal["exact", "correctly_rounded", "elementary", "conditioned"]
MEASURES = ("max_abs_error", "max_rel_error", "max_ulp_error", "budget_used")

MAX_NAME = 200
MAX_CASE_NAME = 1000
MAX_MESSAGE = 16_000
MAX_SAMPLES = 1000
_PLAIN = {str, int, type(None)}

_PRINTABLE = r"^[^\x00-\x1f\x7f]+$"
Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME, pattern=_PRINTABLE)]
CaseName = Annotated[str, StringConstraints(min_length=1, max_length=MAX_CASE_NAME, pattern=_PRINTABLE)]
# One segment of a URL's path: no slash, and not the dots that clients resolve away.
_SEGMENT = r"^\.*[^\x00-\x1f\x7f/.][^\x00-\x1f\x7f/]*$"
Segment = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME, pattern=_SEGMENT)]
Digest = Annotated[str, StringConstraints(max_length=128, pattern=r"^[^\x00-\x1f\x7f]*$")]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Nanoseconds = Annotated[float, Field(ge=0, le=1e18)]
Measure = Annotated[float, WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"enum": ["inf", "nan"]}]})]


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("the year must lie between 1970 and 9998")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, AfterValidator(_in_utc)]


@with_config(ConfigDict(extra="forbid"))
class Result(TypedDict):
    """One case in one run. `null` means the same as an absent field."""

    op: Name
    dtype: Name
    case: CaseName
    status: Status
    max_abs_error: NotRequired[Measure | None]
    max_rel_error: NotRequired[Measure | None]
    max_ulp_error: NotRequired[Measure | None]
    budget_used: NotRequired[Measure | None]
    times_ns: NotRequired[Annotated[list[Nanoseconds], Field(max_length=MAX_SAMPLES)] | None]
    message: NotRequired[Annotated[str, StringConstraints(max_length=MAX_MESSAGE)] | None]
    input_digest: NotRequired[Digest | None]
    output_digest: NotRequired[Digest | None]
    accuracy: NotRequired[AccuracyClass | None]
    reference: NotRequired[Name | None]  # what it was judged against, where that is not its own float64 truth
    elements: NotRequired[Count | None]  # in all of its inputs
    compile_ns: NotRequired[Nanoseconds | None]
    evidence: NotRequired[dict[str, Any] | None]


def _settled(result: Result) -> Result:
    result["dtype"] = canonical_dtype(result["dtype"])
    if not result["dtype"]:
        raise ValueError("dtype is blank")
    fields: Mapping[str, Any] = result
    for name in MEASURES:
        if (fields.get(name) or 0.0) < 0.0:
            raise ValueError(f"{name} is negative")
    if result["status"] == "pass" and not (result.get("budget_used") or 0.0) <= 1.0:
        raise ValueError(f"status is pass, but budget_used is {result['budget_used']}: above 1 fails")
    return result


ValidResult = Annotated[Result, AfterValidator(_settled)]


@with_config(ConfigDict(extra="forbid"))
class ResultBatch(TypedDict):
    results: Annotated[list[ValidResult], Field(fail_fast=True)]


@with_config(ConfigDict(extra="forbid"))
class Selection(TypedDict, total=False):
    """The part of a suite that a run chose. An absent or empty list means all."""

    op: list[Name]  # globs
    dtype: list[Annotated[Name, AfterValidator(canonical_dtype)]]
    case: list[CaseName]  # exact names


@with_config(ConfigDict(extra="forbid"))
class RunInfo(TypedDict):
    """The body of `PUT /runs/{id}`."""

    project: Segment
    backend: Name
    hardware: Name
    revision: Name
    branch: NotRequired[Name | None]
    suite: NotRequired[Name | None]
    selection: NotRequired[Selection | None]
    shards: NotRequired[Annotated[int, Field(ge=1, le=10_000)] | None]
    committed_at: NotRequired[Moment | None]
    started_at: NotRequired[Moment | None]
    base_revision: NotRequired[Name | None]
    environment: NotRequired[dict[str, Any] | None]
    planned: NotRequired[Count | None]  # results to expect from all shards together


RESULT: TypeAdapter[Result] = TypeAdapter(ValidResult)
RESULT_BATCH = TypeAdapter(ResultBatch)
RUN_INFO = TypeAdapter(RunInfo)
RUN_ID: TypeAdapter[str] = TypeAdapter(Segment)


def explain(error: ValidationError, most: int = 3) -> str:
    """A validation error in one line that names each field at fault."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:most]:
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
        text = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "string_pattern_mismatch":
            is_segment = problem["ctx"]["pattern"] == _SEGMENT
            text = "must hold no control character" + (" or slash, and more than dots" if is_segment else "")
        problems.append(f"{where}: {text}" if where else text)
    rest = error.error_count() - len(problems)
    return "; ".join(problems) + (f"; and {rest} more" if rest else "")


def clip(text: str, most: int = MAX_MESSAGE) -> str:
    """Valid Unicode of at most `most` characters. Both ends stay: one names the fault, the other its cause."""
    if len(text) > most:
        half = (most - 3) // 2
        text = f"{text[:half]} … {text[-half:]}"
    return text.encode(errors="replace").decode()


def with_message_cut(result: Any) -> Any:
    """A message that is too long costs its middle, and not the result. `result` need not be valid yet."""
    message = result.get("message") if isinstance(result, dict) else None
    return {**result, "message": clip(message)} if isinstance(message, str) and len(message) > MAX_MESSAGE else result


def wire(value: Any) -> Any:
    """`value` with its non-finite numbers as the strings "inf", "-inf" and "nan"."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    # orjson writes a non-finite number as null, so only then is the walk needed.
    if not isinstance(value, dict | list | tuple) or b"null" not in orjson.dumps(value):
        return value
    if isinstance(value, dict):
        return {key: item if type(item) in _PLAIN else wire(item) for key, item in value.items()}
    return [item if type(item) in _PLAIN else wire(item) for item in value]


def dumps(value: Any) -> bytes:
    """JSON as it travels. orjson leaves 4 KiB of room in each answer, so copy those that are kept by the thousand."""
    encoded = orjson.dumps(value, option=orjson.OPT_UTC_Z)
    return orjson.dumps(wire(value), option=orjson.OPT_UTC_Z) if b"null" in encoded else encoded
