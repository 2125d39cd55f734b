"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

_T = TypeVar("_T")


def track(items: Sequence[_T], label: str) -> Iterable[_T]:
    if not items or not sys.stderr.isatty():
        return items
    from rich import progress
    from rich.console import Console

    return progress.track(items, f"{label} {len(items):,} skills", console=Console(stderr=True), transient=True)


@contextmanager
def share(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how much is done, and of how much."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
