"""Users, and the hashes of their tokens."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, select

from skillgrove.storage import generations
from skillgrove.storage.tables import tokens, users

_USER = [column.label(f"user {column.name}") for column in users.c]
_ALL = select(*_USER, tokens).join_from(tokens, users).order_by(tokens.c.id)
_WITH_DIGEST = _ALL.where(tokens.c.digest == bindparam("digest"))


@dataclass(frozen=True, slots=True)
class User:
    id: int
    name: str
    role: str
    disabled: bool
    created_at: int


@dataclass(frozen=True, slots=True)
class Quota:
    """The most upstream calls."""

    per_minute: int | None = None
    per_month: int | None = None

    @property
    def is_limited(self) -> bool:
        return self.per_minute is not None or self.per_month is not None


@dataclass(frozen=True, slots=True)
class Grant:
    """What a new token is given."""

    scopes: frozenset[str]
    expires_at: int | None = None
    parent_id: int | None = None
    quota: Quota = Quota()
    trees: frozenset[str] | None = None


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    user: User
    parent_id: int | None
    name: str
    scopes: frozenset[str]
    created_at: int
    expires_at: int | None
    revoked_at: int | None
    quota: Quota
    trees: frozenset[str] | None
    """The trees that it is limited to, each as NAME or NAME@REV."""


def all_users(connection: Connection) -> list[User]:
    """Sorted here, since each database has its own idea of order."""
    return sorted((User(*row) for row in connection.execute(select(users))), key=lambda user: user.name)


def find_user(connection: Connection, name: str) -> User | None:
    row = connection.execute(select(users).where(users.c.name == name)).first()
    return User(*row) if row else None


def add_user(connection: Connection, name: str, role: str) -> User:
    insert = users.insert().values(name=name, role=role, disabled=False, created_at=int(time.time()))
    return User(**connection.execute(insert.returning(users)).mappings().one())


def update_user(connection: Connection, user: User) -> None:
    connection.execute(users.update().where(users.c.id == user.id).values(role=user.role, disabled=user.disabled))
    generations.advance_accounts(connection)


def all_tokens(connection: Connection, user: str | None = None) -> list[Token]:
    """Oldest first, so a token comes after the one that made it."""
    return _tokens(connection, _ALL.where(users.c.name == user) if user else _ALL)


def token_with_digest(connection: Connection, digest: str) -> Token | None:
    return next(iter(_tokens(connection, _WITH_DIGEST, digest=digest)), None)


def token_with_id(connection: Connection, token_id: int) -> Token | None:
    return next(iter(_tokens(connection, _ALL.where(tokens.c.id == token_id))), None)


def add_token(connection: Connection, user: User, name: str, digest: str, grant: Grant) -> Token:
    insert = tokens.insert().values(
        user_id=user.id,
        parent_id=grant.parent_id,
        name=name,
        digest=digest,
        scopes=json.dumps(sorted(grant.scopes)),
        created_at=int(time.time()),
        expires_at=grant.expires_at,
        calls_per_minute=grant.quota.per_minute,
        calls_per_month=grant.quota.per_month,
        trees=json.dumps(sorted(grant.trees)) if grant.trees else None,
    )
    return _token(connection.execute(insert.returning(tokens)).one(), user)


def revoke_tokens(connection: Connection, ids: Collection[int]) -> None:
    live = tokens.update().where(tokens.c.id.in_(ids), tokens.c.revoked_at.is_(None))
    connection.execute(live.values(revoked_at=int(time.time())))
    generations.advance_accounts(connection)


def _tokens(connection: Connection, query: Executable, **values: object) -> list[Token]:
    return [_token(row, User(*row[: len(_USER)])) for row in connection.execute(query, values)]


def _token(row: Any, user: User) -> Token:
    scopes, quota = frozenset(json.loads(row.scopes)), Quota(row.calls_per_minute, row.calls_per_month)
    times, trees = (
        (row.created_at, row.expires_at, row.revoked_at),
        frozenset(json.loads(row.trees)) if row.trees else None,
    )
    return Token(row.id, user, row.parent_id, row.name, scopes, *times, quota, trees)
