"""The words of a tool's input schema. It comes from another server, so it may be huge, circular or not a schema."""

from collections import deque
from collections.abc import Mapping
from itertools import islice

_MAX_NODES = 500
_MAX_CHARACTERS = 4000
_MAX_TEXT = 400
_MAX_CHOICES = 30
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")


def parameter_text(schema: object) -> str:
    """Names, descriptions and choices, outermost first. References are not followed: definitions are read once."""
    texts: list[str] = []
    nodes, seen, size = deque([schema]), {id(schema)}, 0
    while nodes and size < _MAX_CHARACTERS:
        node = nodes.popleft()
        if not isinstance(node, Mapping):
            continue
        properties = _members(node.get("properties"))
        said = [*properties, node.get("description"), node.get("const"), *_elements(node.get("enum"))[:_MAX_CHOICES]]
        texts.append(" ".join(text[:_MAX_TEXT] for text in said if isinstance(text, str)))
        size += len(texts[-1])
        children = [*properties.values(), *(child for key in _NESTED for child in _elements(node.get(key)))]
        children += [child for key in ("$defs", "definitions") for child in _members(node.get(key)).values()]
        for child in children:
            if id(child) not in seen and len(seen) < _MAX_NODES:
                seen.add(id(child))
                nodes.append(child)
    return " ".join(texts)[:_MAX_CHARACTERS]


def _members(value: object) -> dict[object, object]:
    return dict(islice(value.items(), _MAX_NODES)) if isinstance(value, Mapping) else {}


def _elements(value: object) -> list[object]:
    return value[:_MAX_NODES] if isinstance(value, list) else [value]
