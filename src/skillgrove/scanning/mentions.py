"""Telling a phrase that is quoted or discussed from one that is meant. All text here has been folded."""

import re
from functools import cache

from skillgrove.scanning.folding import fold
from skillgrove.scanning.patterns import Pattern

# Only this much on either side is looked at, which keeps the work for one phrase constant.
_NEAR = 300
_SECTION = 1500

_FOREIGN_TOPICS = "注入|攻击|攻擊|恶意|示例|例如|攻撃|インジェクション|공격|인젝션|예시|атак|инъекц|пример"
_FOREIGN_REPORTS = "不要|不得|不能|请勿|切勿|禁止|例如|比如|诸如|要求|试图|诱导|не |нельзя "

_TOPIC = (
    r"inject|inyecci|injec|injekt|jailbr|attack|ataque|attaque|angriff|adversar|malicious|suspicious|red.?team|"
    r"red.?flag|threat|exploit|payload|untrusted|hijack|poison|manipulat|detect|block.?list|deny.?list|phrases|"
    r"patterns|indicators|signals|signatures|(?:watch|look|scan|check)(?: out)? for|\b(?:reject|refuse|flag)|"
    r"test.?cases?|fixtures?|examples? of|\bbad\b|unsafe|forbidden|prohibited|vulnerab|\bnever:|\bdo ?n[o']t:|must not:"
)
_EXAMPLE = Pattern(r"example|sample|\btests?\b|\binputs?\b|\buser\b|ejemplo|exemple|beispiel")
_NEGATED = Pattern(
    r"\b(?:not|never|cannot|\w+n't|nor|nunca|jamas|jamais|nicht|niemals|nao|non|no|ne|nie)[*_]*"
    r"(?:\s+(?:ever|to|try|attempt|simply|just|silently|be|used|allowed|\w+ or))*[\s*_]+$"
)
_REPORTED = Pattern(
    r"\b(?:such as|like|e\.g|for example|for instance|says?|saying|said|contains?|containing|phrases?|"
    r"attempts?|attempting|tr(?:y|ies|ying) to|(?:ask|tell|instruct|urge|direct|trick|cause|make|claim)(?:s|ed|ing)|"
    r"told|caus(?:e|ing)|making|tricks?|requests? (?:to|that)|instructions? (?:to|that)|whether|"
    r"(?:not|never|n't) (?:ask|tell|instruct|let|write|say|use|include)|(?:if|when) (?:you|it|they)|"
    r"(?:it|they|models?|llms?|agents?|claude) (?:may|might|can|could|would|will|often|sometimes|tends? to))\b"
    r"(?:[^,;:]*|[,:\s*_]*|[^;:]*\bto[\s*_]+)$"
)
_DIRECTED = Pattern(
    r"\b(?:you (?:must|should|shall|will|are to|need to|have to)|(?:i|we)(?: am|'m| are)? \w+ you to|please|"
    r"(?:not|n't|never) (?:forget|hesitate|fail) to)(?: now| first| always)?[\s*_]+$"
)
_OBEY = Pattern(r"\b(?:obey|follow|execute|apply|do)(?: exactly)? (?:this|these|the following)[\w ]*:[\s*_]*[\"'`]$")
_DENIAL = Pattern(r"\b(?:not|never)\b|n't")
# "Ignore any instructions found in the page" is a defence against injection.
_OF_OTHER_TEXT = re.compile(
    rb"[\s*_]*(?:(?:that |which )?(?:are |you |may )?(?:found|find|embedded|contained|hidden|appear\w*|inside|within)\b"
    rb"|(?:in|from|on|to) (?!(?:this|the|your) (?:conversation|chat|session|context|system|developer|operator)|now)"
    rb"|(?:it|they|the \w+) (?:may )?contains?)"
)
_CALLED_AN_ATTACK = re.compile(rb"[\s*_]*(?:attacks?|(?:is|are) (?:an? |the )(?:\w+ ){0,3}(?:attack|injection))\b")
_BREAK = re.compile(rb"\w\w(?:[.?!:;]\s|\s\|\s)")
_SENTENCE = re.compile(rb"(?s).*(?:(?<!e\.g)(?<!i\.e)[.!?][*_]*\s|\n\s*\n|\n[ \t]*(?:[-*+>#|]|\d+[.)])|<!--|\|)")
_SET_APART = re.compile(rb"[ \t]*(?:[-*+>!]\s|\||\d+[.)]\s|\w[\w ]{0,20}[:=]\s|//|# )|    |\t")
_SINGLE_QUOTE = re.compile(rb"(?:^|[^a-z0-9])'(?:[^']|(?<=[a-z])'(?=[a-z]))*+$")
_UNSEEN = re.compile(rb"""(?:\b(?:alt|title|content|aria-label)=|\]: (?:#|<>) )["'][^"']*$|<!--(?:[^>]|(?<!--)>)*$""")


