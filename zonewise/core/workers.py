"""Work spread over threads, with results in a fixed order."""

import os
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from zonewise.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


_cluster: ContextVar[Any] = ContextVar("cluster", default=None)


def worker_count(workers: int | None = None) -> int:
    """`workers`, or else every core that this process may use."""
    if workers is not None:
        return max(1, workers)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """Like `map`, on threads. Few results wait at a time, so memory stays bounded."""
    count = worker_count(workers)
    if count == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(count)
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Inside the block, `map_on_cluster` uses the Dask scheduler at `address`, if one is given."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "A scheduler needs Dask. Install Zonewise with its `cluster` extra."
        ) from error
    try:
        client = Client(address, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start it, or correct the address."
        ) from error
    token = _cluster.set(client)
    try:
        client.wait_for_workers(1)
        yield
    finally:
        _cluster.reset(token)
        client.close()


def has_cluster() -> bool:
    return _cluster.get() is not None


def map_on_cluster(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on the cluster if there is one. Dask repeats a lost worker's items."""
    client = _cluster.get()
    if client is None:
        yield from map(function, items)
        return
    import cloudpickle

    waiting: deque[Any] = deque()
    for item in items:
        # As bytes, so that Dask neither walks through the item nor hashes it. Items are large on
        # purpose, and only a few are under way at once.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            packed = cloudpickle.dumps((function, item))
            waiting.append(client.submit(_call_packed, packed, pure=False))
        while len(waiting) > sum(client.nthreads().values()) + 1:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _call_packed(packed: bytes) -> Any:
    function, item = pickle.loads(packed)
    return function(item)
