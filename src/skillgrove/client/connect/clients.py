"""Where each client keeps its MCP servers, and how it spells an entry."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillgrove.client.connect.syntax import JSON, JSONC, TOML, Syntax
from skillgrove.client.connect.targets import Local, Remote
from skillgrove.client.install.agents import folder_from
from skillgrove.upstreams.config.own_entry import TOKEN_VARIABLE

Entry = dict[str, Any]


@dataclass(frozen=True)
class Client:
    title: str
    syntax: Syntax
    section: str
    """The top-level key that holds the servers by name."""
    user_file: Callable[[], Path]
    project_file: str
    stdio_fields: Entry
    http_fields: Entry
    token_fields: Entry
    stdio_only: tuple[str, ...] = ()
    """Keys that make the client reject its whole file when they stand in an HTTP entry."""
    http_only: tuple[str, ...] = ()

    def entry(self, target: Local | Remote) -> Entry:
        if isinstance(target, Local):
            return {**self.stdio_fields, "command": target.command, "args": list(target.args)}
        return {**self.http_fields, "url": target.url, **({} if target.public else self.token_fields)}


def _vscode_user_file() -> Path:
    # Not platformdirs: that lets XDG_CONFIG_HOME apply on macOS and ignores APPDATA, and VS Code does the opposite.
    if sys.platform == "win32":
        settings = folder_from("APPDATA", Path.home() / "AppData" / "Roaming")
    elif sys.platform == "darwin":
        settings = Path.home() / "Library" / "Application Support"
    else:
        settings = folder_from("XDG_CONFIG_HOME", Path.home() / ".config")
    if portable := os.environ.get("VSCODE_PORTABLE"):
        return Path(portable, "user-data", "User", "mcp.json").absolute()
    return folder_from("VSCODE_APPDATA", settings) / "Code" / "User" / "mcp.json"


def _bearer(reference: str) -> Entry:
    return {"headers": {"Authorization": f"Bearer ${{{reference}}}"}}


CLIENTS = {
    "claude-code": Client(
        title="Claude Code",
        syntax=JSON,
        section="mcpServers",
        user_file=lambda: folder_from("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json",
        project_file=".mcp.json",
        stdio_fields={"type": "stdio"},
        http_fields={"type": "http"},
        token_fields=_bearer(TOKEN_VARIABLE),
    ),
    "codex": Client(
        title="Codex",
        syntax=TOML,
        section="mcp_servers",
        user_file=lambda: folder_from("CODEX_HOME", Path.home() / ".codex") / "config.toml",
        project_file=".codex/config.toml",
        stdio_fields={},
        http_fields={},
        token_fields={"bearer_token_env_var": TOKEN_VARIABLE},
        stdio_only=("env", "env_vars", "cwd"),
        http_only=("http_headers", "env_http_headers", "oauth_resource"),
    ),
    "cursor": Client(
        title="Cursor",
        syntax=JSONC,
        section="mcpServers",
        user_file=lambda: Path.home() / ".cursor" / "mcp.json",
        project_file=".cursor/mcp.json",
        stdio_fields={"type": "stdio"},
        http_fields={},
        token_fields=_bearer(f"env:{TOKEN_VARIABLE}"),
    ),
    "vscode": Client(
        title="VS Code",
        syntax=JSONC,
        section="servers",
        user_file=_vscode_user_file,
        project_file=".vscode/mcp.json",
        stdio_fields={"type": "stdio"},
        http_fields={"type": "http"},
        token_fields=_bearer(f"env:{TOKEN_VARIABLE}"),
    ),
}
