"""The three languages that clients keep their configuration in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from skillgrove import jsonc
from skillgrove.client.connect import jsonc_edit, toml_edit
from skillgrove.client.connect.changes import Change
from skillgrove.upstreams.config.syntax import parse_jsonc, parse_toml


@dataclass(frozen=True)
class Syntax:
    name: str
    parse: Callable[[str], Any]
    """Raises ValueError, with the place and the cause."""
    apply: Callable[[str, Change], str]


def _parse_json(text: str) -> Any:
    value = parse_jsonc(text)
    for line, (plain, written) in enumerate(zip(jsonc.as_plain_json(text).split("\n"), text.split("\n"), strict=True)):
        if plain != written:
            raise ValueError(f"line {line + 1}: this client allows no comments or trailing commas")
    return value


JSON = Syntax("JSON", _parse_json, jsonc_edit.apply)
JSONC = Syntax("JSON", parse_jsonc, jsonc_edit.apply)
TOML = Syntax("TOML", parse_toml, toml_edit.apply)
