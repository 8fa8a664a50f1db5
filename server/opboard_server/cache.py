"""Values derived from a database, kept by this process. A key and its version must name all that it depends on."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from sqlalchemy import Connection

T = TypeVar("T")


class Cache(Generic[T]):
    """Drops what was used least recently once its values weigh more than `capacity`, but never the newest."""

    def __init__(self, capacity: int, weigh: Callable[[T], int]) -> None:
        self._capacity = capacity
        self._weigh = weigh
        self._values: OrderedDict[Hashable, tuple[Hashable, T]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, connection: Connection, key: Hashable, make: Callable[[], T], version: Hashable = None) -> T:
        """Only one version of a key's value is kept."""
        key = (connection.engine, key)
        with self._lock:
            if (held := self._values.get(key)) and held[0] == version:
                self._values.move_to_end(key)
                return held[1]
        value = make()
        with self._lock:
            self._values[key] = version, value
            self._values.move_to_end(key)
            weight = sum(self._weigh(kept) for _, kept in self._values.values())
            while weight > self._capacity and len(self._values) > 1:
                weight -= self._weigh(self._values.popitem(last=False)[1][1])
        return value
