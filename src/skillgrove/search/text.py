"""How text becomes search terms."""

import re
from collections import Counter
from collections.abc import Iterable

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
_CAMEL_CASE = re.compile(r"\b[A-Za-z][a-z0-9]*+(?:[A-Z]++[a-z0-9]*+)++")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_TOPIC = re.compile(r"[^\W\d_][^\W_]{2,23}")


def analyzer() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    stop_words = Filter.custom_stopword(_STOP_WORDS)
    for step in (
        Filter.remove_long(48),
        Filter.lowercase(),
        Filter.ascii_fold(),
        stop_words,
        Filter.stemmer("english"),
    ):
        builder = builder.filter(step)
    return builder.build()


def spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)


def expanded(text: str) -> str:
    """As `spaced`, and `createIssue` is also `create Issue`."""
    return spaced(_CAMEL_CASE.sub(_with_parts, text))


def topics(texts: Iterable[str]) -> list[str]:
    """The words that the most texts have, commonest first."""
    counts = Counter(word for text in texts for word in dict.fromkeys(_TOPIC.findall(text.lower())))
    return [word for word, _ in counts.most_common(500) if word not in _NOT_TOPICS]


def _with_parts(word: re.Match[str]) -> str:
    parts = _HUMP.sub(" ", word[0])
    return word[0] if parts == word[0] else f"{word[0]} {parts}"
