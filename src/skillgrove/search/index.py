"""Fielded BM25 over an in-memory tantivy index that is updated in place."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import tantivy
from tantivy import Occur, Query

from skillgrove.search import text

BODY_BYTES = 8000
"""How much of a body is worth indexing."""

_WEIGHTS = {"name": 1.0, "description": 1.0, "body": 0.8}
_MAX_TERMS = 128
_WRITER_BYTES = 32_000_000


@dataclass(frozen=True, slots=True)
class Item:
    key: str
    name: str
    description: str
    body: str = ""
    schema: Mapping[str, Any] | None = None
    """A tool's input schema."""
    group: str = ""
    """Searches are confined to chosen groups before anything is ranked."""


class Index:
    """One thread may update it while others search."""

    def __init__(self) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("key", stored=True, tokenizer_name="raw", index_option="basic")
        builder.add_text_field("exact", tokenizer_name="raw", index_option="basic")
        builder.add_text_field("group", tokenizer_name="raw", index_option="basic")
        for field in _WEIGHTS:
            builder.add_text_field(field, tokenizer_name="words", index_option="freq")
        self._schema = builder.build()
        self._analyzer = text.analyzer()
        self._index = tantivy.Index(self._schema)
        self._index.register_tokenizer("words", text.analyzer())
        self._index.config_reader("manual")

    def update(self, removed: Iterable[str], added: Iterable[Item]) -> None:
        """Searches see all of the change or none of it."""
        with self._index.writer(_WRITER_BYTES, 1) as writer:
            for name in removed:
                writer.delete_documents_by_term("key", name)
            for item in added:
                document = tantivy.Document()
                document.add_text("key", item.key)
                document.add_text("exact", item.name.lower())
                document.add_text("group", item.group)
                document.add_text("name", text.expanded(item.name))
                document.add_text("description", text.expanded(item.description))
                document.add_text("body", text.spaced(item.body))
                writer.add_document(document)
        self._index.reload()

    def search(
        self, words: str, limit: int, groups: Collection[str] | None, keys: Collection[str] | None
    ) -> tuple[list[str], int]:
        """The best keys, with an exact name first, and how many items match in all."""
        terms = Counter(self._analyzer.analyze(text.expanded(words))[:_MAX_TERMS])
        exact = Query.term_query(self._schema, "exact", "-".join(words.lower().split()), "basic")
        clauses = [(Occur.Should, Query.const_score_query(exact, 1e6))] + [
            (Occur.Should, Query.boost_query(Query.term_query(self._schema, field, term, "freq"), weight * repeats))
            for term, repeats in terms.items()
            for field, weight in _WEIGHTS.items()
        ]
        within = [
            (Occur.Must, Query.const_score_query(Query.term_set_query(self._schema, field, list(values)), 0.0))
            for field, values in (("group", groups), ("key", keys))
            if values is not None
        ]
        query = Query.boolean_query([(Occur.Must, Query.boolean_query(clauses)), *within])
        searcher = self._index.searcher()
        result = searcher.search(query, max(1, min(limit, searcher.num_docs)))
        names = [str(searcher.doc(address).get_first("key")) for _, address in result.hits]
        return names, result.count  # type: ignore[attr-defined]
