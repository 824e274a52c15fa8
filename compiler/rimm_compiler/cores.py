"""Spreads a long run of like jobs over the machine's cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Fewer items than this are not worth a process.
_LEAST_EACH = 64
_MOST_WORKERS = 16
_CHUNK = 16

_adopted: list[Callable[[Any], Any]] = []


def map_on_cores(work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """Workers are forked, so `work` may be any function, and what it changes is lost."""
    workers = min(len(os.sched_getaffinity(0)), len(items) // _LEAST_EACH, _MOST_WORKERS)
    # Another thread's locks would stay held in a fork, and a daemonic process may have no child.
    if workers < 2 or threading.active_count() > 1 or multiprocessing.current_process().daemon:
        return list(map(work, items))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _adopt, (work,)) as pool:
        return list(pool.map(_do, items, chunksize=_CHUNK))


def _adopt(work: Callable[[Any], Any]) -> None:
    _adopted.append(work)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A worker shares its parent's file locks, so it must not outlive one that is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(item: Any) -> Any:
    return _adopted[0](item)
