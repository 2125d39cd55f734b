"""Searching the index as it stood at one moment."""

import math
from collections.abc import Collection, Mapping
from functools import partial
from heapq import nsmallest

import tantivy
from tantivy import Occur, Query

from skillgrove.search import text
from skillgrove.search.documents import group_term
from skillgrove.search.queries import WORD_WEIGHT, Parser, Reading

Hits = list[tuple[int, float]]
"""Items' numbers and scores."""

_EXACT_STEP = 10_000.0  # More than the words of a name can score.
_MAX_REMEMBERED = 10_000
_SPARE_HITS = 12


class Snapshot:
    def __init__(self, index: tantivy.Index, keys: Mapping[int, str]) -> None:
        self.keys = keys
        """By each item's number."""
        self.schema = index.schema
        self.searcher = index.searcher()
        self._parser = Parser()
        self._groups = frozenset(term for term, _ in self.searcher.terms_with_prefix("group", ""))
        self._initials: dict[tuple[str, str], list[str]] = {}
        self._readings: dict[tuple[frozenset[str] | None, str, bool], Reading] = {}

    @property
    def rare_word_score(self) -> float:
        """About what one word scores when only one item has it."""
        return WORD_WEIGHT * math.log(2 + len(self.keys) / 1.5)

    @property
    def deleted(self) -> int:
        """Items that are gone, but still count in every word's rarity."""
        return self.searcher.doc_freq("head", text.FILLER) - self.searcher.num_docs

    def numbers(self) -> set[int]:
        everything = _Scope(self, None, None).hits(Query.all_query(), self.searcher.num_docs)[0]
        return {number for number, _ in everything}

    def best(
        self, query: str, limit: int, groups: Collection[str] | None, keys: Collection[str] | None
    ) -> tuple[list[str], int]:
        """The best keys, equals in the order of their keys, and how many match in all."""
        scope = _Scope(self, self._filter(groups), keys)
        compiled, depth = self._compile(query, scope), limit + _SPARE_HITS
        hits, total = scope.hits(compiled, depth)
        # tantivy orders equals by when they were indexed, so all those that tie for the last place are needed.
        while 0 < limit < len(hits) < total and _rounded(hits[-1][1]) == _rounded(hits[limit - 1][1]):
            depth *= 8
            hits, total = scope.hits(compiled, depth)
        return self.ranked(hits, limit), total

    def matches(self, query: str, groups: Collection[str] | None, keys: Collection[str] | None) -> Hits:
        scope = _Scope(self, self._filter(groups), keys)
        return scope.hits(self._compile(query, scope), len(self.keys))[0]

    def ranked(self, hits: Hits, limit: int) -> list[str]:
        return [key for _, key in nsmallest(limit, [(-_rounded(score), self.keys[number]) for number, score in hits])]

    def starting(self, field: str, prefix: str) -> list[str]:
        if (terms := self._initials.get((field, prefix))) is None:
            terms = [term for term, _ in self.searcher.terms_with_prefix(field, prefix)]
            if len(prefix) == 1:
                self._initials[field, prefix] = terms
        return terms

    def _filter(self, groups: Collection[str] | None) -> frozenset[str] | None:
        allowed = None if groups is None else self._groups.intersection(map(group_term, groups))
        return None if allowed == self._groups else allowed

    def _compile(self, query: str, scope: "_Scope") -> Query:
        schema, frequency = self.schema, self.searcher.doc_freq
        clauses = [
            (Occur.Should, Query.boost_query(Query.term_query(schema, field, term, "freq"), weight))
            for (field, term), weight in self._parser.weights(query, scope, partial(self._read, scope)).items()
            if frequency(field, term)
        ]
        for strength, term in enumerate(self._parser.names(query)):
            if frequency("exact", term):
                exact = Query.term_query(schema, "exact", term, "basic")
                clauses.append((Occur.Should, Query.const_score_query(exact, _EXACT_STEP * 2**strength)))
        return Query.boolean_query(clauses)

    def _read(self, scope: "_Scope", word: str, stem: str, guessing: bool) -> Reading:
        if scope.keys is not None:
            return self._parser.read(scope, word, stem, guessing)
        if (reading := self._readings.get((scope.groups, word, guessing))) is None:
            if len(self._readings) >= _MAX_REMEMBERED:
                self._readings.clear()
            reading = self._readings[scope.groups, word, guessing] = self._parser.read(scope, word, stem, guessing)
        return reading


class _Scope:
    """The part of a snapshot that one caller may see."""

    def __init__(self, snapshot: Snapshot, groups: frozenset[str] | None, keys: Collection[str] | None) -> None:
        self.groups = groups
        self.keys = None if keys is None else frozenset(keys)
        self.starting = snapshot.starting
        self._snapshot = snapshot
        self._within = None
        if groups is not None:
            terms = [(Occur.Should, Query.term_query(snapshot.schema, "group", group, "basic")) for group in groups]
            self._within = Query.const_score_query(Query.boolean_query(terms), 0.0)

    def has(self, field: str, term: str) -> bool:
        if not self._snapshot.searcher.doc_freq(field, term):
            return False
        return self.hits(Query.term_query(self._snapshot.schema, field, term, "basic"), 0)[1] > 0

    def hits(self, query: Query, depth: int) -> tuple[Hits, int]:
        """At least the best `depth`, best first, and the number of matches."""
        searcher, known = self._snapshot.searcher, self._snapshot.keys
        if self._within is not None:
            query = Query.boolean_query([(Occur.Must, query), (Occur.Must, self._within)])
        # tantivy takes longer to set up a filter of many keys than it takes to sift every match here.
        size = searcher.num_docs
        result = searcher.search(query, max(1, min(depth, size) if self.keys is None else size))
        found = result.hits
        numbers: list[int] = searcher.fast_field_values("id", [address for _, address in found])  # type: ignore[assignment]
        hits = [
            (number, score)
            for number, (score, _) in zip(numbers, found, strict=True)
            if self.keys is None or known[number] in self.keys
        ]
        return hits, result.count if self.keys is None else len(hits)  # type: ignore[attr-defined]


def _rounded(score: float) -> float:
    """The last bits of a sum depend on the order of its terms."""
    return round(score, 4)
