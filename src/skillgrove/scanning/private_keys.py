"""Private keys. A header alone is documentation; it takes a body to make a key."""

import re
from collections.abc import Iterator

from skillgrove.scanning.patterns import Pattern
from skillgrove.scanning.randomness import looks_generated

_HEADER = Pattern(r"BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)? ?-+|Private-Lines: \d+|AGE-SECRET-KEY-1")
_NEXT_MARKER = Pattern(r"(?:BEGIN|END) |Private-|AGE-SECRET")
_BODY_LINE = re.compile(rb"[A-Za-z0-9+/]{16,}")
# The private part of a JSON Web Key.
_WEB_KEY = Pattern(r'"d": *"[\w-]{42,}')
_MAX_WEB_KEY = 4096
_MAX_BODY = 8192
# Room for headers such as `DEK-Info`, and for the quotes and indentation of a key that is written in code.
_MAX_GAP = 160
# Digits of Base64 in the smallest whole key (Ed25519), and in more of a cut key than a manual would show.
_WHOLE, _CUT = 58, 180


def find(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Where each real-looking key starts and ends, and its body."""
    yield from _under_headers(data)
    for start, end in _WEB_KEY.spans(data):
        body = data[start:end].rpartition(b'"')[2]
        if b'"kty"' in data[max(start - _MAX_WEB_KEY, 0) : end + _MAX_WEB_KEY] and looks_generated(body):
            yield start, end, body


def _under_headers(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    position = 0
    while header := _HEADER.find(data, position):
        start, position = header
        marker = _NEXT_MARKER.find(data, position, position + _MAX_BODY)
        text = data[position : marker[0] if marker else position + _MAX_BODY]
        body, length = _body(text)
        closed = marker is not None and not data.startswith(b"BEGIN", marker[0]) and b"..." not in text
        # "MII" announces a structure of 256 bytes or more, so a line or two of it is not a whole key.
        whole = (closed and not body.startswith(b"MII")) or data.startswith(b"AGE", start)
        if len(body) >= (_WHOLE if whole else _CUT) and _is_real(body):
            position += length
            yield start, position, body


def _body(text: bytes) -> tuple[bytes, int]:
    lines, end = [], 0
    for line in _BODY_LINE.finditer(text.replace(b"\\n", b"  ")):
        if line.start() - end > _MAX_GAP:
            break
        lines.append(line[0])
        end = line.end()
    return b"".join(lines), end


def _is_real(body: bytes) -> bool:
    # Real keys begin with fixed structure and can end with a comment, so any random stretch decides.
    return any(looks_generated(body[at : at + 48]) for at in range(max(len(body) - 48, 0), -1, -48))
