"""Having a few requests under way at once, so that this side, the network and the server do not wait for each other."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")
_AT_ONCE = 4


def overlapped(jobs: Iterable[Callable[[], _T]]) -> Iterator[_T]:
    """Their results in order. An executor would not do: after Ctrl-C it waits for a server that does not answer."""
    begun: deque[Future[_T]] = deque()
    for job in jobs:
        begun.append(Future())
        threading.Thread(target=_settle, args=(begun[-1], job), daemon=True).start()
        if len(begun) == _AT_ONCE:
            yield begun.popleft().result()
    yield from (future.result() for future in begun)


def _settle(future: Future[_T], job: Callable[[], _T]) -> None:
    try:
        future.set_result(job())
    except Exception as error:  # noqa: BLE001 (it is raised where the result is taken)
        future.set_exception(error)
