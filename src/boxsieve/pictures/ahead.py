"""Reading and preparing pictures in threads, a bounded way ahead of their use."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from boxsieve.backends.options import get_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def ahead(
    work: Callable[[Item], Result], items: Iterable[Item], depth: int = 8, threads: int = 8
) -> Generator[Result, None, None]:
    """As ``map``, with at most ``depth`` further items under way. One thread keeps their order."""
    pool = ThreadPoolExecutor(min(threads, depth, get_threads()))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
