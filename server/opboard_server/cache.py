"""Values derived from a database, kept by this process. A key must name everything that its value depends on."""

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
        self._values: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, connection: Connection, key: Hashable, make: Callable[[], T]) -> T:
        key = (connection.engine, key)
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
        value = make()
        with self._lock:
            value = self._values.setdefault(key, value)
            weight = sum(map(self._weigh, self._values.values()))
            while weight > self._capacity and len(self._values) > 1:
                weight -= self._weigh(self._values.popitem(last=False)[1])
        return value
