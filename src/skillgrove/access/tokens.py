"""Turning a token into an actor, and the admin token that a store starts with."""

import hashlib
import re
import secrets
from pathlib import Path

from cachetools import TTLCache

from skillgrove.access.policy import ALL_SCOPES, ANONYMOUS, Actor
from skillgrove.errors import SkillgroveError
from skillgrove.files import replace_file
from skillgrove.storage import accounts
from skillgrove.storage.database import Database

_PREFIX = "sgv_"
_SHAPE = re.compile(r"[!-~]{32,1024}")
# How long a token that another process has replaced may still be accepted by this one.
_TRUST_SECONDS = 1


class Authenticator:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent: TTLCache[str, Actor] = TTLCache(10_000, _TRUST_SECONDS)

    def identify(self, token: str | None) -> Actor:
        if token is None:
            return ANONYMOUS
        digest = _digest(token)
        try:
            return self._recent[digest]
        except KeyError:
            with self._database.read() as connection:
                holder = accounts.find_holder(connection, digest)
        if holder is None:
            hint = "Check it, and that any variable in it was expanded. Public skills need no token at all."
            raise SkillgroveError("invalid_token", "The token is not valid on this server.", hint)
        actor = self._recent[digest] = Actor(holder.user, holder.scopes)
        return actor


def admin_token_file(database: Database) -> Path:
    return database.directory / "skillgrove.admin-token"


def ensure_admin_token(database: Database, supplied: str | None) -> str:
    """The supplied token, else the saved one, else a new one. It replaces any other that the store started with."""
    file = admin_token_file(database)
    with database.lock("token"):
        saved = file.read_text(encoding="utf-8-sig", errors="replace").strip() if file.exists() else ""
        token = (supplied or "").strip() or saved or _PREFIX + secrets.token_urlsafe(32)
        if not _SHAPE.fullmatch(token):
            source = "SKILLGROVE_ADMIN_TOKEN" if supplied else f"The token in {file}"
            message = f"{source} must have 32 to 1,024 ASCII characters and no spaces."
            raise SkillgroveError("invalid_setting", message, "Remove it to have one made, or give a longer one.")
        if token != saved:
            replace_file(file, f"{token}\n".encode(), secret=True)
        with database.write() as connection:
            if accounts.find_holder(connection, _digest(token)) is None:
                admin = accounts.ensure_user(connection, "admin", "admin")
                accounts.replace_token(connection, admin, "first-admin", _digest(token), ALL_SCOPES)
    return token


def _digest(token: str) -> str:
    # Tokens are long and random, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()
