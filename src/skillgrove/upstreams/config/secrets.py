"""Which of an entry's values are surely credentials, and which only might be.

The sure ones are masked in tool definitions, where a wrong guess would garble what the agent reads.
"""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote, unquote_plus

from skillgrove.scanning import vendors
from skillgrove.scanning.randomness import looks_generated

_SHORTEST_SECRET = 8
_SHORTEST_PRIVATE = 6

_CREDENTIAL_NAME = re.compile(
    r"(token|secret|password|passwd|passphrase|apikey|accesskey|credentials?)_"
    r"|_(key|pass|pat|auth|authorization|cookie|bearer|jwt|sig|signature)_|._pwd_"
)
_OTHER_NAME = re.compile(
    r"_(file|path|dir|url|uri|endpoint|host|domain|ids?|name|user|username|email|mode|type|method|provider|scopes?"
    r"|header|sock|limit|ttl|region|version|env|var)_$|_(project|public|publishable|space|sort|partition|cache)_key_"
)
_KNOWN_FORMAT = re.compile(rf"(?<![A-Za-z0-9])(?:{vendors.ANY}|eyJ[\w-]{{8,}}\.[\w-]{{8,}}\.[\w-]+)")
# Hexadecimal is left out: identifiers of projects and accounts look just like such keys.
_MIXED = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z0-9_+=-]{24,}")
_ORDINARY = re.compile(r"[A-Z]?[a-z]{,11}|[A-Z]{,11}|(~|\.\.?|[A-Za-z]:)[/\\].*|(/[a-z0-9_.-]+){2,}/?")
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key)\s+(\S+)", re.IGNORECASE)
_URL = re.compile(r"://(?:([^/?#\s:]*)(?::([^/?#\s]*))?@)?[^/?#\s]*([^?#\s]*)(?:\?([^#\s]*))?")
# `NAME=value` and `Name: value` in an argument, a connection string or a cookie, and `"name": "value"` in JSON.
_PAIR = re.compile(r"""(?<![\w.-])([\w.-]++)["']?(?:=|:(?!//))\s*["']?((?:(?i:bearer|basic|token) )?[^\s"';&]+)""")


class Secrets:
    def __init__(self) -> None:
        self.sure: set[str] = set()
        self.possible: set[str] = set()

    def add_values(self, named: Iterable[tuple[str, str]]) -> None:
        """Variables or headers that the entry sets."""
        for name, value in named:
            self.add_credentials(name, value)
            self._maybe(value)

    def add_arguments(self, arguments: Iterable[str]) -> None:
        flag = ""
        for argument in arguments:
            self.add_credentials("" if argument.startswith("-") else flag, argument)
            flag = argument if re.fullmatch(r"--?[\w-]+", argument) else ""

    def add_credentials(self, name: str, value: str) -> None:
        """Take only what a name, a form or a place in a URL gives away."""
        self._judge(name, value.strip())
        self.sure.update(found[0] for found in _KNOWN_FORMAT.finditer(value))
        for inner_name, inner in _PAIR.findall(value):
            self._judge(inner_name, inner)
        for user, password, path, query in _URL.findall(value):
            for spelling in (password, unquote(password)):
                self._judge("password", spelling)
            for key, _, written in (pair.partition("=") for pair in query.split("&")):
                for spelling in (written, unquote_plus(written)):
                    self._judge(key, spelling)
                    self._maybe(spelling)
            for part in (user, *path.split("/")):
                if len(part) >= 16 or (len(part) >= _SHORTEST_SECRET and re.search(r"\d", part)):
                    self.possible.update((part, unquote(part)))
            self._maybe(query)

    def _judge(self, name: str, value: str) -> None:
        words = "_" + re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", name).lower().strip("_") + "_"
        if scheme := _SCHEME.fullmatch(value):
            if self._surely(scheme[1]):
                self.sure.add(value)
        elif not _OTHER_NAME.search(words) and (
            _CREDENTIAL_NAME.search(words) or (_MIXED.fullmatch(value) and looks_generated(value.encode()))
        ):
            self._surely(value)

    def _surely(self, value: str) -> bool:
        """A password such as `postgres` is also a word that definitions use, so it is only kept private."""
        self._maybe(value)
        if len(value) >= _SHORTEST_SECRET and not _ORDINARY.fullmatch(value) and not os.path.exists(value):
            self.sure.add(value)
        return value in self.sure

    def _maybe(self, value: str) -> None:
        if len(value := value.strip()) >= _SHORTEST_PRIVATE and not os.path.exists(value):
            self.possible.add(value)
