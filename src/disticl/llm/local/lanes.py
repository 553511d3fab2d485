"""Overlap the work on a stream of batches, so that neither a CPU nor a GPU waits for Python."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from threading import Event
from typing import TypeVar

import torch

T = TypeVar("T")


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Make each item in another thread, while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def side_by_side(lanes: Sequence[Iterator[T]]) -> Iterator[T]:
    """Yield the lanes' items as they come. A failure in one stops them all.

    Each lane gets a share of the CPU's threads, since threads that share one batch wait for each
    other after every operation.
    """
    threads, stopping = torch.get_num_threads(), Event()
    items: SimpleQueue[T | None] = SimpleQueue()

    def drive(number: int) -> None:
        try:
            torch.get_num_threads()  # a new thread's first call resets its count
            torch.set_num_threads((threads + number) // len(lanes))
            for item in lanes[number]:
                items.put(item)
                if stopping.is_set():
                    break
        except BaseException:
            stopping.set()
            raise
        finally:
            items.put(None)

    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            drivers = [pool.submit(drive, number) for number in range(len(lanes))]
            for _ in drivers:
                yield from iter(items.get, None)
            for driver in drivers:
                driver.result()
        finally:
            stopping.set()
            pool.shutdown()
            torch.set_num_threads(threads)
