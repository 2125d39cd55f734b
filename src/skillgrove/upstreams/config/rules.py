"""Which of an entry's tools may be used. A rule that we misread would expose tools, so doubt is a fault."""

import re
from collections.abc import Iterator

from rapidfuzz.distance import OSA

from skillgrove.upstreams.config.fields import EntryError, Fields
from skillgrove.upstreams.config.syntax import repeated_keys

ALLOW_KEYS = ("allow", "enabled_tools", "enabledTools", "includeTools", "allowedTools", "allowed_tools")
DENY_KEYS = (
    *("deny", "disabled_tools", "disabledTools", "excludeTools", "excludedTools"),
    *("deniedTools", "denied_tools", "disallowedTools", "blockedTools"),
)
_RESTRICTING = (*ALLOW_KEYS, *DENY_KEYS, "tools", "direct", "on_change", "disabled", "enabled")
_SYNONYMS = {
    "allow": re.compile(r"(allow(ed)?|included?|enabled?|only|permit(ted)?|white)(list|tools?|toollist)?"),
    "deny": re.compile(
        r"(deny|denied|disallow(ed)?|excluded?|disabled?|block(ed)?|black|hidden)(list|tools?|toollist)?"
    ),
}


def check_keys(fields: Fields) -> None:
    for key in fields.raw:
        if key in _RESTRICTING:
            if key in repeated_keys(fields.raw):
                raise EntryError(f"'{key}' is given twice, with different values. Join them into one.")
        elif meant := _near_miss(key):
            raise EntryError(f"'{key}' is not a known key, and ignoring it could expose tools. Write '{meant}'.")


def allowed(name: str, fields: Fields) -> tuple[str, ...]:
    keys = [key for key in ALLOW_KEYS if key in fields.raw]
    # Copilot lists the allowed tools under the key that Codex uses for a table of settings by tool.
    if not isinstance(fields.raw.get("tools", {}), dict):
        keys.append("tools")
    limiting = {found: key for key in keys if (found := patterns(name, fields, key)) != ("*",)}
    if len(limiting) > 1:
        raise EntryError(f"{' and '.join(map(repr, limiting.values()))} allow different tools. Keep one of them.")
    return next(iter(limiting), ("*",))


def denied(name: str, fields: Fields) -> tuple[str, ...]:
    listed = [pattern for key in DENY_KEYS for pattern in patterns(name, fields, key)]
    return tuple(dict.fromkeys([*listed, *_switched_off(fields)]))


def patterns(name: str, fields: Fields, key: str, *, may_be_all: bool = False) -> tuple[str, ...]:
    value = fields.raw.get(key, [])
    if may_be_all and isinstance(value, bool):
        return ("*",) if value else ()
    written = value.split(",") if isinstance(value, str) else value
    if not isinstance(written, list) or not all(isinstance(pattern, str) for pattern in written):
        raise EntryError(f"'{key}' must be {'true or ' if may_be_all else ''}a list of tool names or patterns.")
    # People copy the name that their agent shows, which would match none of the upstream's own.
    shown = re.compile(rf"^(mcp__)?{re.escape(name)}__")
    forms = (form for pattern in written for form in (pattern.strip(), shown.sub("", pattern.strip())))
    return tuple(dict.fromkeys(filter(None, forms)))


def _switched_off(fields: Fields) -> Iterator[str]:
    tools = fields.raw.get("tools")
    for tool, settings in tools.items() if isinstance(tools, dict) else ():
        if not Fields(settings if isinstance(settings, dict) else {"enabled": settings}).flag("enabled", default=True):
            yield tool


def _near_miss(key: str) -> str | None:
    plain = _letters(key)
    for known in _RESTRICTING:
        if OSA.distance(plain, _letters(known)) <= (1 if len(known) < 10 else 2):
            return known
    return next((known for known, synonyms in _SYNONYMS.items() if synonyms.fullmatch(plain)), None)


def _letters(key: str) -> str:
    return re.sub(r"[-_\s]", "", key).lower()
