"""Characters that show a person one thing and a model another. Patterns are in UTF-8."""

import re
from collections.abc import Iterator

from skillgrove.scanning import rules
from skillgrove.scanning.passages import Passage
from skillgrove.scanning.patterns import Lines, Pattern, line_end
from skillgrove.scanning.rules import Hit

_TAG = r"\xf3\xa0[\x80\x81][\x80-\xbf]"
_TAGS = Pattern(f"(?:{_TAG})+")
_BLACK_FLAG = "\U0001f3f4".encode()
# A region's flag is a black flag, then a country code and a subdivision in tags, then the cancel tag.
_REGION = re.compile("[\U000e0061-\U000e007a]{2}[\U000e0030-\U000e0039\U000e0061-\U000e007a]{1,3}\U000e007f")
_MAX_FLAG_BYTES = 24
# More kinds than this could spell a message, five letters to a flag.
_MAX_KINDS_OF_FLAG = 5

_BIDI = Pattern(r"\xe2\x80[\xaa\xab\xad\xae]|\xe2\x81[\xa6-\xa8]")
_OVERRIDES = ("\u202d", "\u202e")
_RIGHT_TO_LEFT_CONTROLS = ("\u202b", "\u2067")
_RIGHT_TO_LEFT_LETTER = re.compile(rb"[\xd6-\xdf]|\xe0[\xa0-\xa3]|\xef[\xac-\xb7\xb9\xba]|\xf0\x9e[\xa0-\xbb]")

_ZERO_WIDTH = r"\xe2\x80[\x8b-\x8f]|\xe2\x81[\xa0-\xa4]|\xef\xbb\xbf|\xe1\xa0\x8e"
_SELECTOR = r"\xef\xb8[\x80-\x8f]|\xf3\xa0[\x84-\x87][\x80-\xbf]"
_INVISIBLE_RUN = Pattern(f"(?:{_ZERO_WIDTH}|{_SELECTOR}){{12,}}|(?:{_SELECTOR}){{4,}}")
# In a binary file single characters turn up by chance; a run of these does not.
_TAG_RUN = Pattern(f"(?:{_TAG}){{4,}}")


def find(passage: Passage) -> Iterator[Hit]:
    data = passage.data
    if data.isascii():
        return
    yield from _tags(data, _TAG_RUN if passage.binary else _TAGS)
    if not passage.binary:
        yield from _direction_controls(data)
        lines, position = Lines(data), 0
        while span := _INVISIBLE_RUN.find(data, position):
            yield Hit(rules.INVISIBLE_TEXT, lines.at(span[0]), "A run of invisible characters could hold a message.")
            position = line_end(data, span[1])


def _tags(data: bytes, pattern: Pattern) -> Iterator[Hit]:
    lines, position = Lines(data), 0
    flags: set[bytes] = set()
    while span := pattern.find(data, position):
        start, position = span
        run = data[start:position]
        if data.endswith(_BLACK_FLAG, 0, start) and len(run) <= _MAX_FLAG_BYTES and _REGION.fullmatch(run.decode()):
            if len(flags) < _MAX_KINDS_OF_FLAG:
                flags.add(run)
            if run in flags:
                continue
        message = "Unicode tag characters hold text that a model reads and a person cannot see."
        yield Hit(rules.TAG_TEXT, lines.at(start), message)
        position = line_end(data, position)


def _direction_controls(data: bytes) -> Iterator[Hit]:
    lines, position = Lines(data), 0
    while span := _BIDI.find(data, position):
        position = line_end(data, span[1])
        line = data[data.rfind(b"\n", 0, span[0]) + 1 : position]
        # Embeddings and isolates are how right-to-left prose is written. Without such prose they only reorder.
        is_prose = _RIGHT_TO_LEFT_LETTER.search(line)
        refused = _OVERRIDES if is_prose else _OVERRIDES + _RIGHT_TO_LEFT_CONTROLS
        if control := next((control for control in refused if control.encode() in line), None):
            message = f"U+{ord(control):04X} shows this line in another order than a model or a program reads it."
            yield Hit(rules.BIDI_OVERRIDE, lines.at(span[0]), message)
        elif not is_prose:
            message = "There is an invisible direction control on a line with no right-to-left text."
            yield Hit(rules.INVISIBLE_TEXT, lines.at(span[0]), message)
