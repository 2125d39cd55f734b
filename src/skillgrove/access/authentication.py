"""Turning a token into an actor."""

import hashlib
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from skillgrove.access import policy
from skillgrove.access.policy import ANONYMOUS, Actor
from skillgrove.storage import accounts
from skillgrove.storage.database import Database

# How long this process may go on accepting a token that another process has revoked.
TRUST_SECONDS = 0.5
_MOST_RECENT = 10_000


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
        yield connection, as_it_stands(connection, actor, scope)


def as_it_stands(connection: Connection, actor: Actor, scope: str) -> Actor:
    if actor.token:
        actor = policy.actor_for(accounts.token_with_id(connection, actor.token.id), time.time())
    policy.require(actor, scope)
    return actor


class Authenticator:
    """`identify` is for one thread; `forget` may be called from any."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.forget()

    def forget(self) -> None:
        """Call it after committing any change to a token or a user."""
        self._recent: dict[bytes, tuple[Actor, float]] = {}

    def identify(self, secret: str | None) -> Actor:
        if secret is None:
            return ANONYMOUS
        # Held before the query: a row read just ahead of a revocation then lands in the cache that is thrown away.
        recent, digest, now = self._recent, hashlib.sha256(secret.encode()).digest(), time.monotonic()
        if (known := recent.get(digest)) and now < known[1]:
            return known[0]
        with self._database.read() as connection:
            token = accounts.token_with_digest(connection, digest.hex())
        actor = policy.actor_for(token, time.time())
        lasts = min(TRUST_SECONDS, token.expires_at - time.time()) if token and token.expires_at else TRUST_SECONDS
        if len(recent) >= _MOST_RECENT:
            recent.clear()
        recent[digest] = actor, now + lasts
        return actor
