"""Users, and the hashes of their tokens."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select

from skillgrove.storage.tables import tokens, users


@dataclass(frozen=True, slots=True)
class User:
    id: int
    name: str
    role: str
    disabled: bool
    created_at: int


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


def all_users(connection: Connection) -> list[User]:
    return [User(*row) for row in connection.execute(select(users).order_by(users.c.name))]


def find_user(connection: Connection, name: str) -> User | None:
    row = connection.execute(select(users).where(users.c.name == name)).first()
    return User(*row) if row else None


def add_user(connection: Connection, name: str, role: str) -> User:
    insert = users.insert().values(name=name, role=role, disabled=False, created_at=int(time.time()))
    return User(**connection.execute(insert.returning(users)).mappings().one())


def update_user(connection: Connection, user: User) -> None:
    connection.execute(users.update().where(users.c.id == user.id).values(role=user.role, disabled=user.disabled))


def all_tokens(connection: Connection, user: str | None = None) -> list[Token]:
    """Oldest first, so a token comes after the one that made it."""
    return _tokens(connection, *([users.c.name == user] if user else []))


def token_with_digest(connection: Connection, digest: str) -> Token | None:
    return next(iter(_tokens(connection, tokens.c.digest == digest)), None)


def token_with_id(connection: Connection, token_id: int) -> Token | None:
    return next(iter(_tokens(connection, tokens.c.id == token_id)), None)


def add_token(
    connection: Connection,
    user: User,
    name: str,
    digest: str,
    scopes: frozenset[str],
    expires_at: int | None = None,
    parent_id: int | None = None,
) -> Token:
    now = int(time.time())
    insert = tokens.insert().values(
        user_id=user.id,
        parent_id=parent_id,
        name=name,
        digest=digest,
        scopes=json.dumps(sorted(scopes)),
        created_at=now,
        expires_at=expires_at,
    )
    token_id = connection.execute(insert.returning(tokens.c.id)).scalar_one()
    return Token(token_id, user, parent_id, name, scopes, now, expires_at, None)


def revoke_tokens(connection: Connection, ids: Collection[int]) -> None:
    live = tokens.update().where(tokens.c.id.in_(ids), tokens.c.revoked_at.is_(None))
    connection.execute(live.values(revoked_at=int(time.time())))


def _tokens(connection: Connection, *conditions: ColumnElement[bool]) -> list[Token]:
    t = tokens.c
    columns = t.id, t.parent_id, t.name, t.scopes, t.created_at, t.expires_at, t.revoked_at
    query = select(*columns, users).join_from(tokens, users).where(*conditions).order_by(t.id)
    return [
        Token(token_id, User(*user), parent_id, name, frozenset(json.loads(scopes)), created, expires, revoked)
        for token_id, parent_id, name, scopes, created, expires, revoked, *user in connection.execute(query)
    ]
