"""The HTTP client."""

import gzip
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self
from urllib.parse import quote

import httpx
import orjson

from opboard.errors import BadInput, Refused, Unreachable
from opboard.models import Result, RunInfo, dumps

TIMEOUT = httpx.Timeout(60, connect=5)
_BATCH_RESULTS = 10_000
_BATCH_BYTES = 8 * 2**20
_GZIP_FROM_BYTES = 4096


def run_path(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='')}"


class Client:
    """A connection to one server. `token` defaults to `OPBOARD_TOKEN`."""

    def __init__(self, server: str, token: str | None = None) -> None:
        self.server = server.rstrip("/")
        token = (os.environ.get("OPBOARD_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise BadInput("the token holds characters that no token has: check OPBOARD_TOKEN")
        try:
            url = httpx.URL(f"{self.server}/api/v1")
        except httpx.InvalidURL as error:
            raise BadInput(f"{server!r} is not a server's URL: {error}") from None
        if url.scheme not in ("http", "https") or not url.host:
            raise BadInput(f"{server!r} is not a server's URL: write it like http://127.0.0.1:8000")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=TIMEOUT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def put_run(self, run_id: str, info: RunInfo) -> None:
        self.request("PUT", run_path(run_id), body=dumps(info))

    def post_results(self, run_id: str, results: Iterable[Result]) -> None:
        self.post_encoded_results(run_id, map(dumps, results))

    def post_encoded_results(self, run_id: str, results: Iterable[bytes]) -> None:
        """Post results that are JSON already, in as many calls as their size needs."""
        for batch in _batches(results):
            self.request("POST", f"{run_path(run_id)}/results", body=b'{"results":[%b]}' % b",".join(batch))

    def finish_run(self, run_id: str, shard: int | None = None) -> None:
        self.request("POST", f"{run_path(run_id)}/finish", body=dumps({"shard": shard} if shard else {}))

    def items(self, path: str, params: Mapping[str, Any] | None = None) -> Iterator[Any]:
        """Every item of a list call, page after page."""
        page = self.request("GET", path, params=params)
        yield from page["items"]
        while page["next"] is not None:
            page = self.request("GET", path, params={**(params or {}), "cursor": page["next"]})
            yield from page["items"]

    def request(
        self, method: str, path: str, *, body: bytes | None = None, params: Mapping[str, Any] | None = None
    ) -> Any:
        """The JSON answer to one call under `/api/v1`."""
        headers = {"Content-Type": "application/json"} if body is not None else {}
        if body is not None and len(body) >= _GZIP_FROM_BYTES:
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        query = {key: value for key, value in (params or {}).items() if value is not None}
        try:
            response = self._http.request(method, path, content=body, params=query, headers=headers)
        except httpx.RequestError as error:
            raise Unreachable(f"cannot reach {self.server}: {error or type(error).__name__}") from None
        return self._answer(response)

    def _answer(self, response: httpx.Response) -> Any:
        status = response.status_code
        try:
            answer = orjson.loads(response.content or b"null")
        except orjson.JSONDecodeError:
            if response.is_success:
                raise Refused(f"{self.server} is not an opboard server: its answer is not JSON", status) from None
            answer = None
        if response.is_success:
            return answer
        detail = answer.get("detail") if isinstance(answer, dict) else None
        message = f"{self.server} answered {status}: {detail or response.reason_phrase}"
        if response.is_server_error or status in (408, 429):
            raise Unreachable(message)
        if response.has_redirect_location:
            message += f"; it points to {response.headers['location']}"
        raise Refused(message + (" (the token comes from OPBOARD_TOKEN)" if status in (401, 403) else ""), status)


def _batches(results: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for result in results:
        batch.append(result)
        size += len(result)
        if len(batch) == _BATCH_RESULTS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
