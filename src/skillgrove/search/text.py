"""How text becomes search terms."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

# Words that say how something is asked for, not what it is.
_STOP_WORDS = """
a about after all also am an and any are as at be been before but by can could did do does for from had has have he her
his how i if in into is it its me my need no not of on or our please s she should so some such t than that the their
them then there these they this those to us use used using want was we were what when where which while who why will
with would you your
""".split()  # noqa: SIM905
_NOT_TOPICS = {*_STOP_WORDS, "skill", "skills", "user", "users", "asks", "wants", "like", "including", "via", "new"}

# Scripts written without spaces: each character is a term.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff]+")
_CAMEL_CASE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z][a-z0-9]*+(?:[A-Z]++[a-z0-9]*+)++")
_INNER_CAPITAL = re.compile("[A-Z](?<=[A-Za-z0-9].)")  # Far quicker to look for.
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_TOPIC = re.compile(r"[^\W\d_][^\W_]{2,23}")
_SEPARATORS = re.compile(r"[\W_]+")

FILLER = "\u01c2"
"""A letter that is taken out of all text, so that as a term it matches nothing."""


def analyzer(*, stemming: bool = True) -> TextAnalyzer:
    """Gives the same number of terms with or without stemming."""
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (Filter.remove_long(48), Filter.lowercase(), Filter.ascii_fold(), Filter.custom_stopword(_STOP_WORDS)):
        builder = builder.filter(step)
    return (builder.filter(Filter.stemmer("english")) if stemming else builder).build()


def encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which native libraries refuse."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def spaced(text: str) -> str:
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", encodable(text)).replace(FILLER, " ")
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)


def expanded(text: str) -> str:
    """As `spaced`, and `createIssue` is also `create Issue`."""
    text = spaced(text)
    return _CAMEL_CASE.sub(_with_parts, text) if _INNER_CAPITAL.search(text) else text


def spoken(name: str) -> str:
    """`github__createIssue` as `github create Issue`."""
    return _SEPARATORS.sub(" ", _HUMP.sub(" ", name)).strip()


def squeezed(name: str) -> str:
    """What is left of a name without its case and punctuation."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def pairs(terms: list[str]) -> list[str]:
    """Neighbours are joined with nothing between them, so that `web search` meets `websearch`."""
    return [first + second for first, second in pairwise(terms)]


def topics(texts: Iterable[str]) -> list[str]:
    """The words that the most texts have, commonest first."""
    counts = Counter(word for text in texts for word in dict.fromkeys(_TOPIC.findall(text.lower())))
    return [word for word, _ in counts.most_common(500) if word not in _NOT_TOPICS]


def _with_parts(word: re.Match[str]) -> str:
    parts = _HUMP.sub(" ", word[0])
    return word[0] if parts == word[0] else f"{word[0]} {parts}"
