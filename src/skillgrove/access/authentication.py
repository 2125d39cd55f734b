"""Turning a token into an actor."""

import hashlib
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import TTLCache
from sqlalchemy import Connection

from skillgrove.access import policy
from skillgrove.access.policy import ANONYMOUS, Actor
from skillgrove.storage import accounts
from skillgrove.storage.accounts import Token
from skillgrove.storage.database import Database

# How long this process may go on accepting a token that another process has revoked.
_TRUST_SECONDS = 0.5


def new_secret() -> str:
    """The prefix lets people and secret scanners tell what it is."""
    return "sgv_" + secrets.token_hex(24)


def digest_of(secret: str) -> str:
    # Tokens are long and random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


@contextmanager
def writing(database: Database, actor: Actor, scope: str) -> Iterator[tuple[Connection, Actor]]:
    """A transaction for an actor who has `scope`, and that actor as they stand within it.

    A request may arrive slowly or wait for its turn, and its token be revoked meanwhile.
    """
    policy.require(actor, scope)
    with database.write() as connection:
        if actor.token:
            actor = policy.actor_for(accounts.token_with_id(connection, actor.token.id), time.time())
            policy.require(actor, scope)
        yield connection, actor


class Authenticator:
    """`identify` is for one thread; `forget` may be called from any."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.forget()

    def forget(self) -> None:
        """Call it after committing any change to a token or a user."""
        self._recent: TTLCache[str, Token] = TTLCache(10_000, _TRUST_SECONDS)

    def identify(self, secret: str | None) -> Actor:
        if secret is None:
            return ANONYMOUS
        # Held before the query: a row read just ahead of a revocation then lands in the cache that is thrown away.
        recent, digest = self._recent, digest_of(secret)
        token: Token | None
        try:
            token = recent[digest]
        except KeyError:
            with self._database.read() as connection:
                token = accounts.token_with_digest(connection, digest)
            if token:
                recent[digest] = token
        return policy.actor_for(token, time.time())
