"""Characters that show a person one thing and a model another. Patterns are in UTF-8."""

from collections.abc import Iterator

from skillgrove.scanning import rules
from skillgrove.scanning.passages import Passage
from skillgrove.scanning.patterns import Pattern
from skillgrove.scanning.rules import Hit

_TAG = r"\xf3\xa0[\x80\x81][\x80-\xbf]"
# The flags that are drawn with tags. Any other "region" could spell a message.
_FLAGS = tuple(
    f"\U0001f3f4{''.join(chr(0xE0000 + ord(letter)) for letter in region)}\U000e007f".encode()
    for region in ("gbeng", "gbsct", "gbwls", "ustx")
)
_ZERO_WIDTH = r"\xe2\x80[\x8b-\x8f]|\xe2\x81[\xa0-\xa4]|\xef\xbb\xbf|\xe1\xa0\x8e"
_SELECTOR = r"\xef\xb8[\x80-\x8f]|\xf3\xa0[\x84-\x87][\x80-\xbf]"
# Anything but a line break or a letter of Hebrew, Arabic or another right-to-left script.
_LEFT_TO_RIGHT = r"(?:[^\n\xd6-\xdf\xe0\xef\xf0]|\xe0[^\n\xa0-\xa3]|\xef[^\n\xac-\xb7\xb9\xba]|\xf0[^\n\x9e])*"


def _outside_right_to_left_text(controls: str) -> Pattern:
    """Embeddings and isolates are how right-to-left prose is written. Without such prose they only reorder."""
    return Pattern(f"(?m)^{_LEFT_TO_RIGHT}(?:{controls}){_LEFT_TO_RIGHT}$")


_TAG_MESSAGE = "Unicode tag characters hold text that a model reads and a person cannot see."
_REORDERS = "shows this line in another order than a model or a program reads it."
_IN_TEXT = (
    (Pattern(_TAG), rules.TAG_TEXT, _TAG_MESSAGE),
    (Pattern(r"\xe2\x80[\xad\xae]"), rules.BIDI_OVERRIDE, f"U+202D or U+202E {_REORDERS}"),
    (_outside_right_to_left_text(r"\xe2\x80\xab|\xe2\x81\xa7"), rules.BIDI_OVERRIDE, f"U+202B or U+2067 {_REORDERS}"),
    (
        _outside_right_to_left_text(r"\xe2\x80\xaa|\xe2\x81[\xa6\xa8]"),
        rules.INVISIBLE_TEXT,
        "There is an invisible direction control on a line with no right-to-left text.",
    ),
    (
        Pattern(f"(?:{_ZERO_WIDTH}|{_SELECTOR}){{12}}|(?:{_SELECTOR}){{4}}"),
        rules.INVISIBLE_TEXT,
        "A run of invisible characters could hold a message.",
    ),
)
# In a binary file single characters turn up by chance; a run of tags does not.
_IN_BINARY = ((Pattern(f"(?:{_TAG}){{4}}"), rules.TAG_TEXT, _TAG_MESSAGE),)


def find(passage: Passage) -> Iterator[Hit]:
    data = passage.data
    if data.isascii():
        return
    for flag in _FLAGS:
        data = data.replace(flag, b" ")
    for pattern, rule, message in _IN_BINARY if passage.binary else _IN_TEXT:
        yield from (Hit(rule, line, message) for line in pattern.lines(data, rule.max_lines + 1))
