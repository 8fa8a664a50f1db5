"""The HTTP client."""

import gzip
import os
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, cast
from urllib.parse import quote

import httpx
import orjson
from pydantic import ValidationError

from opboard.answers import Cell, Difference, Point, Project, Regression, Run
from opboard.errors import BadInput, OpboardError, Refused, Unreachable
from opboard.gate_report import GateReport
from opboard.models import MEASURES, RESULT, Result, RunInfo, Status, dumps, explain, with_message_cut
from opboard.results_file import result_line
from opboard.wording import counted

TIMEOUT = httpx.Timeout(60, connect=5)
_BATCH_RESULTS = 10_000
_BATCH_BYTES = 8 * 2**20
_GZIP_FROM_BYTES = 4096
_PAGE = 5000

Names = str | Sequence[str]


def run_path(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='')}"


class Client:
    """A connection to one server. `server` defaults to `OPBOARD_SERVER`, and `token` to `OPBOARD_TOKEN`."""

    def __init__(self, server: str | None = None, token: str | None = None) -> None:
        server = (server or os.environ.get("OPBOARD_SERVER", "")).strip()
        if not server:
            raise BadInput("no server is named: give its URL with --server, or in OPBOARD_SERVER")
        if "@" in server:
            raise BadInput("the server's URL holds a user name or password: give a token in OPBOARD_TOKEN instead")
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
        # Loading the trusted certificates takes longer than most calls, and plain HTTP has none to check.
        self._http = httpx.Client(base_url=url, headers=headers, timeout=TIMEOUT, verify=url.scheme == "https")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def report(self, info: RunInfo, results: Iterable[Result], run_id: str | None = None) -> Run:
        """Send a whole run. `Reporter` also keeps results while the server is away."""
        run_id, encoded = run_id or str(uuid.uuid4()), _encoded(results)
        self.put_run(run_id, info)
        self.post_encoded_results(run_id, encoded)
        return self.finish_run(run_id)

    def put_run(self, run_id: str, info: RunInfo) -> Run:
        run = self.request("PUT", run_path(run_id), body=dumps(info))
        # Some other service's "OK" must not make us let go of results.
        if not isinstance(run, dict) or run.get("id") != run_id:
            raise Refused(f"{self.server} is not an opboard server: its answer is not the run", 200)
        return cast(Run, run)

    def post_results(self, run_id: str, results: Iterable[Result]) -> None:
        self.post_encoded_results(run_id, _encoded(results))

    def post_encoded_results(self, run_id: str, results: Iterable[bytes]) -> None:
        """Post results that are JSON already, in as many calls as their size needs."""
        for batch in _batches(results):
            self.request("POST", f"{run_path(run_id)}/results", body=b'{"results":[%b]}' % b",".join(batch))

    def finish_run(self, run_id: str, shard: int | None = None) -> Run:
        body = dumps({} if shard is None else {"shard": shard})
        return cast(Run, self.request("POST", f"{run_path(run_id)}/finish", body=body))

    def projects(self) -> Iterator[Project]:
        return self.items("/projects")

    def run(self, run_id: str) -> Run:
        return cast(Run, self.request("GET", run_path(run_id)))

    def disagreement(self, run_id: str, sent: Counter[Status]) -> str | None:
        """A case's first result stands, so a run that the server had already may not show what was sent to it."""
        lacking = counted(sent - Counter(self.run(run_id)["counts"]))
        return f"run {run_id} keeps the other results that it had for these cases ({lacking})" if lacking else None

    def wait(self, run_id: str, timeout: float = 60) -> Run:
        """The run, once it is finished and analysed, or abandoned."""
        deadline, pause = time.monotonic() + timeout, 0.01
        while (run := self.run(run_id))["state"] in ("open", "analysing"):
            if time.monotonic() >= deadline:
                raise OpboardError(f"run {run_id!r} is still {run['state']} after {timeout:g} s")
            time.sleep(pause := min(2 * pause, 1))
        return run

    def runs(
        self,
        project: str,
        *,
        branch: str | None = None,
        backend: str | None = None,
        hardware: str | None = None,
        suite: str | None = None,
        revision: str | None = None,
    ) -> Iterator[Run]:
        """The last to arrive comes first."""
        where = {"branch": branch, "backend": backend, "hardware": hardware, "suite": suite, "revision": revision}
        return self.items("/runs", {"project": project, **where})

    def results(
        self,
        run_id: str,
        *,
        op: Names = (),
        dtype: Names = (),
        case: Names = (),
        status: Status | Sequence[Status] = (),
    ) -> Iterator[Result]:
        where = {"op": op, "dtype": dtype, "case": case, "status": status, "limit": _PAGE}
        return map(_with_floats, self.items(f"{run_path(run_id)}/results", where))

    def history(
        self,
        project: str,
        op: str,
        dtype: str,
        case: str,
        *,
        backend: str | None = None,
        hardware: str | None = None,
        branch: str | None = None,
        runs: int | None = None,
    ) -> Iterator[Point]:
        """A case's results, oldest first, over the last `runs` runs of each backend and suite."""
        where = {"project": project, "op": op, "dtype": dtype, "case": case}
        within = {"backend": backend, "hardware": hardware, "branch": branch, "runs": runs}
        return map(_with_floats, self.items("/history", where | within))

    def matrix(self, project: str, *, branch: str | None = None, op: Names = (), dtype: Names = ()) -> Iterator[Cell]:
        where = {"project": project, "branch": branch, "op": op, "dtype": dtype}
        return map(_with_floats, self.items("/matrix", where))

    def gate(self, run_id: str, base: str | None = None) -> GateReport:
        return cast(GateReport, self.request("GET", f"{run_path(run_id)}/gate", params={"base": base}))

    def compare(self, base: str, head: str) -> Iterator[Difference]:
        return self.items("/compare", {"base": base, "head": head})

    def regressions(self, project: str, *, branch: str | None = None, state: Names = ()) -> Iterator[Regression]:
        """The unresolved ones, unless `state` asks for others or for "all"."""
        return self.items("/regressions", {"project": project, "branch": branch, "state": state})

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


def _encoded(results: Iterable[Result]) -> list[bytes]:
    """All are checked before any is sent, which also turns NumPy's numbers into plain ones."""
    encoded: list[bytes] = []
    try:
        for result in results:
            encoded.append(result_line(RESULT.validate_python(with_message_cut(result))))
    except ValidationError as error:
        raise BadInput(f"results[{len(encoded)}]: {explain(error)}") from None
    return encoded


def _with_floats(item: Any) -> Any:
    """The measures that travel as "inf" and "nan", as numbers again."""
    for name in MEASURES:
        if isinstance(item.get(name), str):
            item[name] = float(item[name])
    return item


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
