"""Putting one entry into a client's file, or leaving the file exactly as it was."""

import codecs
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from skillgrove.client.connect.changes import Change, changes
from skillgrove.client.connect.clients import Client
from skillgrove.client.connect.merge import merge
from skillgrove.client.connect.targets import Local, Remote
from skillgrove.errors import SkillgroveError
from skillgrove.files import replace_file
from skillgrove.upstreams.config_syntax import parse_file

_BY_HAND = "Run the command without --write, and add the entry that it prints by hand."


@dataclass(frozen=True)
class Outcome:
    status: Literal["added", "updated", "unchanged"]
    notes: list[str]


def snippet(client: Client, name: str, target: Local | Remote) -> str:
    """A whole configuration file that holds only this entry."""
    return client.syntax.apply("", Change((), client.section, {name: client.entry(target)}))


def write_entry(client: Client, path: Path, name: str, target: Local | Remote) -> Outcome:
    original = _read(path)
    text, document = _parse(client, path, original)
    servers = document.get(client.section, {})
    try:
        entry, notes = merge(client, servers[name], target) if name in servers else (client.entry(target), [])
    except SkillgroveError as error:
        raise SkillgroveError(error.code, f"{path}: '{name}': {error.message}", error.hint) from error
    if servers.get(name) == entry:
        return Outcome("unchanged", notes)

    wanted = document | {client.section: servers | {name: entry}}
    bom = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    content = bom + _edit(client, path, text, document, wanted).encode()
    # A read-only file could still be replaced by renaming, but someone made it read-only for a reason.
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & stat.S_IWUSR):
        raise SkillgroveError("config_read_only", f"{path} is read-only.", _BY_HAND)
    # Claude Code rewrites its file all the time while it runs.
    if _read(path) != original:
        raise SkillgroveError("config_changed", f"{path} changed during the edit.", "Run the command again.")
    replace_file(path, content)
    return Outcome("updated" if name in servers else "added", notes)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _parse(client: Client, path: Path, content: bytes) -> tuple[str, dict[str, Any]]:
    try:
        text, document = parse_file(content, client.syntax.name, client.syntax.parse)
    except ValueError as error:
        raise _invalid(path, str(error)) from error
    if not isinstance(document.get(client.section, {}), dict):
        raise _invalid(path, f"has a '{client.section}' that does not map names to servers")
    return text, document


def _edit(client: Client, path: Path, text: str, document: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Read the result back before trusting it: the file holds much that is not ours."""
    failure = SkillgroveError("config_layout", f"{path} is laid out in a way that cannot be edited safely.", _BY_HAND)
    try:
        for change in changes(document, wanted):
            text = client.syntax.apply(text, change)
        if client.syntax.parse(text) == wanted:
            return text
    except ValueError as error:
        raise failure from error
    raise failure


def _invalid(path: Path, problem: str) -> SkillgroveError:
    message = f"{path} {problem.rstrip('.')}."
    return SkillgroveError("config_invalid", message, "The file was not changed. Correct it and run the command again.")
