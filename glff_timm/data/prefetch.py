"""Decoding on threads, a bounded distance ahead of whoever uses the images."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched

WORKERS = min(8, os.cpu_count() or 1)


def prefetch[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, with the next few results being worked out meanwhile."""
    pool = ThreadPoolExecutor(WORKERS)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_threaded[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`prefetch` for many small jobs."""
    batches = batched(items, 64, strict=False)
    for results in prefetch(lambda batch: [work(item) for item in batch], batches):
        yield from results
