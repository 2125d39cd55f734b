"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

_T = TypeVar("_T")


def track(items: Sequence[_T], label: str) -> Iterable[_T]:
    if not items or not sys.stderr.isatty():
        return items
    from rich import progress
    from rich.console import Console

    return progress.track(items, f"{label} {len(items):,} skills", console=Console(stderr=True), transient=True)
