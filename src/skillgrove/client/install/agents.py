"""Where each agent looks for skills."""

import os
from pathlib import Path

_SHARED = ".agents/skills"
_USER_FOLDERS = {
    "codex": _SHARED,
    "cursor": ".cursor/skills",
    "copilot": ".copilot/skills",
    "vscode": ".copilot/skills",
    "gemini": ".gemini/skills",
    "opencode": ".config/opencode/skills",
}


def skills_folder(agent: str | None, *, for_user: bool) -> Path:
    if not for_user:
        return Path.cwd() / (".claude/skills" if agent == "claude-code" else _SHARED)
    if agent == "claude-code":
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute() / "skills"
    return Path.home() / _USER_FOLDERS[agent or "codex"]
