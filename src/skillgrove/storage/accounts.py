"""Users and the hashes of their tokens."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, select

from skillgrove.storage.tables import tokens, users


@dataclass(frozen=True, slots=True)
class Holder:
    user: str
    role: str
    scopes: frozenset[str]


def find_holder(connection: Connection, digest: str) -> Holder | None:
    query = select(users.c.name, users.c.role, tokens.c.scopes).join_from(tokens, users)
    row = connection.execute(query.where(tokens.c.digest == digest)).first()
    return Holder(row.name, row.role, frozenset(json.loads(row.scopes))) if row else None


def ensure_user(connection: Connection, name: str, role: str) -> int:
    user_id = connection.scalar(select(users.c.id).where(users.c.name == name))
    if user_id is None:
        insert = users.insert().values(name=name, role=role, created_at=int(time.time()))
        user_id = connection.execute(insert.returning(users.c.id)).scalar_one()
    return int(user_id)


def replace_token(connection: Connection, user_id: int, name: str, digest: str, scopes: Iterable[str]) -> None:
    connection.execute(tokens.delete().where(tokens.c.user_id == user_id, tokens.c.name == name))
    granted = json.dumps(sorted(scopes))
    connection.execute(
        tokens.insert().values(user_id=user_id, name=name, digest=digest, scopes=granted, created_at=int(time.time()))
    )
