"""Keeping an answer within a budget of JSON bytes, without losing anything."""

import re
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from skillgrove.packages.text import in_prose

MAX_RESULT_BYTES = 40_000

_T = TypeVar("_T")
_HEADING = re.compile(r"^#{1,6}[ \t]", re.MULTILINE)


def size(value: object) -> int:
    return len(msgspec.json.encode(value))


def fitting(items: Iterable[_T], budget: int) -> list[_T]:
    """As many leading items as fit."""
    kept = []
    for item in items:
        budget -= size(item) + 1
        if budget < 0:
            break
        kept.append(item)
    return kept


def clipped(names: list[str], budget: int) -> list[str]:
    """As many as fit, and then how many more there are."""
    kept = fitting(names, budget)
    return [*kept, f"and {len(names) - len(kept)} more"] if len(kept) < len(names) else kept


def page_end(text: str, start: int, budget: int) -> int:
    """Where the page that begins at `start` ends: at a heading, else a paragraph, else a line, else anywhere."""
    end = min(len(text), start + budget)
    while (needed := size(text[start:end])) > budget:
        end = start + (end - start) * budget // needed
    if end == len(text):
        return end
    # Breaks in the first quarter are passed over, or a long section would make many tiny pages.
    earliest = start + (end - start) // 4
    heading = max((found.start() for found in in_prose(_HEADING, text, start, end)), default=0)
    breaks = (heading, text.rfind("\n\n", start, end) + 2, text.rfind("\n", start, end) + 1)
    return next((at for at in breaks if at > earliest + 1), end)
