"""What every page takes from its request, and how it answers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from tempfile import TemporaryFile
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse
from pydantic import TypeAdapter, ValidationError

from opboard.errors import BadInput
from opboard.models import Name, explain
from opboard_server.access.guards import Caller, Reader
from opboard_server.database import Database
from opboard_server.errors import Invalid
from opboard_server.http import Store
from opboard_web import links
from opboard_web.downloads import Rows, as_csv, as_json, blocks
from opboard_web.filter import Filter
from opboard_web.rendering import render

T = TypeVar("T")
Tables = Mapping[str, Callable[[], Rows]]


def page(request: Request, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    def here(**changes: Any) -> str:
        """This page's address, with some parameters changed, or removed by None."""
        return links.query(**{**request.query_params, **changes}) or "?"

    caller: Caller = getattr(request.state, "caller", Caller())
    shared = {
        "user": caller,
        "here": here,
        "params": request.query_params,
        "server": str(request.base_url).rstrip("/"),
        "status": HTTPStatus(status),
        "project": None,
        "live": False,
    }
    return HTMLResponse(render(template, **{**shared, **context}), status)


def go_to(address: str) -> RedirectResponse:
    return RedirectResponse(address, HTTPStatus.SEE_OTHER)


def own_page(address: str) -> str:
    """`address`, unless it leads to another site."""
    return address if re.fullmatch(r"/(?!/)[!-\[\]-~]*", address) else "/"


def checked(adapter: TypeAdapter[T], fields: Any) -> T:
    try:
        return adapter.validate_python(fields)
    except ValidationError as error:
        raise Invalid(explain(error)) from None


@dataclass
class _Visit:
    request: Request
    caller: Caller
    database: Database
    q: str
    rows: int | None  # how many of its main table to show
    branch: str | None
    format: str | None
    table: str | None
    keys: tuple[str, ...] = ()
    filter_error: str | None = None

    def filter(self, *keys: str) -> Filter:
        """The filter box's meaning on a page that knows these keys. A mistake shows beside the box."""
        self.keys = keys
        try:
            return Filter.parse(self.q, keys)
        except BadInput as error:
            if self.format:
                raise Invalid(f"q: {error}") from None
            self.filter_error = str(error)
            return Filter()

    def answer(self, template: str, tables: Tables, /, **context: Any) -> Response:
        """The page, or one of its tables as a file."""
        if self.format is None:
            box = {"q": self.q, "filter_keys": self.keys, "filter_error": self.filter_error}
            return page(self.request, template, branch=self.branch, **box, **context)
        name = self.table or next(iter(tables))
        if name not in tables:
            raise Invalid(f"table: this page has {', '.join(tables)}")
        write, media_type = (as_csv, "text/csv") if self.format == "csv" else (as_json, "application/json")
        headers = {"Content-Disposition": f'attachment; filename="{name}.{self.format}"'}
        file = TemporaryFile()  # noqa: SIM115 (`blocks` closes it)
        write(tables[name](), file)
        return StreamingResponse(blocks(file), headers=headers, media_type=media_type)


async def _visit(
    request: Request,
    caller: Reader,
    database: Store,
    q: Annotated[str, Query(max_length=4000)] = "",
    rows: Annotated[int | None, Query(ge=1, le=1_000_000)] = None,
    branch: Name | None = None,
    format: Literal["csv", "json"] | None = None,
    table: str | None = None,
) -> _Visit:
    return _Visit(request, caller, database, q, rows, branch, format, table)


Visit = Annotated[_Visit, Depends(_visit)]
