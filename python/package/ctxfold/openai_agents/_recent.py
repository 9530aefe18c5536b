"""A memory of bounded size, since the filter is never told that a run has ended."""

import threading
from collections.abc import Hashable

# Far more than the runs that one process has under way.
_CAPACITY = 10_000


class Recent:
    """Numbers by key. When it is full, the one that was set longest ago is forgotten."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> int | None:
        with self._lock:
            return self._numbers.get(key)

    def set(self, key: Hashable, number: int) -> None:
        with self._lock:
            self._numbers.pop(key, None)
            self._numbers[key] = number
            if len(self._numbers) > _CAPACITY:
                del self._numbers[next(iter(self._numbers))]
