"""The names under which upstream tools are served."""

import hashlib
import re
from collections.abc import Iterable

# Model APIs allow 64 characters, and Claude Code puts `mcp__skillgrove__` in front.
MAX_LENGTH = 47
_MAX_PREFIX = 24
_UNUSABLE = re.compile(r"[^A-Za-z0-9_-]")


def prefixes(servers: Iterable[str]) -> dict[str, str]:
    """What each server's tools start with. It holds no `__`, so a tool's name says which server it is from."""
    plain = {server: re.sub("_+", "_", as_clients_spell(server)).strip("_") for server in servers}
    spellings = list(plain.values())
    return {
        server: prefix
        if 0 < len(prefix) <= _MAX_PREFIX and (prefix == server or spellings.count(prefix) == 1)
        else _marked(prefix or "server", server, _MAX_PREFIX)
        for server, prefix in plain.items()
    }


def served_name(prefix: str, tool: str) -> str:
    """It depends on no other tool, so it never changes."""
    name = f"{prefix}__{tool}"
    if len(name) <= MAX_LENGTH and not _UNUSABLE.search(name):
        return name
    return _marked(as_clients_spell(name), tool, MAX_LENGTH)


def as_clients_spell(name: str) -> str:
    return _UNUSABLE.sub("_", name)


def _marked(spelling: str, original: str, length: int) -> str:
    mark = hashlib.sha256(original.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{spelling[: length - len(mark) - 1]}-{mark}"
