"""Tokens saved on this machine, by server, so that commands need no options."""

from pathlib import Path

import msgspec
import platformdirs
from filelock import FileLock

from skillgrove.errors import SkillgroveError
from skillgrove.files import replace_file


class Logins(msgspec.Struct):
    local: str | None = None
    """The server that was last started on this machine."""
    tokens: dict[str, str] = {}


def logins_file() -> Path:
    return platformdirs.user_config_path("skillgrove", appauthor=False) / "logins.json"


def load() -> Logins:
    file = logins_file()
    try:
        return msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=Logins) if file.exists() else Logins()
    except ValueError as error:
        hint = "Delete it. The next `skillgrove serve` writes it again."
        raise SkillgroveError("bad_logins", f"{file} cannot be read: {error}.", hint) from error


def remember_local(url: str, token: str) -> None:
    file = logins_file()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock"), mode=0o600):
        logins = load()
        logins.local, logins.tokens[url] = url, token
        replace_file(file, msgspec.json.format(msgspec.json.encode(logins)) + b"\n", secret=True)
