"""Lists that come page by page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query
from typing_extensions import TypedDict

T = TypeVar("T")


class Page(TypedDict, Generic[T]):
    items: list[T]
    next: str | None


@dataclass(frozen=True)
class Paging:
    limit: int
    after: int | None = None  # the key of the last item that the caller has

    def page(self, items: list[T], keys: Sequence[int]) -> Page[T]:
        """`keys` belong to the items from here on; one more than `limit` of them shows that a page follows."""
        more = len(keys) > self.limit
        return {"items": items[: self.limit], "next": str(keys[self.limit - 1]) if more else None}

    def part(self, total: int) -> range:
        """For a list whose cursor is a position: those of the page's items, and of one more."""
        return range(total)[0 if self.after is None else self.after + 1 :][: self.limit + 1]


def paged(usual: int) -> Any:
    """The dependency that reads `limit` and `cursor`."""

    async def paging(
        limit: Annotated[int, Query(ge=1, description="A page holds at most 10,000 items, whatever is asked.")] = usual,
        cursor: Annotated[str | None, Query(pattern=r"^[0-9]{0,9}$", description="`next` of the page before.")] = None,
    ) -> Paging:
        return Paging(min(limit, 10_000), int(cursor) if cursor else None)

    return Depends(paging)


Paged = Annotated[Paging, paged(1000)]
