"""Checking a call's arguments against the tool's schema."""

from contextlib import suppress
from itertools import islice
from typing import Any

import jsonschema_rs

from skillgrove.errors import SkillgroveError

_MOST_FAULTS, _LONGEST_FAULT = 10, 300
# A schema that states no draft should be 2020-12, but many are older. Each is tried until one can read it.
_DRAFTS = (jsonschema_rs.Draft202012Validator, jsonschema_rs.Draft7Validator, jsonschema_rs.Draft4Validator)


class Checker:
    def __init__(self, tool: str, schema: dict[str, Any]) -> None:
        self._tool = tool
        self._schema = schema
        self._validator = _validator(schema)

    def check(self, arguments: dict[str, Any]) -> None:
        if self._validator.is_valid(arguments):
            return
        faults = "; ".join(map(_described, islice(self._validator.iter_errors(arguments), _MOST_FAULTS)))
        message = f"The arguments do not fit {self._tool}: {faults}."
        hint = "Correct them by inputSchema, and call again. Nothing was sent."
        raise SkillgroveError("invalid_arguments", message, hint, inputSchema=self._schema)


def _validator(schema: dict[str, Any]) -> Any:
    """Of a schema that cannot be read, or that refers to another document, only `required` is checked."""
    for draft in (jsonschema_rs.validator_for, *_DRAFTS):
        with suppress(ValueError, jsonschema_rs.ReferencingError):
            return draft(_with_nulls(schema), validate_formats=False, offline=True)
    required = schema.get("required")
    names = {name for name in required if isinstance(name, str)} if isinstance(required, list) else ()
    return jsonschema_rs.validator_for({"required": sorted(names)})


def _with_nulls(value: Any) -> Any:
    """Schemas made from OpenAPI say `nullable`, which JSON Schema does not know."""
    if isinstance(value, list):
        return [_with_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    schema = {key: _with_nulls(item) for key, item in value.items()}
    is_nullable = schema.get("nullable") is True and isinstance(schema.get("type"), str) and schema["type"] != "null"
    return schema | {"type": [schema["type"], "null"]} if is_nullable else schema


def _described(fault: jsonschema_rs.ValidationError) -> str:
    place = ".".join(map(str, fault.instance_path))[:_LONGEST_FAULT]
    text = fault.message  # It quotes the value first, and says what is wrong with it last.
    text = text if len(text) <= _LONGEST_FAULT else f"{text[:60]}…{text[60 - _LONGEST_FAULT :]}"
    return f"{place}: {text}" if place else text
