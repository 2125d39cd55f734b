"""Typed access to one entry's keys. A complaint names the key and never shows its value."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


class EntryError(Exception):
    """What is wrong with one entry, and the fix. The other entries are not affected."""


@dataclass(frozen=True, repr=False)
class Fields:
    raw: Mapping[str, Any]

    def text(self, *keys: str) -> str:
        """The first of these synonyms that is given, or nothing."""
        key = next((key for key in keys if self.raw.get(key) is not None), None)
        if key is None:
            return ""
        if not isinstance(value := self.raw[key], str):
            raise EntryError(f"'{key}' must be a string.")
        return value

    def flag(self, key: str, *, default: bool) -> bool:
        if not isinstance(value := self.raw.get(key, default), bool):
            raise EntryError(f"'{key}' must be true or false, without quotes.")
        return value

    def number(self, key: str) -> float | None:
        if (value := self.raw.get(key)) is None:
            return None
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < sys.maxsize:
            raise EntryError(f"'{key}' must be a number above 0, without quotes.")
        return float(value)

    def items(self, key: str) -> list[Any]:
        if (value := self.raw.get(key)) is None:
            return []
        if not isinstance(value, list):
            raise EntryError(f"'{key}' must be a list.")
        return value

    def words(self, key: str) -> list[str]:
        return [_word(key, item) for item in self.items(key)]

    def table(self, key: str) -> dict[str, str | None]:
        if (value := self.raw.get(key)) is None:
            return {}
        if not isinstance(value, dict):
            raise EntryError(f"'{key}' must map names to strings.")
        return {name: None if item is None else _word(key, item) for name, item in value.items()}


def _word(key: str, value: object) -> str:
    """People leave the quotes off a port or a switch."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise EntryError(f"Each value in '{key}' must be a string.")
    return str(value)
