"""What all endpoints share: the database, bounded request bodies and JSON answers."""

import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import orjson
from fastapi import Depends, Path, Request, Response
from pydantic import TypeAdapter, ValidationError

from opboard.models import dumps, explain
from opboard_server.database import Database
from opboard_server.errors import DiskFull, Invalid, TooLarge, UnknownEncoding

MAX_BODY_BYTES = 32 * 2**20
MAX_SMALL_BODY_BYTES = 2**20
MAX_OBJECT_BYTES = 256 * 2**10
MAX_NESTING = 32

T = TypeVar("T")


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


Store = Annotated[Database, Depends(_database)]
PathId = Annotated[int, Path(ge=1, lt=2**31)]


class Json(Response):
    """JSON as it travels, without FastAPI's validation of what the server itself made."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return dumps(content)


@dataclass(frozen=True)
class Body:
    """A request's body as it came, so that unpacking and parsing can happen off the event loop."""

    file: IO[bytes]
    gzipped: bool
    limit: int

    def parse(self, adapter: TypeAdapter[T]) -> T:
        return parse_json(self.content(), adapter)

    def content(self) -> bytes:
        return b"".join(self.blocks(MAX_SMALL_BODY_BYTES))

    def blocks(self, size: int) -> Iterator[bytes]:
        self.file.seek(0)
        file = gzip.GzipFile(fileobj=self.file, mode="rb") if self.gzipped else self.file
        try:
            while block := file.read(size):
                _check_size(file.tell(), self.limit, " after gunzip")
                yield block
        except (OSError, EOFError, zlib.error):
            raise Invalid("Content-Encoding is gzip, but the body is not, or is cut short") from None


def parse_json(data: bytes, adapter: TypeAdapter[T]) -> T:
    try:
        return adapter.validate_json(data.removeprefix(b"\xef\xbb\xbf") or b"{}")
    except ValidationError as error:
        raise Invalid(explain(error)) from None


def _check_size(size: int, limit: int, when: str = "") -> None:
    if size > limit:
        raise TooLarge(f"the body is larger than {limit // 2**20} MiB{when}")


async def read_body(request: Request, limit: int, file: IO[bytes]) -> Body:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise UnknownEncoding("Content-Encoding must be gzip, or absent")
    _check_size(int(request.headers.get("content-length", 0)), limit)
    async for piece in request.stream():
        _check_size(file.tell() + len(piece), limit)
        try:
            file.write(piece)
        except OSError as error:
            raise DiskFull(f"the server cannot hold the body ({error.strerror}): nothing was stored") from None
    return Body(file, encoding == "gzip", limit)


async def _small_body(request: Request) -> Body:
    if not hasattr(request.state, "body"):
        request.state.body = await read_body(request, MAX_SMALL_BODY_BYTES, io.BytesIO())
    body: Body = request.state.body
    return body


async def read_form(request: Request) -> dict[str, str]:
    """The fields of a browser's form that are not blank."""
    fields = parse_qsl((await _small_body(request)).content().decode(errors="replace"))
    return {name: value.strip() for name, value in fields if value.strip()}


SmallBody = Annotated[Body, Depends(_small_body)]
Form = Annotated[dict[str, str], Depends(read_form)]


def takes(adapter: TypeAdapter[Any]) -> dict[str, Any]:
    """The `openapi_extra` of an endpoint that parses its `Body` with `adapter`."""
    schema = adapter.json_schema()
    definitions = schema.pop("$defs", {})

    def inlined(node: Any) -> Any:
        if isinstance(node, list):
            return [inlined(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return inlined(definitions[node["$ref"].rpartition("/")[2]])
        return {key: inlined(item) for key, item in node.items()}

    return {"requestBody": {"required": True, "content": {"application/json": {"schema": inlined(schema)}}}}


def check_object(value: dict[str, Any], field: str) -> bytes:
    """A free-form object as JSON, unless it is too deep or too large to keep."""
    try:
        encoded = dumps(value)
    except orjson.JSONEncodeError as error:
        raise Invalid(f"{field}: {error}") from None
    if len(encoded) > MAX_OBJECT_BYTES:
        raise Invalid(f"{field}: larger than {MAX_OBJECT_BYTES // 2**10} KiB")
    level: list[Any] = [value] if encoded.count(b"{") + encoded.count(b"[") > MAX_NESTING else []
    for _ in range(MAX_NESTING):
        if not level:
            break
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise Invalid(f"{field}: nested more than {MAX_NESTING} deep")
    return encoded
