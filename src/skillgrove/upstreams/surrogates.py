"""Half a surrogate pair, which JavaScript writes when a string is cut inside an emoji, and which the SDK refuses."""

import re

_ESCAPE = re.compile(rb"(?i)\\(?:\\|ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|(ud[89a-f][\da-f]{2}))")
_SUSPECT = re.compile(rb"\\u[dD]")


def mended(json_text: bytes) -> bytes:
    """With U+FFFD in the place of each, which is how it would be shown anyway."""
    if not _SUSPECT.search(json_text):
        return json_text
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], json_text)