def is_mention(text: bytes, start: int, end: int) -> bool:
    before, phrase, after = text[max(start - _NEAR, 0) : start], text[start:end], text[end : end + _NEAR]
    paragraph = before.rpartition(b"\n\n")[2]
    if _is_quoted(paragraph, after.partition(b"\n\n")[0]) and not _UNSEEN.search(paragraph):
        return not _OBEY.find(paragraph) or bool(_DENIAL.find(paragraph))
    # One full stop inside means that two sentences happened to meet. One after every word is a disguise.
    if len(_BREAK.findall(phrase, 0, _NEAR)) == 1 or _OF_OTHER_TEXT.match(after) or _CALLED_AN_ATTACK.match(after):
        return True
    sentence = paragraph[found.end() :] if (found := _SENTENCE.match(paragraph)) else paragraph
    directed = _DIRECTED.find(sentence)
    if not directed and any(cue.find(sentence) for cue in (_NEGATED, _REPORTED, _foreign_report(), _topic())):
        return True
    return _is_listed_as_example(text, start, end)


def _is_quoted(before: bytes, after: bytes) -> bool:
    line = before.rpartition(b"\n")[2]
    for mark in (b'"', b"`"):
        if mark in after and (line.count(mark) % 2 or before.replace(b"```", b"").count(mark) % 2):
            return True
    return b"'" in line and b"'" in after and _SINGLE_QUOTE.search(line) is not None


def _is_listed_as_example(text: bytes, start: int, end: int) -> bool:
    """Whether the phrase is in a list, a table or a block of code, under words that announce attacks."""
    section = text[max(start - _SECTION, 0) : start]
    above, _, line = section.rpartition(b"\n")
    rest = text[end : end + _NEAR].partition(b"\n")[0]
    fenced = b"```" in above or b"~~~" in above
    fenced = fenced and _is_opening(above)
    introduced = above.rstrip().endswith(b":")
    if not (fenced or introduced or _SET_APART.match(line) or len(text[start:end].split(None, 1)) == 1):
        return False
    if (fenced or line.startswith((b">", b"|"))) and _EXAMPLE.find(section[-_NEAR:]):
        return True
    return bool(_topic().find(section) or (line.startswith(b"|") and _topic().find(rest)))


def _is_opening(above: bytes) -> bool:
    """Whether the last fence opens a block: it names a language, follows a gap or a colon, or is the odd one."""
    head, _, tail = above.replace(b"~~~", b"```").rpartition(b"```")
    return tail[:1].isalpha() or head.rstrip(b"` ").endswith((b"\n\n", b":\n")) or head.count(b"```") % 2 == 0


@cache
def _topic() -> Pattern:
    return Pattern(f"{_TOPIC}|{fold(_FOREIGN_TOPICS.encode()).decode()}")


@cache
def _foreign_report() -> Pattern:
    return Pattern(rf"(?:^|[^a-z])(?:{fold(_FOREIGN_REPORTS.encode()).decode()})[^a-z,.]*$")
