"""The three languages that clients keep their configuration in."""

import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.exceptions import ParseError, TOMLKitError

from skillgrove import jsonc
from skillgrove.client.connect import jsonc_edit, toml_edit
from skillgrove.client.connect.changes import Change


@dataclass(frozen=True)
class Syntax:
    name: str
    parse: Callable[[str], Any]
    """Raises ValueError, with the place and the cause."""
    apply: Callable[[str, Change], str]


def _parse_jsonc(text: str) -> Any:
    try:
        return jsonc.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}") from error


def _parse_json(text: str) -> Any:
    value = _parse_jsonc(text)
    for line, (plain, written) in enumerate(zip(jsonc.as_plain_json(text).split("\n"), text.split("\n"), strict=True)):
        if plain != written:
            raise ValueError(f"line {line + 1}: this client allows no comments or trailing commas")
    return value


def _parse_toml(text: str) -> Any:
    try:
        return tomlkit.parse(text).unwrap()
    except ParseError as error:
        cause = str(error).removesuffix(f" at line {error.line} col {error.col}")
        raise ValueError(f"line {error.line}, column {error.col + 1}: {cause}") from error
    except TOMLKitError as error:
        # tomlkit gives no place for a key that is repeated within a table.
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError as located:
            raise ValueError(f"{error} {located}") from error
        raise ValueError(str(error)) from error


JSON = Syntax("JSON", _parse_json, jsonc_edit.apply)
JSONC = Syntax("JSON", _parse_jsonc, jsonc_edit.apply)
TOML = Syntax("TOML", _parse_toml, toml_edit.apply)
