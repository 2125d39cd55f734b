"""Turns what was asked into weighted terms."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from skillgrove.search import text, variants
from skillgrove.search.documents import MAX_NAME, exact_terms

Term = tuple[str, str]
"""A field, and a term in it."""

_HEAD, _ALL, _PAIR = 1.0, 2.0, 0.9
_CORRECTED, _COMPLETED = 0.85, 0.5
_LONGER, _SHORTER, _ALIKE = 0.3, 0.9, 0.9
_MIN_LETTERS = 4
_MAX_VARIANTS = 3
_MAX_TERMS = 128
# A long query has enough words that match as they stand, and guessing at the others would be most of its cost.
_MAX_GUESSED = 20

WORD_WEIGHT = _HEAD + _ALL


class Lexicon(Protocol):
    def has(self, field: str, term: str) -> bool:
        """Whether an item that the caller may see has the term."""

    def starting(self, field: str, prefix: str) -> list[str]:
        """Terms of any item, seen or not."""


@dataclass(frozen=True, slots=True)
class Reading:
    """What one word of a query is searched as."""

    weights: dict[Term, float]
    found: bool
    guessed: bool = False


class Parser:
    def __init__(self) -> None:
        self._words = text.analyzer(stemming=False)
        self._stems = text.analyzer()

    def names(self, query: str) -> list[str]:
        """The terms of an exact name, the weakest first. Some clients put `mcp__` before a tool's name."""
        query = query.strip()
        if len(query) > MAX_NAME or not text.squeezed(query):
            return []
        names = [query.removeprefix("mcp__"), query] if query.startswith("mcp__") else [query]
        return list(dict.fromkeys(term for name in names for term in exact_terms(name, name)))

    def weights(self, query: str, lexicon: Lexicon, read: Callable[[str, str, bool], Reading]) -> dict[Term, float]:
        """Empty unless a word is found as it stands, or at least half of the words are near misses."""
        query = text.expanded(query)
        stems = self._stems.analyze(query)[:_MAX_TERMS]
        words = dict(zip(stems, self._words.analyze(query), strict=False))
        guessing = len(words) <= _MAX_GUESSED
        readings = [read(word, stem, guessing) for stem, word in words.items()]
        pairs = text.pairs(stems)
        joined = [pair for pair in pairs if guessing and len(pair) > _MIN_LETTERS and lexicon.has("head", pair)]
        guessed = sum(reading.guessed for reading in readings)
        if not (joined or any(reading.found for reading in readings) or 2 * guessed >= len(readings)):
            return {}
        weights = {("pairs", pair): _PAIR for pair in pairs} | {("head", pair): WORD_WEIGHT / 2 for pair in joined}
        for reading in readings:
            for term, weight in reading.weights.items():
                if weight > weights.get(term, 0):
                    weights[term] = weight
        return weights

    def read(self, lexicon: Lexicon, word: str, stem: str, guessing: bool) -> Reading:
        """Only what the caller may see decides which guesses are made."""
        found = lexicon.has("all", stem)
        weights = _everywhere([stem], 1) if found else {}
        if not guessing:
            return Reading(weights, found)
        guesses = {("head", other): _ALIKE for other in variants.alike(stem) if lexicon.has("head", other)}
        guesses |= {("pairs", other): _ALIKE for other in variants.alike(stem) if lexicon.has("pairs", other)}
        if len(word) < _MIN_LETTERS or not word.isalpha():
            return Reading(guesses | weights, found, bool(guesses))
        beginning = lexicon.starting("head", stem) if len(stem) >= _MIN_LETTERS else []
        longer = _seen(lexicon, "head", sorted((term for term in beginning if term != stem), key=_shortest))
        guesses |= {("head", term): _LONGER for term in longer}
        if lexicon.has("pairs", stem):
            guesses["pairs", stem] = _PAIR if found else WORD_WEIGHT
        if not found:
            guesses |= _everywhere(longer, _COMPLETED) | _everywhere(self._corrections(lexicon, word, stem), _CORRECTED)
        # `repository` may mean `repo`, but `formaldehyde` does not mean `form`, so this is no match by itself.
        shorter = _seen(lexicon, "head", (stem[:length] for length in range(len(stem) - 1, _MIN_LETTERS - 1, -1)))
        return Reading({("head", term): _SHORTER for term in shorter} | guesses | weights, found, bool(guesses))

    def _corrections(self, lexicon: Lexicon, word: str, stem: str) -> list[str]:
        """A slip can defeat the stemmer, and a form of a word may be missing, so both words and stems are compared."""
        vocabulary = lexicon.starting("spelling", word[0])
        near = variants.respellings(word, vocabulary)
        near += [swapped for swapped in [word[1] + word[0] + word[2:]] if swapped != word]
        if words := _seen(lexicon, "spelling", near):
            return self._stems.analyze(" ".join(words))
        if len(stem) <= _MIN_LETTERS:
            return []
        return _seen(lexicon, "head", variants.respellings(stem, lexicon.starting("head", stem[0])))


def _everywhere(stems: list[str], share: float) -> dict[Term, float]:
    return {(field, stem): weight * share for stem in stems for field, weight in (("head", _HEAD), ("all", _ALL))}


def _seen(lexicon: Lexicon, field: str, terms: Iterable[str]) -> list[str]:
    return list(islice((term for term in terms if lexicon.has(field, term)), _MAX_VARIANTS))


def _shortest(term: str) -> tuple[int, str]:
    return len(term), term
