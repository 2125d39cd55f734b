"""Files and diffs as numbered lines, cut to what a browser shows with ease."""

import re
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

MOST_LINES, MOST_CHARACTERS = 5000, 500_000
_WORD = re.compile(r"\w+|\W")
_HUNK = re.compile(r"@@ -(\d+),\d+ \+(\d+),\d+ @@")


class Row(NamedTuple):
    kind: str
    old: int | None
    new: int | None
    text: str
    """If only part of a line has changed, this is what comes before that part."""
    changed: str = ""
    after: str = ""


@dataclass(frozen=True, slots=True)
class Diff:
    rows: list[Row]
    added: int
    removed: int
    is_cut: bool


def lines(text: str) -> tuple[list[str], bool]:
    """The first lines, and whether there is more."""
    every = text[:MOST_CHARACTERS].replace("\r\n", "\n").removesuffix("\n").split("\n", MOST_LINES)
    return every[:MOST_LINES], len(every) > MOST_LINES or len(text) > MOST_CHARACTERS


def diff(unified: str, most: int = MOST_LINES) -> Diff:
    body = unified.split("\n", 2)[-1]
    shown, is_cut = lines(body)
    rows, old, new = [], 0, 0
    for line in shown[:most] if body else ():
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            rows.append(Row("hunk", None, None, line))
        elif line.startswith("\\"):
            rows.append(Row("hunk", None, None, line[2:]))
        else:
            kind = {"+": "added", "-": "removed"}.get(line[:1], "same")
            rows.append(Row(kind, None if kind == "added" else old, None if kind == "removed" else new, line[1:]))
            old, new = old + (kind != "added"), new + (kind != "removed")
    return Diff(_narrowed(rows), body.count("\n+"), body.count("\n-"), is_cut or len(shown) > most)


def _narrowed(rows: list[Row]) -> list[Row]:
    """A skill's lines are whole paragraphs, in which one changed word is hard to find."""
    runs = [list(run) for _, run in groupby(rows, lambda row: row.kind)]
    for removed, added in pairwise(runs):
        if (removed[0].kind, added[0].kind) == ("removed", "added"):
            for at in range(min(len(removed), len(added))):
                old, new = _WORD.findall(removed[at].text), _WORD.findall(added[at].text)
                start = Prefix.similarity(old, new)
                end = Postfix.similarity(old[start:], new[start:])
                for run, words in ((removed, old), (added, new)) if start or end else ():
                    parts = words[:start], words[start : len(words) - end], words[len(words) - end :]
                    run[at] = Row(*run[at][:3], *map("".join, parts))
    return [row for run in runs for row in run]
