"""Numbers, times and other people's text, as a page shows them."""

import json
import re
import time
from datetime import UTC, datetime

# They reorder or hide the text around them, or cannot be sent at all.
_HIDING = (
    "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u115f\u1160\u200b\u2028-\u202e\u2060-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb"
    "\ud800-\udfff\U0001d173-\U0001d17a\U000e0000-\U000e00ff"
)
# Emoji and several scripts need one or two of these after a letter of their own, and a keycap needs one after a digit.
_JOINING = "\u034f\u061c\u180b-\u180f\u200c-\u200f\ufe00-\ufe0f\U000e0100-\U000e01ef"
_UNSEEN = re.compile(f"[{_HIDING}{_JOINING}]+")
_NEEDED = re.compile(f"(?<=[^\0-\x7f])[{_JOINING}]{{1,2}}|(?<=[0-9#*])\ufe0f")
_BYTES_PER_TOKEN = 4
_SPANS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def visible(text: str) -> str:
    """A reviewer must see all that an agent would read."""
    return text if text.isascii() and text.isprintable() else _UNSEEN.sub(_spelt, text)


def _spelt(run: re.Match[str]) -> str:
    if _NEEDED.fullmatch(run.string, *run.span()):
        return run[0]
    return "".join(f"⟨U+{ord(letter):04X}⟩" for letter in run[0])


def number(value: int) -> str:
    return f"{value:,}"


def brief(value: int) -> str:
    return next(
        (f"{value / unit:g}{letter}" for unit, letter in ((10**6, "M"), (1000, "k")) if value >= unit), str(value)
    )


def count(value: int, noun: str, plural: str = "") -> str:
    return f"{value:,} {noun if value == 1 else plural or noun + 's'}"


def size(value: int) -> str:
    if value < 1000:
        return f"{value} B"
    return f"{value / 1e3:.1f} kB" if value < 999_950 else f"{value / 1e6:,.1f} MB"


def tokens(size_in_bytes: int) -> str:
    """An estimate, so it has two figures."""
    value = int(float(f"{size_in_bytes / _BYTES_PER_TOKEN:.2g}"))
    return f"{value:,}" if value < 1e6 else f"{value / 1e6:g} million"


def moment(value: int | str) -> datetime:
    return datetime.fromisoformat(value) if isinstance(value, str) else datetime.fromtimestamp(value, UTC)


def ago(then: datetime) -> str:
    seconds = time.time() - then.timestamp()
    if abs(seconds) > 30.5 * 86_400:
        return date(then)
    span = next((count(round(abs(seconds) / length), unit) for unit, length in _SPANS if abs(seconds) >= length), None)
    if seconds < -5:
        return f"in {span or 'under a minute'}"
    return f"{span} ago" if span else "just now"


def date(then: datetime) -> str:
    return f"{then.day} {then:%b %Y}"


def day(text: str) -> str:
    then = datetime.fromisoformat(text)
    return f"{then.day} {then:%b}"


def as_json(value: object, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
