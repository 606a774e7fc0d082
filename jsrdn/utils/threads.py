"""Work that runs ahead of whoever takes its results."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from jsrdn.utils.environment import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

MIN_ITEMS = 2  # for each thread

_own = threading.local()


def own_cores() -> int:
    """How many cores the calling thread may keep busy. The threads of `map_ahead` share them."""
    return getattr(_own, "cores", None) or thread_count()


def map_ahead(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Result]:
    """In order. Unlike `Executor.map`, it holds only as many results as there are threads, and one more."""
    # With few items, one thread would often be left working alone on its share of the cores.
    if (threads := min(threads, len(items) // MIN_ITEMS)) < 2:
        yield from map(function, items)
        return
    pending, pool = (
        deque[Future[Result]](),
        ThreadPoolExecutor(threads, "", setattr, (_own, "cores", max(1, own_cores() // threads))),
    )
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
