"""Editing a client's file in place, or leaving it exactly as it was."""

import codecs
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from skillgrove.client.connect.changes import Change, changes
from skillgrove.client.connect.clients import Client, Entry
from skillgrove.client.connect.merge import merge
from skillgrove.client.connect.syntax import Syntax
from skillgrove.client.connect.targets import Local, Remote
from skillgrove.errors import SkillgroveError
from skillgrove.files import replace_file
from skillgrove.upstreams.config.syntax import parse_file

_BY_HAND = "Run the command without --write, and add the entry that it prints by hand."


@dataclass(frozen=True, repr=False)
class ConfigFile:
    """A file as it was when it was read. A missing one is empty."""

    path: Path
    syntax: Syntax
    content: bytes
    text: str
    document: dict[str, Any]

    @classmethod
    def read(cls, path: Path, syntax: Syntax, section: str = "") -> "ConfigFile":
        content = _read(path)
        try:
            text, document = parse_file(content, syntax.name, syntax.parse)
        except ValueError as error:
            raise _invalid(path, str(error)) from error
        if section and not isinstance(document.get(section, {}), dict):
            raise _invalid(path, f"has a '{section}' that does not map names to servers")
        return cls(path, syntax, content, text, document)

    def edited(self, wanted: dict[str, Any]) -> bytes:
        """Read the result back before trusting it: the file holds much that is not ours."""
        message = f"{self.path} is laid out in a way that cannot be edited safely."
        failure, text = SkillgroveError("config_layout", message, _BY_HAND), self.text
        try:
            for change in changes(self.document, wanted):
                text = self.syntax.apply(text, change)
            if self.syntax.parse(text) != wanted:
                raise failure
        except ValueError as error:
            raise failure from error
        return (codecs.BOM_UTF8 if self.content.startswith(codecs.BOM_UTF8) else b"") + text.encode()

    def check_writable(self) -> None:
        # A read-only file could still be replaced by renaming, but someone made it read-only for a reason.
        if self.path.exists() and not (os.access(self.path, os.W_OK) and self.path.stat().st_mode & stat.S_IWUSR):
            raise SkillgroveError("config_read_only", f"{self.path} is read-only.", _BY_HAND)
        # Claude Code rewrites its file all the time while it runs.
        if _read(self.path) != self.content:
            raise changed(self.path)

    def write(self, content: bytes) -> None:
        self.check_writable()
        replace_file(self.path, content)


@dataclass(frozen=True)
class Outcome:
    status: Literal["added", "updated", "unchanged"]
    notes: list[str]


def snippet(client: Client, name: str, target: Local | Remote) -> str:
    """A whole configuration file that holds only this entry."""
    return client.syntax.apply("", Change((), client.section, {name: client.entry(target)}))


def write_entry(client: Client, path: Path, name: str, target: Local | Remote) -> Outcome:
    file = ConfigFile.read(path, client.syntax, client.section)
    servers = file.document.get(client.section, {})
    entry, notes = merged_entry(client, file, name, target)
    if servers.get(name) == entry:
        return Outcome("unchanged", notes)
    file.write(file.edited(file.document | {client.section: servers | {name: entry}}))
    return Outcome("updated" if name in servers else "added", notes)


def merged_entry(client: Client, file: ConfigFile, name: str, target: Local | Remote) -> tuple[Entry, list[str]]:
    servers = file.document.get(client.section, {})
    try:
        return merge(client, servers[name], target) if name in servers else (client.entry(target), [])
    except SkillgroveError as error:
        raise SkillgroveError(error.code, f"{file.path}: '{name}': {error.message}", error.hint) from error


def changed(path: Path) -> SkillgroveError:
    return SkillgroveError("config_changed", f"{path} changed during the edit.", "Run the command again.")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _invalid(path: Path, problem: str) -> SkillgroveError:
    message = f"{path} {problem.rstrip('.')}."
    return SkillgroveError("config_invalid", message, "The file was not changed. Correct it and run the command again.")
