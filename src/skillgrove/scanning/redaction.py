"""Masking credentials in a short text that is about to be shown or stored."""

import re
from functools import cache

from skillgrove.scanning import vendors
from skillgrove.scanning.randomness import looks_generated

_MASK = "[redacted]"
_WORD = re.compile(r"[A-Za-z0-9+=]{12,}(?:[_/-]+[A-Za-z0-9+=]+)*|[A-Za-z0-9+_=-]{20,}")
_SCATTERED = re.compile(r"[A-Za-z]\d+[A-Za-z]|\d[A-Za-z]+\d|[a-z][A-Z]{2}|[a-z][A-Z][a-z]?[A-Z]")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*+:)(?:[^\s/@]++(?=@)|(?!\d+\b)[^\s/@…]++(?=…))")
_ASSIGNED = re.compile(r"""(?i)((?:key|secret|token|passw(?:or)?d)["']? ?[:=] ?["']?|bearer )([^\s"'…]{6,})""")


def redact(text: str) -> str:
    """Errs towards masking, and needs no whole key: the text may have been cut anywhere."""
    text = _prefixed().sub(lambda found: found[1] + _MASK if _is_body(found[2], found[3]) else found[0], text)
    text = _URL_PASSWORD.sub(rf"\1{_MASK}", text)
    text = _ASSIGNED.sub(lambda found: found[1] + _MASK if _is_random(found[2]) else found[0], text)
    return _WORD.sub(lambda found: _MASK if _is_random(found[0]) else found[0], text)


def _is_body(text: str, cut: str) -> bool:
    return bool(cut) or _is_random(text) or (len(text) >= 16 and looks_generated(text.encode(), vouched=True))


def _is_random(text: str) -> bool:
    return _MASK not in text and bool(_SCATTERED.search(text[:96])) and looks_generated(text.encode(), vouched=True)


@cache
def _prefixed() -> re.Pattern[str]:
    return re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))({vendors.PREFIXES})([\w+/.=-]++)(?=(…?))")
