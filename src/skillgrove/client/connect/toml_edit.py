"""Changing one key of a TOML text in place. Every comment survives, and other keys keep their exact text."""

import re
from collections import Counter
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from skillgrove.client.connect.changes import Change

_COMMENT = re.compile(r'''"""(?:[^\\]|\\.)*?"{3,5}|'{3}.*?'{3,5}|"(?:[^"\\]|\\.)*"|'[^']*'|(#[^\r\n]*)''', re.DOTALL)


def apply(text: str, change: Change) -> str:
    # tomlkit ends the lines that it adds with LF, whatever the file uses.
    if 0 < text.count("\r\n") == text.count("\n"):
        return apply(text.replace("\r\n", "\n"), change).replace("\n", "\r\n")
    document = tomlkit.parse(text)
    table: Any = document
    inline = False
    for parent in change.parents:
        table = table[parent]
        inline = inline or isinstance(table, InlineTable)
    if isinstance(change.value, dict) and not inline:
        return _append_table(text, change)
    if change.key not in table:
        table[change.key] = change.value
        return _lift_above_comments(text, document.as_string())
    if change.value is None:
        del table[change.key]
    else:
        table[change.key] = change.value
    return _restore_comments(text, document.as_string())


def _append_table(text: str, change: Change) -> str:
    """At the very end, where it cannot come between another table and the comment above that table."""
    value = change.value
    for key in reversed((*change.parents, change.key)):
        value = {key: value}
    gap = "" if not text or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
    return text + gap + tomlkit.dumps(value)


def _lift_above_comments(before: str, after: str) -> str:
    """tomlkit adds a key below the comments that end a table, though they describe the next table."""
    lines = after.split("\n")
    added = place = _first_changed_line(before, after)
    if "\n".join(lines[:added] + lines[added + 1 :]) != before:
        return after
    # With strings emptied, a line inside a multi-line one cannot pass for a comment.
    above = _COMMENT.sub(lambda found: found[1] or '""', "\n".join(lines[:added])).split("\n")
    while place and above and above.pop().strip()[:1] in ("", "#"):
        place -= 1
    lines.insert(place, lines.pop(added))
    return "\n".join(lines)


def _restore_comments(before: str, after: str) -> str:
    """Put the comments that left with a replaced or removed value above the first line that changed."""
    lost = Counter(_COMMENT.findall(before)) - Counter(_COMMENT.findall(after))
    lines = after.split("\n")
    place = _first_changed_line(before, after)
    lines[place:place] = filter(None, lost.elements())
    return "\n".join(lines)


def _first_changed_line(before: str, after: str) -> int:
    pairs = zip(before.split("\n"), after.split("\n"), strict=False)
    return next((number for number, (old, new) in enumerate(pairs) if old != new), 0)
