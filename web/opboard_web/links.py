"""The pages' addresses. Everything that a view shows follows from its address."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote


@lru_cache(maxsize=16_384)
def _escaped(text: str) -> str:
    return quote(text, safe=":")


def query(**params: Any) -> str:
    pairs = "&".join(f"{_escaped(name)}={_escaped(str(value))}" for name, value in params.items() if value)
    return f"?{pairs}" if pairs else ""


def project(name: str, page: str = "", /, **params: Any) -> str:
    return f"/p/{_escaped(name)}{page and f'/{page}'}{query(**params)}"


def operator(name: str, op: str, /, **params: Any) -> str:
    return project(name, f"ops/{_escaped(op)}", **params)


def case(name: str, result: Mapping[str, Any], /, **params: Any) -> str:
    named = {key: result.get(key) for key in ("op", "dtype", "case", "backend", "hardware")}
    return project(name, "case", **{**named, **params})


def run(id: str, /, **params: Any) -> str:
    return f"/runs/{_escaped(id)}{query(**params)}"


def compare(**params: Any) -> str:
    return f"/compare{query(**params)}"
