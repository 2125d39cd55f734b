"""Where a listing goes on: after a name, or at a place in a ranking."""

from bisect import bisect_right
from collections.abc import Sequence

from skillgrove.errors import SkillgroveError


def position_after(names: Sequence[str], cursor: str | None) -> int:
    """Where a page starts. Cursors hold a name, so edits between pages neither skip nor repeat a skill."""
    if not cursor:
        return 0
    if not cursor.startswith("after:"):
        raise invalid_cursor()
    return bisect_right(names, cursor.removeprefix("after:"))


def cursor_at(names: Sequence[str], position: int) -> str | None:
    return f"after:{names[position - 1]}" if position < len(names) else None


def position_in(cursor: str | None) -> int:
    """Where a page of a ranking starts."""
    kind, _, rank = (cursor or "rank:0").partition(":")
    if kind != "rank" or not (rank.isascii() and rank.isdigit() and len(rank) < 10):
        raise invalid_cursor()
    return int(rank)


def rank_cursor(start: int, total: int, count: int) -> str | None:
    return f"rank:{start + count}" if count and start + count < total else None


def invalid_cursor() -> SkillgroveError:
    hint = "Pass back the last page's cursor unchanged, with the same query, or leave it out to start again."
    return SkillgroveError("invalid_cursor", "The cursor is not one that this listing gave.", hint)
