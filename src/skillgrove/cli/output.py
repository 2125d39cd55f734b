"""Writing to the terminal. Names and descriptions come from strangers, so they are shown as text, never obeyed."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from skillgrove.errors import SkillgroveError

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}

Piece = str | tuple[str, str]
"""Text, or text with a Rich style such as "bold red"."""


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(*pieces: Piece, err: bool = False) -> None:
    """Print one line, to standard error if `err`. Styles apply only on a terminal."""
    stream = sys.stderr if err else sys.stdout
    styled = [(printable(piece), "") if isinstance(piece, str) else (printable(piece[0]), piece[1]) for piece in pieces]
    line = "".join(text for text, _ in styled) + "\n"
    if stream.isatty():
        from rich.console import Console
        from rich.text import Text

        # Not printed by this console, which would write past a progress bar instead of above it.
        console = Console(file=stream, soft_wrap=True)
        with console.capture() as rendered:
            console.print(Text.assemble(*styled))
        line = rendered.get()
    print(line, end="", file=stream, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def say_bytes(content: bytes) -> None:
    """For what is meant to be saved as a file, whatever the terminal's encoding."""
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def say_diff(diff: str) -> None:
    for line in diff.split("\n")[:-1]:
        say((line, _DIFF_STYLES.get(line[:1], "")))


def table(rows: Sequence[Sequence[object]], *, empty: str = "", clip: bool = True) -> None:
    """Aligned columns. On a terminal the last one is cut to fit, if `clip`."""
    if not rows and empty:
        say(empty, err=True)
    cells = [[" ".join(str(cell).split("\n")) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    room = max(shutil.get_terminal_size().columns - sum(widths[:-1]), 20) if clip and sys.stdout.isatty() else None
    lines = []
    for *first, last in cells:
        last = last if room is None or len(last) <= room else last[: room - 1] + "…"
        lines.append(("".join(cell.ljust(width) for cell, width in zip(first, widths, strict=False)) + last).rstrip())
    if lines:
        say("\n".join(lines))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def own_command() -> str:
    """How the user can run Skillgrove again: it need not be on their PATH."""
    if shutil.which("skillgrove"):
        return "skillgrove"
    return shlex.join([sys.executable, "-m", "skillgrove"] if sys.argv[0].endswith(".py") else sys.argv[:1])


def fail(error: SkillgroveError, status: int = 1) -> NoReturn:
    if "--json" in sys.argv or os.environ.get("SKILLGROVE_JSON", "").lower() in ("1", "true", "t", "yes", "y"):
        with suppress(OSError):  # Standard output may be what failed.
            print(json.dumps({"error": error.as_json()}))
    say(("error: ", "bold red"), error.message, err=True)
    say(f"  {error.hint}", err=True)
    sys.exit(status)
