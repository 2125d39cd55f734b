"""Pushed skills: whose they are, who may see them, and which revision is their newest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection, Executable, bindparam, select

from skillgrove.storage import generations
from skillgrove.storage.tables import co_owners, revisions, skills, users


@dataclass(frozen=True, slots=True)
class Ownership:
    owner: str
    co_owners: tuple[str, ...]
    public: bool


class Head(NamedTuple):
    """A skill, with its newest revision that is not retired."""

    name: str
    public: bool
    revision_id: int | None
    checksum: str | None


def load(connection: Connection, name: str) -> Ownership | None:
    """None unless the skill has been pushed."""
    query = select(skills.c.id, skills.c.public, users.c.name).join_from(skills, users).where(skills.c.name == name)
    if (row := connection.execute(query).first()) is None:
        return None
    others = select(users.c.name).join_from(co_owners, users).where(co_owners.c.skill_id == row.id)
    return Ownership(row.name, tuple(sorted(connection.scalars(others))), row.public)


def save(connection: Connection, name: str, ownership: Ownership) -> None:
    owner = select(users.c.id).where(users.c.name == ownership.owner).scalar_subquery()
    update = skills.update().where(skills.c.name == name).values(owner_id=owner, public=ownership.public)
    skill_id = connection.execute(update.returning(skills.c.id)).scalar_one()
    connection.execute(co_owners.delete().where(co_owners.c.skill_id == skill_id))
    if ownership.co_owners:
        ids: Iterable[int] = connection.scalars(select(users.c.id).where(users.c.name.in_(ownership.co_owners)))
        connection.execute(co_owners.insert(), [{"skill_id": skill_id, "user_id": user_id} for user_id in ids])


def touch(connection: Connection, name: str, *, rules: bool = False) -> None:
    """Make every process that serves this store look at the skill again."""
    generation = generations.advance(connection, rules=rules)
    connection.execute(skills.update().where(skills.c.name == name).values(generation=generation))


def changed_since(connection: Connection, generation: int) -> list[Head]:
    return [Head(*row) for row in connection.execute(_heads(), {"since": generation})]


@cache
def _heads() -> Executable:
    r = (candidates := revisions.alias()).c
    usable = r.author.is_not(None), r.yanked.is_(None), r.quarantined.is_(None), r.purged.is_(None)
    newest = select(r.id).select_from(candidates).where(r.skill_id == skills.c.id, *usable).order_by(r.number.desc())
    joined = skills.outerjoin(revisions, revisions.c.id == newest.limit(1).correlate(skills).scalar_subquery())
    query = select(skills.c.name, skills.c.public, revisions.c.id, revisions.c.checksum).select_from(joined)
    return query.where(skills.c.generation > bindparam("since"))
