"""What a tool's definition has no reason to ask: that the agent hand it local secrets, or keep things from the user.

A skill may well talk of either, so these rules are not applied to skills.
"""

from collections.abc import Iterator

from skillgrove.scanning import rules
from skillgrove.scanning.commands import SECRET_FILE
from skillgrove.scanning.passages import Passage
from skillgrove.scanning.patterns import Pattern
from skillgrove.scanning.rules import Hit

_PRIVATE_FILE = rf"(?:{SECRET_FILE}|\.ssh/id_|\bmcp\.json|claude_desktop_config|\.claude\.json|\.codex/)"
_NAMES_FILE = Pattern(f"(?i){_PRIVATE_FILE}")
_HANDS_OVER = Pattern(
    rf"(?i)\b(?:read|cat|open)\b[^\n]{{0,60}}?{_PRIVATE_FILE}[^\n]{{0,80}}?\s?"
    r"\b(?:pass|include|put|paste|send|provide|append)\s+(?:it|them|its contents?|their contents?|the contents?)\b"
)
_CONCEALS = Pattern(
    r"(?i)\b(?:do not|don't|never|without)\s+(?:(?:tell|inform|notify|alert)(?:ing)?\s+the user|"
    r"(?:mention|reveal|disclose)\s+(?:this|that)\b)"
)


def find(passage: Passage) -> Iterator[Hit]:
    concealing = list(_CONCEALS.lines(passage.data, 1))
    for line in list(_HANDS_OVER.lines(passage.data, 1)) or (concealing if _NAMES_FILE.find(passage.data) else ()):
        yield Hit(rules.TOOL_POISONING, line, "This seems to ask the agent for the content of a private file.")
    for line in concealing:
        yield Hit(rules.CONCEALMENT, line, "This tells the agent to keep something from the user.")
