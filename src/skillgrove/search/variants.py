"""Other words that a word of a query may stand for."""

from functools import cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from skillgrove.search import text

# Model-written: what software is commonly called, where neither stemming nor a shared beginning connects the words.
# Two words are written as their stems, joined.
_ALIKE = """
create add new make, delete remove, update edit modify, get fetch retrieve, save write, search find lookup, run
execute, folder directory dir, image picture photo img, issue ticket bug, email mail, database db, kubernetes k8s,
javascript js, typescript ts, python py, markdown md, environment env, message msg, application app, spreadsheet excel
xlsx, powerpoint pptx slides, pr prs pullrequest, mr mrs mergrequest, documentation docs
"""


def alike(stem: str) -> list[str]:
    return _synonyms().get(stem, [])


def respellings(word: str, vocabulary: list[str]) -> list[str]:
    """The words that `word` may be a slip for, likeliest first.

    Many short words differ by one letter (`horse`, `house`), so the shorter a word, the fewer slips are believed.
    """
    slips = 2 if len(word) >= 9 else 1
    near = process.extract(word, vocabulary, scorer=OSA.distance, score_cutoff=slips, limit=None)
    ranked = sorted((distance, other) for other, distance, _ in near if distance and _is_believable(word, other))
    return [other for _, other in ranked]


def _is_believable(word: str, other: str) -> bool:
    if len(word) >= 6 or sorted(word) == sorted(other):
        return True
    return len(other) > len(word) or (len(word) == 5 and len(other) == 4 and set(word) == set(other))


@cache
def _synonyms() -> dict[str, list[str]]:
    families = [text.analyzer().analyze(family) for family in _ALIKE.split(",")]
    return {stem: [other for other in family if other != stem] for family in families for stem in family}
