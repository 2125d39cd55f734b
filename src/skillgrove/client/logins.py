"""Tokens saved on this machine, by server, so that commands need no options."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import platformdirs
from filelock import FileLock

from skillgrove.errors import SkillgroveError
from skillgrove.files import replace_file


class Logins(msgspec.Struct):
    current: str | None = None
    """The server that was last logged in to."""
    tokens: dict[str, str] = {}
    local: str | None = None
    """The server that was last started on this machine."""
    admin_tokens: dict[str, str] = {}
    """Saved by servers that were started here."""

    @property
    def default(self) -> str | None:
        return self.current or self.local

    def token_for(self, url: str) -> str | None:
        """A saved token goes only to the server that it was saved for."""
        return self.tokens.get(url) or self.admin_tokens.get(url.replace("://localhost:", "://127.0.0.1:"))


def logins_file() -> Path:
    return platformdirs.user_config_path("skillgrove", appauthor=False) / "logins.json"


def load() -> Logins:
    file = logins_file()
    try:
        return msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=Logins) if file.exists() else Logins()
    except ValueError as error:
        hint = "Delete it, then log in or start the server again."
        raise SkillgroveError("bad_logins", f"{file} cannot be read: {error}.", hint) from error


@contextmanager
def editing() -> Iterator[Logins]:
    file = logins_file()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock"), mode=0o600):
        logins = load()
        yield logins
        replace_file(file, msgspec.json.format(msgspec.json.encode(logins)) + b"\n", secret=True)


def remember_local(url: str, token: str) -> Logins:
    with editing() as logins:
        # A login to this address was for whichever store was served there before.
        if logins.admin_tokens.get(url) != token and url in logins.admin_tokens:
            logins.tokens.pop(url, None)
        logins.local, logins.admin_tokens[url] = url, token
    return logins
